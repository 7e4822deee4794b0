//! The optional resident service. It only reads: changes and rehashes go to the setuid helper.
//!
//! One loop in `server` reads both sockets. The module's requests go to the workers in `logins`.
//! Applications' calls go to the workers in `applications`, which hand them to a [`sandbox`]: a
//! process that is not root, and that holds only its callers' keys. Both kinds of worker get their
//! turns and their memory from `scheduling`. No part can read the [`seeds`].
#![allow(missing_docs, reason = "only this project uses it, and most names say it all")]

mod applications;
mod children;
mod connections;
mod logins;
#[cfg(target_arch = "x86_64")]
mod page_sums;
mod reports;
pub mod sandbox;
mod scheduling;
pub mod seeds;
mod server;
mod shared;
mod start;
mod varlink;

use std::io::Write;
use std::process::ExitCode;

pub use yescrypt_hashes::label::without_label as without_scheme;

/// The parser and its answers, for their tests.
pub use varlink::{answer, question};

const USAGE: &str = "Usage: yescryptd\n\
    Checks passwords for pam_yescrypt.so and for applications, in the foreground, until it is \
    killed. See yescryptd(8).";

pub fn main() -> ExitCode {
    #[cfg(target_arch = "x86_64")]
    yescrypt_core::secrets::pages::FASTER.get_or_init(page_sums::best);
    let mut arguments = std::env::args_os();
    let name = arguments.next().unwrap_or_default();
    let roles: [(_, fn() -> _); 2] =
        [(children::SANDBOX, sandbox::process::run), (children::OPENER, seeds::opener::run)];
    for (role, run) in roles {
        if name.as_encoded_bytes() == role.to_bytes() {
            children::begin(role);
            return run().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
        }
    }
    let (text, code) = match arguments.next() {
        Some(flag) if flag == "--help" || flag == "-h" => (USAGE.into(), 0),
        Some(flag) if flag == "--version" => {
            (format!("yescryptd {}", env!("CARGO_PKG_VERSION")), 0)
        }
        Some(_) => (USAGE.into(), 2),
        None => {
            let Err(why) = start::serve();
            (format!("yescryptd: {why}"), 1)
        }
    };
    let _ = if code == 0 {
        writeln!(std::io::stdout(), "{text}")
    } else {
        writeln!(std::io::stderr(), "{text}")
    };
    ExitCode::from(code)
}
