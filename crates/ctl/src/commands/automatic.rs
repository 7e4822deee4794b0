//! Automatic protection: systemd runs `protect` whenever an account file changes, and daily.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use yescrypt_core::Result;
use yescrypt_core::files::{self, io_fault};

use crate::accounts::copies;
use crate::plan::Plan;
use crate::system::boot::{self, AUTOMATIC, PROTECT_PATH, PROTECT_TIMER};

/// How long the files must stay as they are before a run ends.
const QUIET: Duration = Duration::from_secs(1);

pub fn start(plan: &mut Plan<'_>) {
    if !is_on() {
        plan.step("turn automatic protection on", |_| {
            files::replace(AUTOMATIC.as_ref(), b"", 0o600)
        });
    }
    for unit in [PROTECT_PATH, PROTECT_TIMER] {
        if !boot::is_enabled(unit) && boot::can_enable(unit) {
            plan.step(format!("enable {unit}"), move |_| boot::enable(unit)).on_failure(
                |why, outcome| {
                    outcome.warn(format_args!(
                        "new hashes will not be protected automatically: {why}"
                    ));
                },
            );
        }
    }
}

/// A run that has begun may wait for the store's lock. It finds the switch off, and ends.
pub fn stop(plan: &mut Plan<'_>) {
    if is_on() {
        plan.step("turn automatic protection off", |_| {
            fs::remove_file(AUTOMATIC)
                .map_err(|error| io_fault("remove", AUTOMATIC.as_ref(), &error))
        });
    }
    for unit in [PROTECT_PATH, PROTECT_TIMER] {
        if boot::is_enabled(unit) && boot::can_enable(unit) {
            plan.step(format!("disable {unit}"), move |_| boot::disable(unit));
        }
    }
}

pub fn is_on() -> bool {
    Path::new(AUTOMATIC).exists()
}

/// Calls `protect` until the files rest. systemd does not watch them while its service runs, so
/// the last of a burst of changes would otherwise be missed.
pub fn until_quiet(protect: impl Fn() -> Result<bool>) -> Result<bool> {
    let stamps = || {
        let files = copies::usual().into_iter().filter_map(|path| path.metadata().ok());
        Vec::from_iter(files.map(|file| (file.ino(), file.ctime(), file.ctime_nsec())))
    };
    loop {
        let (before, answer) = (stamps(), protect()?);
        sleep(QUIET);
        if stamps() == before {
            return Ok(answer);
        }
    }
}
