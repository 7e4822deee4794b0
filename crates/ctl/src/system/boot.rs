//! The systemd units.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::Command;

use yescrypt_core::Result;

use super::folders;
use super::process::{find_tool, run_tool};

pub const LOADER: &str = "yescrypt-rom.service";
pub const WATCHER: &str = "yescrypt-watch.service";
/// It runs `status` whenever a stack changes.
pub const CHECKER: &str = "yescrypt-check.path";
pub const SERVICE: &str = "yescryptd.socket";
pub const VARLINK: &str = "yescryptd-varlink.socket";
/// While this file exists, automatic protection is on. The units alone cannot say so, because
/// `systemctl preset-all` enables them.
pub const AUTOMATIC: &str = "/var/lib/yescrypt/.automatic";
pub const PROTECT_PATH: &str = "yescrypt-protect.path";
pub const PROTECT_TIMER: &str = "yescrypt-protect.timer";

/// Whether some systemd target wants the unit, and it is installed and not masked.
pub fn is_enabled(unit: &str) -> bool {
    let roots = ["/etc/systemd/system", "/usr/lib/systemd/system"];
    let is_of_links =
        |path: &Path| path.extension().is_some_and(|it| it == "wants" || it == "requires");
    let mut paths = roots.into_iter().flat_map(folders::list);
    !is_masked(unit) && paths.any(|path| is_of_links(&path) && path.join(unit).exists())
}

/// Whether this host has systemd, and its administrator has not masked the unit.
pub fn can_enable(unit: &str) -> bool {
    find_tool("systemctl").is_some() && !is_masked(unit)
}

fn is_masked(unit: &str) -> bool {
    fs::read_link(format!("/etc/systemd/system/{unit}")).is_ok_and(|to| to.ends_with("null"))
}

/// Enables a unit, and if systemd runs, starts it.
pub fn enable(unit: &str) -> Result<()> {
    systemctl("enable", "start", unit)
}

/// Disables a unit, and if systemd runs, stops it.
pub fn disable(unit: &str) -> Result<()> {
    systemctl("disable", "stop", unit)
}

fn systemctl(for_boot: &str, for_now: &str, unit: &str) -> Result<()> {
    run_tool(Command::new("systemctl").args([for_boot, unit]))?;
    // The loader would wait for our lock, and we do its work ourselves.
    if unit != LOADER && Path::new("/run/systemd/system").exists() {
        run_tool(Command::new("systemctl").args([for_now, "--no-block", unit]))?;
    }
    Ok(())
}

/// Tells systemd that a resident command has started.
pub fn tell_ready() {
    if let Some(path) = std::env::var_os("NOTIFY_SOCKET") {
        let _ = UnixDatagram::unbound().and_then(|socket| socket.send_to(b"READY=1", path));
    }
}
