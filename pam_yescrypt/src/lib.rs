//! `pam_yescrypt.so`: prompts, messages and PAM codes. The helper does the rest, so no hash, key
//! or ROM enters the calling process.
//!
//! Messages and log lines are pam_unix's to the letter, because translations, fail2ban and
//! people's scripts depend on them.

#[forbid(unsafe_code)]
mod account;
#[forbid(unsafe_code)]
mod auth;
#[forbid(unsafe_code)]
mod client;
#[forbid(unsafe_code)]
mod directory;
#[forbid(unsafe_code)]
mod failures;
#[forbid(unsafe_code)]
mod helper;
#[cfg(feature = "inject-panics")]
mod inject;
#[allow(unsafe_code)]
mod libpam;
#[forbid(unsafe_code)]
mod options;
#[forbid(unsafe_code)]
mod password;
#[forbid(unsafe_code)]
mod profiles;
#[forbid(unsafe_code)]
mod session;
#[allow(unsafe_code)]
mod spawn;
use std::ffi::CStr;
use std::sync::Once;

use pam::constants::{PamFlag, PamResultCode};
use pam::module::{PamHandle, PamHooks};

use libpam::{Outcome, Pam};
use options::{Options, Stack};

struct Module;

#[allow(unsafe_code, missing_docs, clippy::missing_safety_doc, clippy::undocumented_unsafe_blocks)]
mod exports {
    use super::Module;
    // The six `pam_sm_*` functions. They turn a panic into PAM_ABORT.
    pam::pam_hooks!(Module);
}

fn enter(
    handle: &mut PamHandle,
    arguments: &[&CStr],
    flags: PamFlag,
    stack: Stack,
    work: fn(&mut Pam<'_>, &Options) -> Outcome,
) -> PamResultCode {
    // This is the hook of our own copy of the runtime; a Rust caller keeps its own.
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| std::panic::set_hook(Box::new(|_| ())));

    let mut pam = Pam::new(handle, flags);
    #[cfg(feature = "inject-panics")]
    inject::panic_if_asked(&mut pam, arguments);
    let options = Options::parse(&pam, arguments, stack);
    work(&mut pam, &options).map_or_else(|code| code, |()| PamResultCode::PAM_SUCCESS)
}

impl PamHooks for Module {
    fn sm_authenticate(handle: &mut PamHandle, args: Vec<&CStr>, flags: PamFlag) -> PamResultCode {
        enter(handle, &args, flags, Stack::Other, auth::authenticate)
    }

    fn sm_setcred(handle: &mut PamHandle, args: Vec<&CStr>, flags: PamFlag) -> PamResultCode {
        enter(handle, &args, flags, Stack::Other, auth::set_credentials)
    }

    fn acct_mgmt(handle: &mut PamHandle, args: Vec<&CStr>, flags: PamFlag) -> PamResultCode {
        enter(handle, &args, flags, Stack::Other, account::check)
    }

    fn sm_chauthtok(handle: &mut PamHandle, args: Vec<&CStr>, flags: PamFlag) -> PamResultCode {
        enter(handle, &args, flags, Stack::Password, password::change)
    }

    fn sm_open_session(handle: &mut PamHandle, args: Vec<&CStr>, flags: PamFlag) -> PamResultCode {
        enter(handle, &args, flags, Stack::Other, session::open)
    }

    fn sm_close_session(handle: &mut PamHandle, args: Vec<&CStr>, flags: PamFlag) -> PamResultCode {
        enter(handle, &args, flags, Stack::Other, session::close)
    }
}
