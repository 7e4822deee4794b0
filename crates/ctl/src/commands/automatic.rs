//! Automatic protection: systemd runs `protect` whenever an account file changes, and daily.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use yescrypt_core::{Result, files};

use crate::accounts::copies;
use crate::plan::Plan;
use crate::system::boot::{self, AUTOMATIC, PROTECT_PATH, PROTECT_TIMER};
use crate::system::folders;
use crate::units::{self, Need};

/// How long the files must stay as they are before a run ends.
const QUIET: Duration = Duration::from_secs(1);

pub fn start(plan: &mut Plan<'_>) {
    if !is_on() {
        plan.step("turn automatic protection on", |_| {
            files::replace(AUTOMATIC.as_ref(), b"", 0o600)
        });
    }
    for unit in [PROTECT_PATH, PROTECT_TIMER] {
        if boot::can_enable(unit) {
            units::enable(unit, "protect new hashes", Need::Useful, plan);
        }
    }
}

/// A run that has begun may wait for the store's lock. It finds the switch off, and ends.
pub fn stop(plan: &mut Plan<'_>) {
    if is_on() {
        plan.step("turn automatic protection off", |_| folders::remove(AUTOMATIC));
    }
    units::disable(PROTECT_PATH, plan);
    units::disable(PROTECT_TIMER, plan);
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
