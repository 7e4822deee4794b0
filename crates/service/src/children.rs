//! Starting this program again in another role. A child's `argv[0]` names its role.

use std::ffi::CStr;
use std::os::unix::process::CommandExt;
use std::process::Command;

use yescrypt_core::sys::process;

/// The very file that is running, even after an upgrade has replaced it.
pub const PROGRAM: &str = "/proc/self/exe";

/// The role that parses and hashes applications' calls.
pub const SANDBOX: &CStr = c"yescryptd-app";
/// The role that opens keys for the service.
pub const OPENER: &CStr = c"yescryptd-open";

pub fn command(role: &CStr) -> Command {
    let mut command = Command::new(PROGRAM);
    command.arg0(&*role.to_string_lossy()).env_clear();
    command
}

/// A child calls this first. It then has only its standard descriptors.
#[allow(unsafe_code)]
pub fn begin(role: &CStr) {
    process::keep_secrets();
    let _ = nix::sys::prctl::set_name(role);
    // SAFETY: nothing in this process owns a descriptor above 2 yet.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
}
