//! This process's rights, and running other programs.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use yescrypt_core::{Context, Result, fault};

pub fn need_root() -> Result<()> {
    if nix::unistd::geteuid().is_root() {
        Ok(())
    } else {
        Err(fault!(Refused, "this needs root").cure("use sudo"))
    }
}

pub fn find_tool(name: &str) -> Option<PathBuf> {
    let folders = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];
    folders.iter().map(|folder| Path::new(folder).join(name)).find(|path| path.exists())
}

/// Runs another program, by default with no input, and gives what it printed.
pub fn run_tool(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    // In a group of its own, which Ctrl-C misses: a shell script would unblock the signal.
    let output = command.process_group(0).output().context(format_args!("cannot run {program}"))?;
    if !output.status.success() {
        return Err(fault!(
            System,
            "{program} failed ({}): {}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        ));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
