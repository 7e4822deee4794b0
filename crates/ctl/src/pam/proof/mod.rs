//! Trying the real PAM stacks, with accounts that exist only in a private mount namespace.

#[allow(unsafe_code)]
mod confine;
mod private;
mod shared;
#[allow(unsafe_code)]
mod transaction;
mod trials;

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};
use yescrypt_core::{Context, Fault, FaultKind, Result, fault};

use super::stacks::Module;
use crate::ui::{note, output};
pub use shared::is_shared;
pub use trials::Purpose;

const THIS_PROGRAM: &str = "/proc/self/exe";

pub fn check_possible() -> Result<()> {
    if Path::new(THIS_PROGRAM).exists() {
        return Ok(());
    }
    Err(fault!(Absent, "the PAM stacks cannot be tried, because /proc is not mounted")
        .cure("run `mount -t proc proc /proc`"))
}

/// The child's half. It ends its output with its fault as one line of JSON, or with `null`.
pub fn prove_here(purpose: Purpose) -> Result<()> {
    let result = trials::run(purpose);
    let verdict = result.as_ref().err().map(|Fault { kind, cause, cure }| {
        json!({ "is_wrong": *kind == FaultKind::Damaged, "cause": cause, "cure": cure })
    });
    output::deliver(format!("\n{}\n", json!(verdict))).and(result)
}

/// Runs the trials in a process of their own, which keeps its mounts and PAM modules to itself.
/// Gives its warnings.
fn in_child(flags: &[&str]) -> Result<String> {
    check_possible()?;
    let output = Command::new(THIS_PROGRAM).arg("prove").args(flags).output();
    let Output { status, stdout, stderr } = output.context("cannot run the proof")?;
    if status.signal() == Some(libc::SIGALRM) {
        return Err(trials::too_slow("the trial"));
    }
    let last = String::from_utf8_lossy(&stdout).lines().last().map(str::parse::<Value>);
    let verdict = match last {
        Some(Ok(Value::Null)) if status.success() => {
            return Ok(String::from_utf8_lossy(&stderr).into());
        }
        Some(Ok(verdict @ Value::Object(_))) => verdict,
        _ => return Err(fault!(System, "the trial ended with {status}")),
    };
    let kind = if verdict["is_wrong"] == true { FaultKind::Damaged } else { FaultKind::Refused };
    let text = |name: &str| verdict[name].as_str().map(String::from);
    Err(Fault { kind, cause: text("cause").unwrap_or_default(), cure: text("cure") })
}

/// Proves stacks that were just switched to `module`.
pub fn prove(module: Module, force: bool) -> Result<()> {
    let flags = [(module == Module::Unix).then_some("--portable"), force.then_some("--force")];
    let flags: Vec<&str> = flags.into_iter().flatten().collect();
    in_child(&flags).context("the proof failed")?.lines().for_each(|line| note!("{line}"));
    Ok(())
}

/// Tries each shared stack as it is, and changes no password.
///
/// The fault's kind is `Damaged` if a stack is wrong. With any other, logins may still work.
pub fn try_stacks() -> Result<()> {
    in_child(&["--as-is"]).map(drop)
}
