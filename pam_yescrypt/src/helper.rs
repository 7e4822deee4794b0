//! A helper process, from its start until it is gone.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self, AddressFamily, Shutdown, SockFlag, SockType};
use yescrypt_protocol::FOLLOW_UP;

use crate::spawn::{Process, spawn};

/// How long a helper that has replied may take to exit.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

pub struct Helper {
    process: Process,
    pub socket: UnixStream,
    started: Instant,
    pub exit_patience: Duration,
}

impl Helper {
    pub fn start(program: &str) -> io::Result<Self> {
        let (ours, theirs) = socket::socketpair(
            AddressFamily::Unix,
            SockType::Stream,
            None,
            SockFlag::SOCK_CLOEXEC,
        )?;
        // In a caller with 0, 1 or 2 closed, what it prints must not end up in our socket.
        let above_2 = |fd: OwnedFd| if fd.as_raw_fd() > 2 { Ok(fd) } else { fd.try_clone() };
        let (socket, theirs) = (above_2(ours)?.into(), above_2(theirs)?);
        let process = spawn(program, theirs.as_fd())?;
        Ok(Self { process, socket, started: Instant::now(), exit_patience: EXIT_PATIENCE })
    }

    pub fn is_waiting(&self) -> bool {
        self.started.elapsed() < FOLLOW_UP / 2 && !is_readable(&self.socket, Duration::ZERO)
    }

    fn exits_within(&mut self, patience: Duration) -> bool {
        let start = Instant::now();
        while self.process.is_running() {
            if start.elapsed() >= patience {
                return false;
            }
            // The socket closes a moment before the process can be reaped.
            if is_readable(&self.socket, Duration::from_millis(10)) {
                std::thread::sleep(Duration::from_micros(20));
            }
        }
        true
    }
}

impl Drop for Helper {
    /// To kill a helper is safe, because it replaces a file whole or not at all.
    fn drop(&mut self) {
        let _ = socket::shutdown(self.socket.as_raw_fd(), Shutdown::Write);
        if !self.exits_within(self.exit_patience) && self.process.kill() {
            self.exits_within(EXIT_PATIENCE);
        }
    }
}

/// Whether `socket` has something to read, or has been closed, within `time`.
fn is_readable(socket: &UnixStream, time: Duration) -> bool {
    let timeout = PollTimeout::try_from(time).unwrap_or(PollTimeout::MAX);
    poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)], timeout)
        .is_ok_and(|ready| ready > 0)
}
