//! The account stack.

use std::ffi::CStr;

use libc::{LOG_DEBUG, LOG_ERR, LOG_NOTICE};
use pam::constants::PamResultCode::*;
use pam::items::ItemType;
use yescrypt_protocol::{Action, Ageing, Escaped, Reply};

use crate::auth::{AuthResult, unavailable};
use crate::client::Client;
use crate::libpam::{Outcome, Pam, filled, translated, translated_plural};
use crate::options::Options;

const CLOSED: &CStr = c"Your account has expired; please contact your system administrator.";
const FORCED: &CStr =
    c"You are required to change your password immediately (administrator enforced).";
const AGED: &CStr = c"You are required to change your password immediately (password expired).";
const ONE_DAY: &CStr = c"Warning: your password will expire in %d day.";
const DAYS: &CStr = c"Warning: your password will expire in %d days.";

pub fn check(pam: &mut Pam<'_>, options: &Options) -> Outcome {
    let Some(user) = pam.item(ItemType::User).map(<[u8]>::to_vec) else {
        pam.log(
            LOG_ERR,
            format_args!("could not identify user (from uid={})", nix::unistd::getuid()),
        );
        return Err(PAM_USER_UNKNOWN);
    };
    let name = Escaped(&user);
    let ageing = match Client::default().ask(pam, &user, Action::State) {
        Reply::State(state) => state.ageing,
        Reply::UnknownUser => {
            pam.log(LOG_ERR, format_args!("could not identify user (from getpwnam({name}))"));
            return Err(PAM_USER_UNKNOWN);
        }
        Reply::NoShadow(_) | Reply::Denied if options.broken_shadow => return Ok(()),
        other => return Err(unavailable(pam, &other)),
    };

    let password_unused = options.no_pass_expiry && pam.recall(b"") != Some(AuthResult::SUCCESS);
    let (priority, line, message, code) = match ageing {
        Ageing::Valid => return Ok(()),
        Ageing::ChangeForced | Ageing::PasswordExpired | Ageing::Inactive if password_unused => {
            return Ok(());
        }
        Ageing::ChangedInFuture => {
            pam.log(LOG_DEBUG, format_args!("account {name} has password changed in future"));
            return Ok(());
        }
        Ageing::ExpiresIn(days) => {
            pam.log(LOG_DEBUG, format_args!("password for user {name} will expire in {days} days"));
            let _ = pam.inform(filled(translated_plural(ONE_DAY, DAYS, days), days));
            return Ok(());
        }
        Ageing::ChangeForced => (
            LOG_NOTICE,
            format!("expired password for user {name} (root enforced)"),
            FORCED,
            PAM_NEW_AUTHTOK_REQD,
        ),
        Ageing::PasswordExpired => (
            LOG_DEBUG,
            format!("expired password for user {name} (password aged)"),
            AGED,
            PAM_NEW_AUTHTOK_REQD,
        ),
        Ageing::Inactive => (
            LOG_NOTICE,
            format!("account {name} has expired (failed to change password)"),
            CLOSED,
            PAM_AUTHTOK_EXPIRED,
        ),
        Ageing::AccountExpired => (
            LOG_NOTICE,
            format!("account {name} has expired (account expired)"),
            CLOSED,
            PAM_ACCT_EXPIRED,
        ),
    };
    pam.log(priority, line);
    pam.complain(translated(message));
    Err(code)
}
