//! Whole logins through real PAM, on throw-away hosts. Arguments choose among [`PARTS`].

mod calls;
mod helper;
mod parts;
mod refusals;
mod roms;
mod scale;
mod served;
mod service;

use std::env;

use calls::STOCK;
use system_tests::shell::*;
use system_tests::{host, log};

const PARTS: [(&str, fn()); 11] = [
    ("helper", helper::run),
    ("served", served::run),
    ("flood", served::flood),
    ("parts", parts::run),
    ("roms", roms::run),
    ("boot", roms::boot),
    ("timing", refusals::run),
    ("service", service::run),
    ("protect", scale::protect),
    ("table", scale::table),
    ("scale", scale::run),
];

/// Gives each part a host of its own, since a host's life is limited.
fn on_hosts(wanted: &[String]) -> std::io::Result<()> {
    for (part, _) in PARTS {
        if !wanted.is_empty() && !wanted.iter().any(|name| name == part) {
            continue;
        }
        let hosts = if part == "helper" { host::BOTH_DEBIANS } else { host::DEBIAN_12 };
        for (_, mut command) in hosts.with_huge_pages().commands(&[]) {
            assert!(command.arg(part).status()?.success());
        }
    }
    Ok(())
}

fn main() -> std::io::Result<()> {
    let wanted: Vec<String> = env::args().skip(1).collect();
    if !host::is_inside() {
        return on_hosts(&wanted);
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
    PARTS.iter().filter(|(part, _)| *part == wanted[0]).for_each(|(_, run)| run());
    Ok(())
}
