//! The systemd units.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::Command;

use yescrypt_core::Result;

use super::process::run_tool;

pub const LOADER: &str = "yescrypt-rom.service";
pub const WATCHER: &str = "yescrypt-watch.service";
pub const SERVICE: &str = "yescryptd.socket";
pub const VARLINK: &str = "yescryptd-varlink.socket";

/// Whether some systemd target wants the unit, and it is installed and not masked.
pub fn is_enabled(unit: &str) -> bool {
    let roots = ["/etc/systemd/system", "/usr/lib/systemd/system"];
    let folders = roots.into_iter().flat_map(fs::read_dir).flatten().flatten();
    let masked = fs::read_link(format!("{}/{unit}", roots[0])).is_ok_and(|to| to.ends_with("null"));
    !masked && folders.map(|folder| folder.path().join(unit)).any(|link| link.exists())
}

/// Runs `systemctl enable` or `systemctl disable`, and if systemd runs, `start` or `stop`.
pub fn systemctl(verb: &str, unit: &str) -> Result<()> {
    run_tool(Command::new("systemctl").args([verb, unit]))?;
    // The loader would wait for our lock, and we do its work.
    if unit != LOADER && Path::new("/run/systemd/system").exists() {
        let verb = if verb == "enable" { "start" } else { "stop" };
        run_tool(Command::new("systemctl").args([verb, "--no-block", unit]))?;
    }
    Ok(())
}

/// Tells systemd that a resident command has started.
pub fn tell_ready() {
    if let Some(path) = std::env::var_os("NOTIFY_SOCKET") {
        let _ = UnixDatagram::unbound().and_then(|socket| socket.send_to(b"READY=1", path));
    }
}
