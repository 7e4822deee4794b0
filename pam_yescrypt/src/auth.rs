//! The auth stack.

use std::ffi::c_int;

use libc::{LOG_CRIT, LOG_DEBUG, LOG_ERR, LOG_NOTICE};
use pam::constants::PAM_DISALLOW_NULL_AUTHTOK;
use pam::constants::PamResultCode::{self, *};
use pam::items::ItemType;
use yescrypt_protocol::{AccountState, Action, Ageing, Escaped, MAX_PASSWORD, Reply};

use crate::client::Client;
use crate::failures::{self, Name};
use crate::libpam::{Data, Outcome, Pam};
use crate::options::Options;
use crate::profiles;

const FAIL_DELAY_MICROSECONDS: u32 = 2_000_000;

/// The result of authentication, under pam_unix's name for it, so that the two can be mixed.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct AuthResult(c_int);

impl AuthResult {
    pub const SUCCESS: Self = Self(PAM_SUCCESS as c_int);
}

impl Data for AuthResult {
    const PREFIX: &'static str = "unix_setcred_return";
}

pub fn authenticate(pam: &mut Pam<'_>, options: &Options) -> Outcome {
    let result = match check(pam, options) {
        Ok(()) => AuthResult::SUCCESS,
        Err(PAM_CONV_AGAIN) => AuthResult(PAM_INCOMPLETE as c_int),
        Err(code) => AuthResult(code as c_int),
    };
    // Without this, `no_pass_expiry` would let an expired password in.
    pam.keep(b"", result)?;
    crate::libpam::outcome(result.0)
}

pub fn set_credentials(pam: &mut Pam<'_>, options: &Options) -> Outcome {
    let result = pam.recall::<AuthResult>(b"").filter(|_| options.likeauth);
    result.map_or(Ok(()), |result| crate::libpam::outcome(result.0))
}

fn check(pam: &mut Pam<'_>, options: &Options) -> Outcome {
    let user = user_name(pam, options)?;
    let shown = Escaped(&user);
    let nullok = options.nullok && !pam.has_flag(PAM_DISALLOW_NULL_AUTHTOK);
    // Asked only once a password is empty, so that other logins read no profile.
    let allow_empty = || nullok && (!options.follow_profile || profiles::have_nullok());
    let mut client = Client::default();

    if (nullok || options.nullresetok)
        && let Reply::State(AccountState { empty: true, ageing, .. }) =
            client.ask(pam, &user, Action::State)
    {
        let reset =
            options.nullresetok && matches!(ageing, Ageing::ChangeForced | Ageing::PasswordExpired);
        if reset {
            pam.log(
                LOG_DEBUG,
                format_args!("user [{shown}] has expired blank password, enabling nullok"),
            );
        }
        if reset || allow_empty() {
            pam.log(
                LOG_DEBUG,
                format_args!("user [{shown}] has blank password; authenticated without it"),
            );
            return Ok(());
        }
    }
    if let Err(code) = pam.obtain(ItemType::AuthTok) {
        if code != PAM_CONV_AGAIN {
            pam.log(LOG_CRIT, format_args!("auth could not identify password for [{shown}]"));
        }
        return Err(code);
    }
    let is_empty = pam.item(ItemType::AuthTok).is_none_or(<[u8]>::is_empty);
    let allow_empty = if is_empty { allow_empty() } else { nullok };
    verify(pam, options, &mut client, &user, ItemType::AuthTok, allow_empty)
}

/// The user's name, unless it is one of NIS's special entries.
pub fn user_name(pam: &mut Pam<'_>, options: &Options) -> Outcome<Vec<u8>> {
    let user = pam.user().inspect_err(|code| {
        if options.debug && *code != PAM_CONV_AGAIN {
            pam.log(LOG_DEBUG, "could not obtain username");
        }
    })?;
    if let [b'+' | b'-', ..] = user[..] {
        pam.log(LOG_NOTICE, format_args!("bad username [{}]", Escaped(&user)));
        return Err(PAM_USER_UNKNOWN);
    }
    if options.debug {
        pam.log(LOG_DEBUG, format_args!("username [{}] obtained", Escaped(&user)));
    }
    Ok(user)
}

/// Checks the password in the item `token`. Only [`Reply::Match`] is success.
pub fn verify(
    pam: &mut Pam<'_>,
    options: &Options,
    client: &mut Client,
    user: &[u8],
    token: ItemType,
    allow_empty: bool,
) -> Outcome {
    if !options.nodelay {
        pam.request_delay(FAIL_DELAY_MICROSECONDS);
    }
    let password = pam.item(token).filter(|password| password.len() <= MAX_PASSWORD);
    let (name, code) = match client.ask(pam, user, Action::Verify { password, allow_empty }) {
        Reply::Match { .. } => {
            failures::reset(pam, user);
            return Ok(());
        }
        Reply::Mismatch => (Name::Shown, PAM_AUTH_ERR),
        Reply::UnknownUser if options.audit => {
            pam.log(LOG_NOTICE, format_args!("check pass; user ({}) unknown", Escaped(user)));
            (Name::Shown, PAM_USER_UNKNOWN)
        }
        Reply::UnknownUser => {
            pam.log(LOG_NOTICE, "check pass; user unknown");
            (Name::Hidden, PAM_USER_UNKNOWN)
        }
        Reply::Denied => (Name::Shown, unavailable(pam, &Reply::Denied)),
        // The caller's fault is not the user's failure, and must not get them banned.
        other => return Err(unavailable(pam, &other)),
    };
    Err(failures::record(pam, user, name, code))
}

/// Why a reply is no answer.
pub fn cause(reply: &Reply) -> &str {
    match reply {
        Reply::Unavailable(why) | Reply::NoShadow(why) | Reply::NoHistory(why) => why,
        Reply::Denied => "only root and members of verify_groups may ask about another user",
        Reply::Overloaded => "yescryptd is overloaded; see `yescryptctl status`",
        Reply::LockBusy => "another program holds the lock on the account files; try again",
        _ => "the helper's reply does not fit the request; reinstall the package",
    }
}

/// Logs why a reply is no answer.
pub fn unavailable(pam: &Pam<'_>, reply: &Reply) -> PamResultCode {
    pam.log(LOG_ERR, cause(reply));
    PAM_AUTHINFO_UNAVAIL
}
