//! debconf's copy of the selection of profiles. It counts whenever the stacks have been edited.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use yescrypt_core::{Context, Result, fault};

use crate::system::process::find_tool;

const SELECTION: &str = "libpam-runtime/profiles";
const NO_SUCH_QUESTION: &str = "10";

/// A program that uses debconf, set to ask nothing.
pub fn unattended(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env("DEBIAN_FRONTEND", "noninteractive").env_remove("DEBIAN_HAS_FRONTEND");
    command
}

/// debconf's answer to one command, unless it has forgotten the question.
fn ask(command: &str) -> Result<Option<String>> {
    let program = find_tool("debconf-communicate")
        .ok_or(fault!(Absent, "debconf is missing").cure("install it"))?;
    let input =
        io::pipe().and_then(|(input, mut ours)| writeln!(ours, "{command}").map(|()| input));
    let input = input.context("cannot make a pipe")?;
    let output = unattended(&program).stdin(input).process_group(0).output();
    let output = output.context("cannot run debconf-communicate")?;
    let reply = String::from_utf8_lossy(&output.stdout);
    let (code, value) = reply.trim().split_once(' ').unwrap_or((reply.trim(), ""));
    if code == NO_SUCH_QUESTION {
        return Ok(None);
    }
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(fault!(System, "debconf failed ({}): {}", output.status, said.trim())
            .cure("let any package manager finish, see that /var has room, and run this again"));
    }
    Ok(Some(value.into()))
}

pub fn selection() -> Result<Option<String>> {
    ask(&format!("get {SELECTION}"))
}

pub fn select(profiles: &str) -> Result<()> {
    if selection()?.is_none_or(|now| now == profiles) {
        return Ok(());
    }
    ask(&format!("set {SELECTION} {profiles}")).map(drop)
}
