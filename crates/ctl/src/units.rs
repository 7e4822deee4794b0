//! Planning to enable and disable the systemd units.

use yescrypt_core::{Fault, fault};

use crate::plan::Plan;
use crate::store::vault::Sealing;
use crate::system::boot::{self, LOADER};

/// What it means if a unit cannot be enabled.
#[derive(Clone, Copy)]
pub enum Need {
    /// Logins would fail after the next boot, so the plan is refused.
    Vital,
    /// The plan goes on with a warning.
    Useful,
}

/// Plans to enable a unit that is not enabled yet. A rollback disables it again.
pub fn enable(unit: &'static str, purpose: &'static str, need: Need, plan: &mut Plan<'_>) {
    if boot::is_enabled(unit) {
        return;
    }
    let undo = move || {
        if unit == LOADER && Sealing::path().exists() {
            return Err(stay_sealed());
        }
        boot::disable(unit)
    };
    plan.step(format!("enable {unit} to {purpose}"), move |outcome| {
        boot::enable(unit).map(|()| outcome.undo(format!("disable {unit}"), undo))
    })
    .on_failure(move |why, outcome| match need {
        Need::Vital => outcome
            .refuse(why.cure("have your init system run `yescryptctl rom load` before logins")),
        Need::Useful => outcome.warn(format_args!("nothing will {purpose}: {why}")),
    });
}

pub fn disable(unit: &'static str, plan: &mut Plan<'_>) {
    // A package may have made the links on a host that has no systemd.
    if boot::is_enabled(unit) && boot::can_enable(unit) {
        plan.step(format!("disable {unit}"), move |_| boot::disable(unit));
    }
}

/// A rollback does not unseal, which would put the secrets on the disk.
pub fn stay_sealed() -> Fault {
    fault!(Refused, "the secrets stay sealed, and {LOADER} stays to open them at boot")
}
