//! The lock that shadow-utils and pam_unix take through `lckpwdf`.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};

use crate::files::{self, io_fault};
use crate::{Result, fault, sys};

const LOCK: &str = "/etc/.pwd.lock";
pub const LOCK_WAIT: Duration = Duration::from_secs(10);

/// The right to write the account files. Dropping it unlocks.
pub struct AccountLock {
    _file: File,
}

impl AccountLock {
    /// Takes the lock, unless it stays busy for `wait`.
    pub fn take(wait: Duration) -> Result<Self> {
        let opened = OpenOptions::new().append(true).create(true).mode(0o600).open(LOCK);
        let file = opened.map_err(|error| io_fault("open", LOCK.as_ref(), &error))?;
        let start = Instant::now();
        while let Err(errno) = fcntl(&file, FcntlArg::F_SETLK(&sys::whole_file_write_lock())) {
            if errno != Errno::EAGAIN && errno != Errno::EACCES {
                return Err(io_fault("lock", LOCK.as_ref(), &errno.into()));
            }
            if start.elapsed() >= wait {
                let fault = fault!(Busy, "the account files are locked by another program");
                return Err(fault.cure("try again"));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(Self { _file: file })
    }

    /// Replaces an account file. See [`files::replace`].
    pub fn replace(&self, path: &str, contents: &[u8]) -> Result<()> {
        files::replace(path.as_ref(), contents, 0o600)
    }
}
