//! Finding an account's hash and dates. Nothing is found for a caller who may not ask.

use std::fs::File;
use std::io::ErrorKind;

use nix::unistd::geteuid;
use yescrypt_protocol::{AccountState, Escaped, Reply};

use super::ageing::{self, Dates};
use super::shadow::{self, PASSWD, SHADOW};
use crate::sys::nss;
use crate::{Bytes, Context, Result, files};

/// An account's hash field and dates.
#[derive(Clone, PartialEq, Eq)]
pub struct Entry {
    pub field: Bytes,
    /// The dates. A hash kept in passwd has none.
    pub dates: Dates,
}

/// Whether passwd's `field` sends pam_unix to shadow. `*NP*` is how NIS+ said so.
pub fn is_shadowed(user: &[u8], field: &[u8]) -> bool {
    field == b"x" || field == b"*NP*" || field.strip_prefix(b"##") == Some(user)
}

fn no_entry(user: &[u8]) -> Reply {
    Reply::NoShadow(format!("user {} has no shadow entry; run pwck", Escaped(user)))
}

impl Entry {
    pub fn state(&self) -> AccountState {
        self.dates.state(&self.field, ageing::today())
    }

    /// Looks `user` up through NSS, if `may_ask` allows its uid. The error is the reply to give.
    pub fn find(user: &[u8], may_ask: impl Fn(u32) -> bool) -> Result<Self, Reply> {
        let account = nss::passwd(user).context("cannot look up the account")?;
        if account.as_ref().is_some_and(|account| !may_ask(account.uid)) {
            return Err(Reply::Denied);
        }
        let account = account.ok_or(Reply::UnknownUser)?;
        if !is_shadowed(user, &account.field) {
            return Ok(Self { field: account.field, dates: Dates::default() });
        }
        let entry = |(field, dates): (Bytes, [i64; 6])| Self { field, dates: Dates::new(dates) };
        match nss::shadow(user).map(|found| found.map(entry)) {
            Ok(Some(entry)) if !entry.field.starts_with(b"!*") => Ok(entry),
            // Where the file is unreadable NSS goes on to systemd, which makes up `!*` for root.
            doubtful => {
                check_shadow_is_readable()?;
                doubtful.context("cannot look up the shadow entry")?.ok_or_else(|| no_entry(user))
            }
        }
    }
}

fn check_shadow_is_readable() -> Result<(), Reply> {
    let cure = match geteuid().is_root() {
        true => "root here lacks the capability to override its mode, so run yescryptd or chmod it",
        false => {
            "the helper did not become root (no_new_privs, a nosuid mount or a lost setuid bit), \
             so enable yescryptd.socket or see `yescryptctl status`"
        }
    };
    match File::open(SHADOW) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            Err(Reply::NoShadow(format!("no permission to read {SHADOW}: {cure}")))
        }
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(files::io_fault("read", SHADOW.as_ref(), &error).into())
        }
        _ => Ok(()),
    }
}

/// An account in the local files, which are the only ones that we write.
pub struct Local {
    pub uid: u32,
    /// `None` if it should have a shadow entry and has none.
    pub entry: Option<Entry>,
    /// Whether passwd points to shadow for the hash.
    pub shadowed: bool,
    /// Where the hash field starts in the file that has it.
    pub field_at: usize,
    pub passwd: Bytes,
    pub shadow: Bytes,
}

impl Local {
    /// Reads the files. The error is the reply to give.
    pub fn find(user: &[u8], may_ask: impl Fn(u32) -> bool) -> Result<Self, Reply> {
        let passwd = files::read(PASSWD.as_ref())?.unwrap_or_default();
        let account = shadow::passwd_lines(&passwd, Some(user)).next().ok_or(Reply::UnknownUser)?;
        if !may_ask(account.uid) {
            return Err(Reply::Denied);
        }
        check_shadow_is_readable()?;
        let shadow = files::read(SHADOW.as_ref())?.unwrap_or_default();
        let shadowed = is_shadowed(user, account.hash);
        let line = shadow::shadow_lines(&shadow, Some(user)).next().map(|it| (it.hash, it.dates));
        let (text, found) = if shadowed {
            (&shadow, line)
        } else {
            (&passwd, Some((account.hash, Dates::default())))
        };
        let field_at = found.map_or(0, |(hash, _)| hash.as_ptr().addr() - text.as_ptr().addr());
        let entry = found.map(|(hash, dates)| Entry { field: hash.to_vec().into(), dates });
        Ok(Self { uid: account.uid, entry, shadowed, field_at, passwd, shadow })
    }

    pub fn has_field(&self, field: &[u8]) -> bool {
        self.entry.as_ref().is_some_and(|entry| *entry.field == field)
    }

    /// The entry, or the reply for its absence.
    pub fn entry(&self, user: &[u8]) -> Result<&Entry, Reply> {
        self.entry.as_ref().ok_or_else(|| no_entry(user))
    }
}
