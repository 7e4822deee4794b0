//! Whether `rom watch` runs, and whether a ROM needs it in order to stay loaded.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::fcntl::{Flock, FlockArg};
use yescrypt_core::files::io_fault;
use yescrypt_core::secrets::rom::{self, Attached};
use yescrypt_core::secrets::{Recipe, pages};
use yescrypt_core::{Fault, Result, fault};

use crate::system::folders;
use crate::system::running::{self, Process};

fn lock_path() -> PathBuf {
    Path::new(pages::FOLDER).join("watch")
}

/// Takes the right to be the one `rom watch`.
pub fn lock() -> Result<Flock<File>> {
    folders::make_private(pages::FOLDER.as_ref())?;
    let path = lock_path();
    let mut file = File::create(&path).map_err(|error| io_fault("make", &path, &error))?;
    // `state` holds the lock for a moment.
    for _ in 0..20 {
        match Flock::lock(file, FlockArg::LockExclusiveNonblock) {
            Ok(lock) => return Ok(lock),
            Err((busy, _)) => file = busy,
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Err(fault!(Busy, "another `yescryptctl rom watch` is running"))
}

#[derive(PartialEq)]
pub enum State {
    Running,
    /// It exists, but a signal or a freezer keeps it from working.
    Stopped(Fault),
    Absent,
}

pub fn state() -> State {
    let is_locked = File::open(lock_path())
        .is_ok_and(|file| Flock::lock(file, FlockArg::LockSharedNonblock).is_err());
    if !is_locked {
        return State::Absent;
    }
    let Some(Process { pid }) = running::holder_of(&lock_path()).filter(Process::is_stopped) else {
        return State::Running;
    };
    let fault = fault!(Busy, "`rom watch` is stopped, so nothing looks for damage in the ROMs");
    State::Stopped(fault.cure(format_args!("run `kill -CONT {pid}`, or thaw its cgroup")))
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
pub fn check_rom_would_last() -> Result<()> {
    match is_needed().then(state) {
        None | Some(State::Running) => Ok(()),
        Some(State::Stopped(why)) => Err(why),
        Some(State::Absent) => Err(absence()),
    }
}

/// Holds a new ROM until `rom watch` has attached it too, where the kernel makes that necessary.
pub fn hand_over(recipe: &Recipe, _ours: Attached) -> Result<()> {
    let start = Instant::now();
    while is_needed() && rom::segment(recipe).is_ok_and(|segment| segment.attachments < 2) {
        if start.elapsed() > Duration::from_secs(10) {
            return Err(absence());
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
