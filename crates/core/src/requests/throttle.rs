//! Slowing an ordinary user's wrong guesses.
//!
//! A guess is paid for before it is checked, and a right one is refunded. To delay only the wrong
//! ones would do nothing: a guesser would take silence for "no" and go on.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};

/// The time that one wrong guess costs: PAM's fail delay.
pub const PACE: Duration = Duration::from_secs(2);
/// How many wrong guesses come at full speed.
const FREE: u32 = 5;

const FOLDER: &str = "/run/yescrypt-guesses";

/// One user's debt, as the moment at which it will have run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Debt(pub(crate) SystemTime);

impl Debt {
    /// What is still owed at `now`. It is capped, so that a clock set back locks nobody out.
    pub(crate) fn owed(self, now: SystemTime) -> Duration {
        self.0.duration_since(now).unwrap_or_default().min(PACE * FREE)
    }

    /// How long the next guess must wait.
    pub fn wait(self, now: SystemTime) -> Duration {
        self.owed(now).saturating_sub(PACE * (FREE - 1))
    }

    /// The debt after a guess that was made at `now`.
    pub fn charged(self, now: SystemTime) -> Self {
        Self(now + (self.owed(now) + PACE).min(PACE * FREE))
    }

    /// The debt after a guess turned out right.
    pub fn refunded(self) -> Self {
        Self(self.0 - PACE)
    }
}

/// An ordinary user's turn at the setuid helper. Only that user's other helpers wait for it.
///
/// The debt is a file's modification time, which neither a full disk nor a size limit can block.
pub struct Turn {
    file: Flock<File>,
    debt: Debt,
}

impl Turn {
    /// Waits for the turn and pays for it. `waiting` is called often, and can give up by failing.
    pub fn take(uid: u32, mut waiting: impl FnMut() -> io::Result<()>) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(FOLDER)?;
        let path = format!("{FOLDER}/{uid}");
        let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
        let file = loop {
            match Flock::lock(file, FlockArg::LockExclusiveNonblock) {
                Ok(locked) => break locked,
                Err((unlocked, Errno::EWOULDBLOCK)) => file = unlocked,
                Err((_, errno)) => return Err(errno.into()),
            }
            waiting()?;
            sleep(Duration::from_millis(20));
        };
        let debt = Debt(file.metadata()?.modified()?);
        sleep(debt.wait(SystemTime::now()));
        let debt = debt.charged(SystemTime::now());
        file.set_modified(debt.0)?;
        Ok(Self { file, debt })
    }

    /// Ends the turn of a right password.
    pub fn refund(self) {
        let _ = self.file.set_modified(self.debt.refunded().0);
    }
}
