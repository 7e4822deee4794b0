//! Loading the ROMs at boot.

use std::fs;
use std::process::Command;

use yescrypt_host::Result;

use super::process::run_tool;

pub const UNIT: &str = "yescrypt-rom.service";

/// Whether some systemd target wants the unit, and it is installed and not masked.
pub fn is_arranged() -> bool {
    let folders = ["/etc/systemd/system", "/usr/lib/systemd/system"]
        .into_iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    let masked =
        fs::read_link(format!("/etc/systemd/system/{UNIT}")).is_ok_and(|to| to.ends_with("null"));
    !masked && folders.map(|folder| folder.path().join(UNIT)).any(|link| link.exists())
}

/// Runs `systemctl enable` or `systemctl disable`.
pub fn systemctl(verb: &str) -> Result<()> {
    run_tool(Command::new("systemctl").args([verb, UNIT])).map(drop)
}
