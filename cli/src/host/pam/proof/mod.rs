//! Trying the real PAM stacks, with accounts that exist only in a private mount namespace.

#[allow(unsafe_code)]
mod confine;
mod private;
#[allow(unsafe_code)]
mod transaction;
mod trials;

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use yescrypt_host::{Context, Fault, FaultKind, Result, fault};

use super::stacks::{Module, Rule, Stacks};
use crate::ui::note;
use trials::{LETS_IN, NO_NAMESPACE, REFUSES_RIGHT, TOO_SLOW};
pub use trials::{Purpose, run as prove_here};

const THIS_PROGRAM: &str = "/proc/self/exe";

pub fn check_possible() -> Result<()> {
    if Path::new(THIS_PROGRAM).exists() {
        return Ok(());
    }
    Err(fault!(Absent, "the PAM stacks cannot be tried, because /proc is not mounted")
        .cure("run `mount -t proc proc /proc`"))
}

/// Whether a shared stack authenticates with `module`.
pub fn is_shared(stacks: &Stacks, module: Module) -> bool {
    shared_rules(stacks, "auth").iter().any(|rule| rule.is(module))
}

fn shared_rules<'a>(stacks: &'a Stacks, stack: &str) -> Vec<&'a Rule> {
    trials::shared().iter().flat_map(|shared| stacks.of(shared.service(stack), stack)).collect()
}

/// Runs the trials in a process of their own, which keeps its mounts and PAM modules to itself.
/// Gives its warnings.
fn in_child(flags: &[&str]) -> Result<String> {
    check_possible()?;
    let output = Command::new(THIS_PROGRAM).arg("prove").args(flags).output();
    let output = output.context("cannot run the proof")?;
    let said = String::from_utf8_lossy(&output.stderr);
    let cause = said.trim().lines().last().unwrap_or_default().trim_start_matches("yescryptctl: ");
    match output.status.signal() {
        None if output.status.success() => Ok(said.into()),
        None => Err(fault!(System, "{cause}")),
        Some(libc::SIGALRM) => Err(fault!(System, "the trial {TOO_SLOW}")),
        Some(_) => Err(fault!(System, "the trial ended with {}", output.status)),
    }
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
/// The fault's kind is `Damaged` if a stack is wrong. It is `Busy` after a time-out, and `Refused`
/// where another module may have its own reason to refuse an invented account: logins may work.
pub fn try_stacks() -> Result<()> {
    let why = match in_child(&["--as-is"]) {
        Ok(warnings) if warnings.contains(NO_NAMESPACE) => {
            let cause = warnings.trim_start_matches("Warning: ").split(". ").next().unwrap_or("");
            return Err(fault!(Refused, "{cause}").cure("try a right and a wrong one"));
        }
        Ok(_) => return Ok(()),
        Err(why) => why,
    };
    let (kind, cure) = if why.cause.contains(LETS_IN) {
        (FaultKind::Damaged, "run `yescryptctl enable`, or mend that file in /etc/pam.d".into())
    } else if why.cause.contains(TOO_SLOW) {
        (FaultKind::Busy, "look for a directory server or another module that hangs".into())
    } else if !why.cause.contains(REFUSES_RIGHT) {
        let cure = why.cure.clone().unwrap_or("mend that, and run this again".into());
        (why.kind, cure)
    } else if let Some(module) = gatekeeper(&Stacks::read()?) {
        (FaultKind::Refused, format!("{module} may refuse an invented account, so try a real one"))
    } else {
        (FaultKind::Damaged, "try a login, and read the cause in the system log".into())
    };
    Err(Fault { kind, ..why }.cure(cure))
}

/// A module that every login must satisfy, such as a second factor or a list of users.
fn gatekeeper(stacks: &Stacks) -> Option<String> {
    let decides = |rule: &&Rule| {
        let must_pass = ["requi", "default=bad", "default=die"].iter();
        let is_known = rule.is(Module::Unix) || rule.is(Module::Yescrypt) || rule.is_bystander();
        let is_a_list = rule.module == "pam_succeed_if.so";
        (!is_known || is_a_list) && must_pass.into_iter().any(|it| rule.control.contains(it))
    };
    let rules = [shared_rules(stacks, "auth"), shared_rules(stacks, "account")].concat();
    rules.into_iter().find(decides).map(|rule| rule.module.clone())
}
