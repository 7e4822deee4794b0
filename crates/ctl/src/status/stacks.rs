//! The PAM stacks.

use yescrypt_core::{FaultKind, Result};

use super::facts::Facts;
use super::report::{Level, Report};
use crate::pam::stacks::Module;

pub fn check(facts: &Facts, proof: Result<()>, report: &mut Report) {
    let stacks = &facts.stacks;
    let enabled = stacks.authenticates_with(Module::Yescrypt);
    let needed = Level::fault_if(facts.is_committed());
    match stacks.checking_with_unix() {
        Some(files) if facts.any_protected() || enabled => {
            let text = format!(
                "pam_unix, which refuses ROM and keyed hashes, checks passwords in {files}"
            );
            report.bad("stacks", needed, text, "run `yescryptctl enable`");
        }
        Some(_) => {
            let cure = "run `yescryptctl setup` or `enable`";
            report.bad("stacks", Level::Warning, "pam_yescrypt is not enabled", cure);
        }
        None if enabled && facts.policy.config.disabled => {
            let text = "`disable` did not finish, so no ROM or keyed hash can be stored";
            report.bad("stacks", needed, text, "run `yescryptctl enable`, or `disable` again");
        }
        None if enabled => report.ok("stacks", "pam_yescrypt checks all passwords"),
        None => {
            let cure = "restore the stacks: on Debian, run `pam-auth-update --enable unix`";
            report.bad("stacks", Level::Fault, "no service checks local passwords", cure);
        }
    }
    match proof {
        Ok(()) => (),
        Err(why) if why.kind == FaultKind::Damaged => report.add("stacks", Level::Fault, why),
        Err(why) => report.doubt("stacks", why.within("the stacks could not be tried")),
    }
    stacks.faults().into_iter().for_each(|why| report.add("stacks", Level::Fault, why));
    stacks.warnings().into_iter().for_each(|why| report.add("stacks", Level::Warning, why));
    if let Some(why) = stacks.history_fault().filter(|_| facts.is_committed()) {
        report.add("history", Level::Fault, why);
    }
}
