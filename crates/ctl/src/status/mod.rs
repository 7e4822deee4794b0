//! Will everyone be able to log in, now and after a reboot? Each file tries one part.

mod accounts;
mod applications;
mod config;
mod facts;
mod probes;
mod report;
mod roms;
mod sealing;
mod service;
mod stacks;
pub mod theft;

use yescrypt_core::Result;

use crate::pam::proof;
use crate::system::installation;
pub use facts::Facts;
pub use report::{Finding, Level, Report};

/// What findings are about.
pub const TOPICS: [&str; 17] = [
    "accounts", "apps", "boot", "config", "exposure", "helper", "history", "logins", "programs",
    "rescue", "rom", "seal", "secrets", "service", "stacks", "timing", "watch",
];

/// The findings come in the order to read them: what is well, the faults, and the warnings.
pub fn examine() -> Result<(Facts, Report)> {
    std::thread::scope(|scope| {
        // Refusals take their time, so these transactions run meanwhile.
        let proof = scope.spawn(proof::try_stacks);
        let (facts, mut report) = (Facts::gather()?, Report::new());
        match installation::check() {
            Ok(()) => {
                report.ok("helper", "the helper and the module are installed as they must be")
            }
            Err(why) => report.add("helper", Level::Fault, why),
        }
        // Causes come before their effects, so that the first cure is the one to follow.
        if let Err(why) = sealing::check(&facts, &mut report) {
            report.add("seal", Level::Fault, why);
        }
        roms::check_set_aside(&facts, &mut report);
        config::check(&facts, &mut report);
        roms::check(&facts, &mut report);
        accounts::check(&facts, &mut report);
        probes::check(&facts, &mut report);
        service::check(&facts, &mut report);
        applications::check(&facts, &mut report);
        stacks::check(&facts, proof.join().expect("the proof does not panic"), &mut report);
        report.findings.sort_by_key(|it| (it.level != Level::Ok, it.level != Level::Fault));
        Ok((facts, report))
    })
}
