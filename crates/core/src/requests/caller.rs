//! Who is asking, and what that allows.

use nix::unistd::{getegid, getgroups, getuid};

use crate::accounts::groups::{self, GROUP};
use crate::policy::config::Config;
use crate::sys::nss;
use crate::{Context, Result, files};

/// The ids of whoever sent a request.
#[derive(Clone, Debug)]
pub struct Caller {
    pub uid: u32,
    /// The effective group and the supplementary ones.
    pub groups: Vec<u32>,
}

/// What a caller may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Root,
    /// Ask about any account: a member of `verify_groups`.
    Verifier,
    /// Ask about the accounts of this uid, with wrong guesses slowed.
    Ordinary(u32),
}

impl Caller {
    /// Who started this setuid program. Call it before changing any id.
    ///
    /// The socket's peer does not count: a user can hold a socket that root made.
    pub fn of_process() -> Self {
        let groups = getgroups().unwrap_or_default().into_iter().chain([getegid()]);
        Self { uid: getuid().as_raw(), groups: groups.map(|gid| gid.as_raw()).collect() }
    }

    /// The role, if it follows from /etc/group alone.
    pub fn local_role(&self, config: &Config) -> Option<Role> {
        if self.uid == 0 {
            return Some(Role::Root);
        }
        let text = files::read(GROUP.as_ref()).ok()?.unwrap_or_default();
        let mut all_local = true;
        for name in &config.verify_groups {
            match groups::gid(&text, name) {
                Some(gid) if self.groups.contains(&gid) => return Some(Role::Verifier),
                Some(_) => (),
                None => all_local = false,
            }
        }
        all_local.then_some(Role::Ordinary(self.uid))
    }

    /// The role for a question about `user`. One about the caller's own account waits for no
    /// directory's groups.
    pub fn role(&self, config: &Config, user: &[u8]) -> Result<Role> {
        if let Some(role) = self.local_role(config) {
            return Ok(role);
        }
        if nss::passwd(user).is_ok_and(|found| found.is_some_and(|it| it.uid == self.uid)) {
            return Ok(Role::Ordinary(self.uid));
        }
        for name in &config.verify_groups {
            let gid =
                nss::group(name.as_bytes()).context(format_args!("cannot look up group {name}"))?;
            if gid.is_some_and(|gid| self.groups.contains(&gid)) {
                return Ok(Role::Verifier);
            }
        }
        Ok(Role::Ordinary(self.uid))
    }
}

impl Role {
    pub fn may_ask_about(self, uid: u32) -> bool {
        matches!(self, Self::Root | Self::Verifier) || self == Self::Ordinary(uid)
    }
}
