//! Who is asking, and what that allows.

use nix::unistd::{Group, getegid, getgroups, getuid};

use crate::policy::config::Config;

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

    pub fn role(&self, config: &Config) -> Role {
        if self.uid == 0 {
            return Role::Root;
        }
        for name in &config.verify_groups {
            if let Ok(Some(group)) = Group::from_name(name)
                && self.groups.contains(&group.gid.as_raw())
            {
                return Role::Verifier;
            }
        }
        Role::Ordinary(self.uid)
    }
}

impl Role {
    pub fn may_ask_about(self, uid: u32) -> bool {
        matches!(self, Self::Root | Self::Verifier) || self == Self::Ordinary(uid)
    }
}
