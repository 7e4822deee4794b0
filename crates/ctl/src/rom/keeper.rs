//! Whether a loaded ROM outlives its loader, and whether `rom watch` is there to hold it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::fcntl::{Flock, FlockArg};
use yescrypt_core::files::io_fault;
use yescrypt_core::secrets::{Recipe, pages, rom};
use yescrypt_core::{Fault, Result, fault};

use crate::store::writer::make_private_folder;

fn lock_path() -> PathBuf {
    Path::new(pages::FOLDER).join("watch")
}

/// The right to be the one `rom watch`.
pub fn become_keeper() -> Result<Flock<File>> {
    make_private_folder(pages::FOLDER.as_ref())?;
    let path = lock_path();
    let mut file = File::create(&path).map_err(|error| io_fault("make", &path, &error))?;
    // `is_running` holds the lock for a moment.
    for _ in 0..20 {
        match Flock::lock(file, FlockArg::LockExclusiveNonblock) {
            Ok(lock) => return Ok(lock),
            Err((busy, _)) => file = busy,
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Err(fault!(Busy, "another `yescryptctl rom watch` is running"))
}

pub fn is_running() -> bool {
    File::open(lock_path())
        .is_ok_and(|file| Flock::lock(file, FlockArg::LockSharedNonblock).is_err())
}

/// Whether the kernel removes a segment as soon as nothing has it attached.
pub fn is_needed() -> bool {
    yescrypt_machine::number("/proc/sys/kernel/shm_rmid_forced".as_ref()) == Some(1)
}

pub fn absence() -> Fault {
    fault!(Refused, "kernel.shm_rmid_forced is 1, so a ROM lasts only while `rom watch` holds it")
        .cure("run `systemctl enable --now yescrypt-watch`, or set that sysctl to 0")
}

/// Fails if a ROM that is loaded now would vanish.
pub fn check() -> Result<()> {
    if is_needed() && !is_running() { Err(absence()) } else { Ok(()) }
}

/// Waits, if need be, until the keeper has attached a ROM that this process holds once.
pub fn hand_over(recipe: &Recipe) -> Result<()> {
    let start = Instant::now();
    while is_needed() && rom::segment(recipe).is_ok_and(|segment| segment.attachments < 2) {
        if start.elapsed() > Duration::from_secs(10) {
            return Err(absence());
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
