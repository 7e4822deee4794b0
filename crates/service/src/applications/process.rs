//! A sandbox, as the service sees it: a child process that it does not trust.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::time::{Duration, Instant};

use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use yescrypt_core::{Context, Result, fault};

use super::index::Rights;
use crate::children::{self, SANDBOX};
use crate::sandbox::channel::{Channel, Report};
use crate::seeds::opener::Opener;

/// How long a sandbox may take over one report. The limits on cost keep a call far below this.
const LIMIT: Duration = Duration::from_secs(60);
/// How often to look whether a silent sandbox has been stopped by a signal.
const GLANCE: Duration = Duration::from_millis(500);
/// How long a sandbox gets to wipe its memory and exit, before it is killed.
const GRACE: Duration = Duration::from_millis(200);

pub struct Sandbox {
    /// It has the keys of these groups, and serves only callers who have just these.
    pub rights: Rights,
    pub channel: Channel,
    child: Child,
}

impl Sandbox {
    pub fn start(rights: &Rights, opener: &Opener) -> Result<Self> {
        let mut sandbox = Self::spawn(rights, opener).context("cannot start a sandbox")?;
        match sandbox.report()? {
            Report::Ready => Ok(sandbox),
            Report::Failed(why) => Err(fault!(System, "cannot start a sandbox: {why}")),
            _ => Err(fault!(System, "a new sandbox has sent the wrong report")),
        }
    }

    fn spawn(rights: &Rights, opener: &Opener) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(GLANCE))?;
        ours.set_write_timeout(Some(LIMIT))?;
        let mut command = children::command(SANDBOX);
        let child = command.stdin(OwnedFd::from(theirs)).stdout(opener.share()?).spawn()?;
        drop(command);
        let sandbox = Self { rights: rights.clone(), channel: Channel(ours), child };
        sandbox.channel.send_keys(rights.keys())?;
        Ok(sandbox)
    }

    pub fn report(&mut self) -> Result<Report> {
        let start = Instant::now();
        while !self.channel.is_readable_within(GLANCE) {
            if self.is_stopped() || start.elapsed() > LIMIT {
                return Err(fault!(System, "the sandbox that had the call does not answer"));
            }
        }
        self.channel.receive_report().map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => {
                fault!(System, "the sandbox that had the call has crashed or been killed")
            }
            _ => fault!(System, "cannot read from the sandbox that had the call: {error}"),
        })
    }

    fn is_stopped(&self) -> bool {
        let pid = Id::Pid(Pid::from_raw(self.child.id() as i32));
        let flags = WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        matches!(waitid(pid, flags), Ok(WaitStatus::Stopped(..)))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = self.channel.0.shutdown(std::net::Shutdown::Write);
        self.channel.is_readable_within(GRACE);
        if self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }
}
