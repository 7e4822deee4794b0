//! Whole logins through real PAM, on throw-away hosts. Arguments choose among [`PARTS`].

mod calls;
mod helper;
mod parts;
mod refusals;
mod roms;
mod scale;
mod service;

use std::env;

use calls::STOCK;
use system_tests::shell::*;
use system_tests::{host, log};

/// The first runs on Debian 13 too.
const PARTS: [(&str, fn()); 9] = [
    ("helper", helper::run),
    ("parts", parts::run),
    ("roms", roms::run),
    ("boot", roms::boot),
    ("timing", refusals::run),
    ("service", service::run),
    ("release", helper::release),
    ("protect", scale::protect),
    ("scale", scale::run),
];

fn main() -> std::io::Result<()> {
    let parts: Vec<String> = env::args().skip(1).collect();
    if !host::is_inside() {
        let released = env::current_exe()?.with_file_name("../released/first-release-helper");
        for (_, mut command) in
            host::BOTH_DEBIANS.with_huge_pages().commands(std::slice::from_ref(&released))
        {
            assert!(command.args(&parts).status()?.success());
        }
        return Ok(());
    }
    log::start();
    for (name, module) in [("unix", "pam_unix.so"), ("ours", "pam_yescrypt.so")] {
        write(
            &format!("/etc/pam.d/{name}"),
            format!("auth required {module}\npassword required {module} yescrypt\n"),
        );
        write(&format!("/etc/pam.d/{name}-nullok"), format!("auth required {module} nullok\n"));
    }
    // libpam reads this fallback for every transaction, and would load the whole stock stack.
    write("/etc/pam.d/other", "");
    add_account("stock", &hash(STOCK, PASSWORD));
    add_account("locked", &format!("!{}", field("stock")));
    let here = if host::suite() == "bookworm" { &PARTS[..] } else { &PARTS[..1] };
    for (name, run) in here {
        if parts.is_empty() || parts.iter().any(|part| part == name) {
            run();
        }
    }
    Ok(())
}
