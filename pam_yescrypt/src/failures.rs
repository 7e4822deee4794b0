//! Counting and logging wrong passwords, for each handle and name.

use libc::LOG_NOTICE;
use nix::unistd::{geteuid, getuid};
use pam::constants::PamResultCode;
use pam::items::ItemType;
use yescrypt_protocol::Escaped;

use crate::libpam::{Data, Pam};

const MAX_TRIES: u32 = 3;

/// Whether log lines may hold the name. An unknown one is often a password typed too early.
#[derive(Clone, Copy, PartialEq)]
pub enum Name {
    Shown,
    Hidden,
}

#[derive(Clone, Copy)]
struct Failures {
    count: u32,
    name: Name,
    /// As at the last failure. The caller has usually changed them by `pam_end`.
    ids: (u32, u32),
}

impl Data for Failures {
    const PREFIX: &'static str = "pam_yescrypt failures of ";

    fn at_end(self, pam: &Pam<'_>, user: &[u8]) {
        if self.count > 1 {
            let (more, plural) = (self.count - 1, if self.count > 2 { "s" } else { "" });
            pam.log(
                LOG_NOTICE,
                format_args!(
                    "{more} more authentication failure{plural}; {}",
                    self.fields(pam, user)
                ),
            );
        }
        if self.count > MAX_TRIES {
            let service = Escaped(pam.item(ItemType::Service).unwrap_or_default());
            pam.log(
                LOG_NOTICE,
                format_args!(
                    "service({service}) ignoring max retries; {} > {MAX_TRIES}",
                    self.count
                ),
            );
        }
    }
}

impl Failures {
    fn fields(&self, pam: &Pam<'_>, user: &[u8]) -> String {
        let item = |item: ItemType| Escaped(pam.item(item).unwrap_or_default());
        let (tty, ruser, rhost) =
            (item(ItemType::Tty), item(ItemType::RUser), item(ItemType::RHost));
        let ((uid, euid), login) = (self.ids, pam.login_name());
        let shown = self.name == Name::Shown && !user.is_empty();
        let user = if shown { format!(" user={}", Escaped(user)) } else { String::new() };
        format!(
            "logname={} uid={uid} euid={euid} tty={tty} ruser={ruser} rhost={rhost} {user}",
            Escaped(&login)
        )
    }
}

/// Notes a failure, and gives `code`, or PAM_MAXTRIES from the third in a row on.
pub fn record(pam: &mut Pam<'_>, user: &[u8], name: Name, code: PamResultCode) -> PamResultCode {
    let count = pam.recall::<Failures>(user).map_or(0, |earlier| earlier.count).saturating_add(1);
    let failures = Failures { count, name, ids: (getuid().as_raw(), geteuid().as_raw()) };
    if count == 1 {
        pam.log(LOG_NOTICE, format_args!("authentication failure; {}", failures.fields(pam, user)));
    }
    let _ = pam.keep(user, failures);
    if count >= MAX_TRIES { PamResultCode::PAM_MAXTRIES } else { code }
}

/// Forgets the failures before a right password.
pub fn reset(pam: &mut Pam<'_>, user: &[u8]) {
    if let Some(earlier) = pam.recall::<Failures>(user) {
        let _ = pam.keep(user, Failures { count: 0, ..earlier });
    }
}
