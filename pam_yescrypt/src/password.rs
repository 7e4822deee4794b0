//! The password stack.
//!
//! The first phase only spares the user from typing a new password in vain. libpam may run the
//! second even if the first failed, so the helper checks everything again where it writes.

use std::ffi::CStr;

use libc::{LOG_DEBUG, LOG_ERR, LOG_NOTICE};
use pam::constants::PamResultCode::{self, *};
use pam::constants::{PAM_CHANGE_EXPIRED_AUTHTOK, PamFlag};
use pam::items::ItemType;
use yescrypt_protocol::{AccountState, Action, Ageing, Change, Escaped, MAX_PASSWORD, Reply};

use crate::auth::{self, cause, unavailable};
use crate::client::Client;
use crate::directory;
use crate::libpam::{Outcome, Pam, filled, translated};
use crate::options::Options;

const PRELIM_CHECK: PamFlag = 0x4000;
const UPDATE_AUTHTOK: PamFlag = 0x2000;
const CHOICES: usize = 3;

struct Changing<'a, 'b> {
    pam: &'a mut Pam<'b>,
    options: &'a Options,
    client: Client,
    user: Vec<u8>,
    /// Root, unless it is `login` or `sshd` making the user replace an expired password.
    administrator: bool,
}

pub fn change(pam: &mut Pam<'_>, options: &Options) -> Outcome {
    let user = auth::user_name(pam, options)?;
    let mut client = Client::default();
    let state = match client.ask(pam, &user, Action::LocalState) {
        Reply::State(state) => Some(state),
        Reply::UnknownUser => {
            pam.log(
                LOG_DEBUG,
                format_args!("user \"{}\" does not exist in /etc/passwd", Escaped(&user)),
            );
            if pam.has_flag(PRELIM_CHECK) {
                directory::explain(pam, &user);
            }
            return Err(PAM_USER_UNKNOWN);
        }
        Reply::NoShadow(_) | Reply::Denied => None,
        other => return Err(unavailable(pam, &other)),
    };
    let administrator =
        nix::unistd::getuid().is_root() && !pam.has_flag(PAM_CHANGE_EXPIRED_AUTHTOK);
    let phase = (pam.has_flag(PRELIM_CHECK), pam.has_flag(UPDATE_AUTHTOK));
    let mut changing = Changing { pam, options, client, user, administrator };
    match phase {
        (true, _) => changing.check_old(state),
        (_, true) => changing.update(),
        _ => Err(PAM_ABORT),
    }
}

/// The code for a state that forbids its owner a change.
fn obstacle(state: AccountState) -> Option<PamResultCode> {
    match state.ageing {
        Ageing::AccountExpired => Some(PAM_ACCT_EXPIRED),
        Ageing::Inactive => Some(PAM_AUTHTOK_EXPIRED),
        _ => state.too_young.then_some(PAM_AUTHTOK_ERR),
    }
}

impl Changing<'_, '_> {
    fn check_old(&mut self, state: Option<AccountState>) -> Outcome {
        let Self { pam, options, client, user, .. } = self;
        if self.administrator || state.is_some_and(|state| state.empty) {
            return Ok(());
        }
        pam.inform(filled(translated(c"Changing password for %s."), Escaped(user)))?;
        pam.obtain(ItemType::OldAuthTok)
            .inspect_err(|_| pam.log(LOG_NOTICE, "password - (old) token not obtained"))?;
        auth::verify(pam, options, client, user, ItemType::OldAuthTok, true)?;
        let obstacle = state.and_then(obstacle);
        if obstacle == Some(PAM_AUTHTOK_ERR) {
            pam.complain(translated(c"You must wait longer to change your password."));
        }
        obstacle.map_or(Ok(()), Err)
    }

    fn update(&mut self) -> Outcome {
        for _ in 0..if self.options.use_authtok { 1 } else { CHOICES } {
            self.pam.obtain(ItemType::AuthTok).inspect_err(|_| {
                if self.options.debug {
                    self.pam.log(LOG_ERR, "password - new password not obtained");
                }
            })?;
            let objection = match self.objection() {
                Some(objection) => objection,
                None => match self.send() {
                    Reply::Reused => c"Password has been already used. Choose another.",
                    reply => return self.conclude(&reply),
                },
            };
            self.pam.complain(translated(objection));
            self.pam.forget_token();
        }
        self.pam.log(LOG_NOTICE, "new password not acceptable");
        Err(PAM_AUTHTOK_ERR)
    }

    fn objection(&self) -> Option<&'static CStr> {
        let new = self.pam.item(ItemType::AuthTok).unwrap_or_default();
        if new.is_empty() {
            Some(c"No password has been supplied.")
        } else if Some(new) == self.pam.item(ItemType::OldAuthTok) {
            Some(c"The password has not been changed.")
        } else if new.len() > MAX_PASSWORD {
            Some(c"You must choose a shorter password.")
        } else if new.len() < self.options.minlen && !self.administrator {
            Some(c"You must choose a longer password.")
        } else {
            None
        }
    }

    fn send(&mut self) -> Reply {
        let Options { rounds: cost, remember, shadow: to_shadow, .. } = *self.options;
        let token = |item: ItemType| self.pam.item(item).unwrap_or_default();
        // An absent old password is an empty one here, never an administrator's `None`.
        let old = (!self.administrator).then(|| token(ItemType::OldAuthTok));
        if old.is_some_and(|old| old.len() > MAX_PASSWORD) {
            return Reply::Mismatch;
        }
        let change = Change { old, new: token(ItemType::AuthTok), cost, remember, to_shadow };
        self.client.ask(self.pam, &self.user, Action::Change(change))
    }

    fn conclude(&mut self, reply: &Reply) -> Outcome {
        let (line, code) = match reply {
            Reply::Changed => {
                self.pam
                    .log(LOG_NOTICE, format_args!("password changed for {}", Escaped(&self.user)));
                return Ok(());
            }
            Reply::Mismatch => ("user password changed by another process", PAM_AUTH_ERR),
            Reply::UnknownUser => ("user removed by another process", PAM_USER_UNKNOWN),
            Reply::State(state) => {
                ("user shadow entry expired", obstacle(*state).unwrap_or(PAM_AUTHTOK_ERR))
            }
            // pam_unix gets as far as the lock, and fails there.
            Reply::Denied => {
                ("only a program that runs as root can change a password", PAM_AUTHTOK_LOCK_BUSY)
            }
            Reply::LockBusy => return Err(self.explain(reply, PAM_AUTHTOK_LOCK_BUSY)),
            Reply::NoHistory(_) => return Err(self.explain(reply, PAM_ABORT)),
            _ => return Err(self.explain(reply, PAM_AUTHTOK_ERR)),
        };
        self.pam.log(LOG_NOTICE, line);
        Err(code)
    }

    /// PAM's codes say too little, so the user is told the cause as well as the log.
    fn explain(&mut self, reply: &Reply, code: PamResultCode) -> PamResultCode {
        self.pam.log(
            LOG_ERR,
            format_args!("password not changed for {}: {}", Escaped(&self.user), cause(reply)),
        );
        self.pam.complain(format!("The password was not changed: {}.", cause(reply)).into_bytes());
        code
    }
}
