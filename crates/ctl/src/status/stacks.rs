//! The PAM stacks, and the programs that go round them.

use yescrypt_core::{Fault, FaultKind, Result};

use super::facts::{self, Facts};
use super::report::{Level, Report};
use crate::pam::stacks::Module;
use crate::pam::{bypass, findings, lockers, proof};
use crate::system::boot::{self, CHECKER};

const TOPIC: &str = "stacks";

pub fn check(facts: &Facts, trials: Result<Vec<Fault>>, report: &mut Report) {
    let stacks = &facts.stacks;
    let is_enabled = stacks.authenticates_with(Module::Yescrypt);
    let needed = Level::fault_if(facts.is_committed());
    if let Some(why) = findings::no_check(stacks) {
        report.add(TOPIC, Level::Fault, why);
    } else if facts.has_left() {
        report.ok(TOPIC, "this host has gone back to pam_unix");
    } else if !is_enabled && !facts.is_committed() {
        report.bad(TOPIC, Level::Warning, "pam_yescrypt is not enabled", facts::SETUP);
    } else if let Some(why) = findings::unix_checks(stacks) {
        // If the checker is on and `disable` has not begun, something else has undone the switch.
        let was_enabled = is_enabled || boot::is_enabled(CHECKER) && !facts.policy.config.disabled;
        report.add(TOPIC, Level::fault_if(facts.any_protected() || was_enabled).min(needed), why);
    } else if facts.policy.config.disabled {
        let text = "`disable` did not finish, so no ROM or keyed hash can be stored";
        report.bad(TOPIC, needed, text, "run `yescryptctl enable`, or `disable` again");
    } else {
        report.ok(TOPIC, "pam_yescrypt checks all passwords");
    }
    for why in trials.unwrap_or_else(|why| vec![why]) {
        judge_trial(facts, why, report);
    }
    report.extend(TOPIC, Level::Fault, findings::no_new_password());
    report.extend(TOPIC, Level::Fault, findings::unapplied_hardening());
    report.extend(TOPIC, Level::Warning, findings::warnings(stacks));
    let unfinished = findings::unfinished_switch(stacks).unwrap_or_else(Some);
    report.extend(TOPIC, Level::Warning, unfinished);
    if facts.is_committed() {
        report.extend("history", Level::Fault, findings::history(stacks));
    }
    if is_enabled && facts.is_committed() && !boot::is_enabled(CHECKER) {
        let cure = format!("run `systemctl enable --now {CHECKER}`");
        report.bad(TOPIC, Level::Warning, "nothing watches the stacks for changes", cure);
    }
    check_programs(facts, needed, report);
}

fn judge_trial(facts: &Facts, why: Fault, report: &mut Report) {
    match (why.kind, findings::gatekeeper(&facts.stacks)) {
        (FaultKind::Damaged, _) => report.add(TOPIC, Level::Fault, why),
        (FaultKind::Refused, None) if !report.is_good() => {
            report.add(TOPIC, Level::Fault, why.cure("cure the faults above first"));
        }
        (FaultKind::Refused, None) => {
            report.add(TOPIC, Level::Fault, why.cure(proof::restoring_cure()));
        }
        (FaultKind::Refused, Some(module)) => {
            let cure = format!("{module} may refuse an invented account, so try a real one");
            report.doubt(TOPIC, why.cure(cure));
        }
        _ => report.doubt(TOPIC, why.within("the stacks could not be tried")),
    }
}

fn check_programs(facts: &Facts, needed: Level, report: &mut Report) {
    let found = bypass::Found::survey(&facts.stacks);
    report.extend("programs", needed, found.servers);
    found.doubts.into_iter().for_each(|why| report.doubt("programs", why));
    for locker in lockers::all().into_iter().filter(|_| facts.is_committed()) {
        report.add("programs", Level::fault_if(locker.has_moved), locker.why);
    }
}
