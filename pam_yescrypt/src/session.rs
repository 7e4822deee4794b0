//! The session stack, which only logs.

use libc::{LOG_ERR, LOG_INFO};
use pam::constants::PamResultCode::PAM_SESSION_ERR;
use pam::items::ItemType;
use yescrypt_protocol::Escaped;

use crate::libpam::{Outcome, Pam};
use crate::options::Options;

fn user<'a>(pam: &'a Pam<'_>, call: &str) -> Outcome<&'a [u8]> {
    pam.item(ItemType::User).filter(|user| !user.is_empty()).ok_or_else(|| {
        pam.log(LOG_ERR, format_args!("{call} - error recovering username"));
        PAM_SESSION_ERR
    })
}

pub fn open(pam: &mut Pam<'_>, options: &Options) -> Outcome {
    let user = user(pam, "open_session")?;
    if !options.quiet {
        let uid = pam.uid_of(user).map_or("getpwnam error".into(), |uid| uid.to_string());
        let (login, by) = (pam.login_name(), nix::unistd::getuid());
        let (user, login) = (Escaped(user), Escaped(&login));
        pam.log(
            LOG_INFO,
            format_args!("session opened for user {user}(uid={uid}) by {login}(uid={by})"),
        );
    }
    Ok(())
}

pub fn close(pam: &mut Pam<'_>, options: &Options) -> Outcome {
    let user = user(pam, "close_session")?;
    if !options.quiet {
        pam.log(LOG_INFO, format_args!("session closed for user {}", Escaped(user)));
    }
    Ok(())
}
