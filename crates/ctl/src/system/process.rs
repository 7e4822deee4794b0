//! This process's rights, and running other programs.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, ExitStatus, Stdio};
use std::thread;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use yescrypt_core::{Bytes, Context, Result, fault};

use super::wiped::Wiped;

pub fn need_root() -> Result<()> {
    if nix::unistd::geteuid().is_root() {
        Ok(())
    } else {
        Err(fault!(Refused, "this needs root").cure("use sudo"))
    }
}

pub fn find_tool(name: &str) -> Option<PathBuf> {
    let folders = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];
    folders.iter().map(|folder| Path::new(folder).join(name)).find(|path| path.exists())
}

/// How to run a program.
#[derive(Clone, Copy, Default)]
pub struct Run<'a> {
    pub input: &'a [u8],
    /// How long it may print nothing before it is killed, which gives a `Busy` fault.
    pub patience: Option<Duration>,
    /// Whether Ctrl-C reaches it. By default it does not, so that a change is never left half made.
    pub interruptible: bool,
}

/// What a program left when it ended.
pub struct Ended {
    program: String,
    pub status: ExitStatus,
    /// It may hold secrets, so no copy of it is left unwiped.
    pub stdout: Bytes,
    pub stderr: String,
}

impl Ended {
    /// Standard output, or a fault that quotes standard error if the program failed.
    pub fn success(self) -> Result<Bytes> {
        let Self { program, status, stdout, stderr } = self;
        if !status.success() {
            return Err(fault!(System, "{program} failed ({status}): {}", stderr.trim()));
        }
        Ok(stdout)
    }
}

/// Runs a program that must succeed, with no input, and gives what it printed.
pub fn run_tool(command: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&run(command, Run::default())?.success()?).into_owned())
}

/// Runs a program to its end, whatever its exit status.
pub fn run(command: &mut Command, how: Run<'_>) -> Result<Ended> {
    let mut printed = Wiped::default();
    let ended = run_into(command, how, &mut printed)?;
    Ok(Ended { stdout: printed.0, ..ended })
}

/// As [`run`], for output that may be too large to keep. It goes to `sink` as it comes.
pub fn run_into(command: &mut Command, how: Run<'_>, sink: &mut dyn Write) -> Result<Ended> {
    let program = command.get_program().display().to_string();
    if !how.interruptible {
        // Blocking the signal would not do, because a shell script unblocks it.
        command.process_group(0);
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().context(format_args!("cannot run {program}"))?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let mut said = Vec::new();
    let printed = thread::scope(|scope| {
        // If the program stops reading, its exit status says why.
        scope.spawn(|| stdin.map(|mut pipe| pipe.write_all(how.input)));
        scope.spawn(|| stderr.map(|mut pipe| pipe.read_to_end(&mut said)));
        let printed = stdout.map_or(Ok(()), |pipe| copy(pipe, sink, how.patience));
        if printed.is_err() {
            // A negative id names its whole group, whose other members may hold the pipes open.
            let id = child.id() as i32;
            let _ = kill(Pid::from_raw(if how.interruptible { id } else { -id }), Signal::SIGKILL);
        }
        printed
    });
    let status = child.wait().context(format_args!("cannot wait for {program}"))?;
    printed.map_err(|error| match error.kind() {
        io::ErrorKind::TimedOut => fault!(Busy, "{program} did not answer in time"),
        _ => fault!(System, "cannot read the output of {program}: {error}"),
    })?;
    let stderr = String::from_utf8_lossy(&said).into_owned();
    Ok(Ended { program, status, stdout: Bytes::default(), stderr })
}

/// Starts a program with a socket as its standard input, and kills it once `talk` is done.
pub fn converse<T>(program: &str, talk: impl Fn(&UnixStream) -> io::Result<T>) -> io::Result<T> {
    let (ours, theirs) = UnixStream::pair()?;
    // AppArmor and SELinux would log a denial for our terminal.
    let mut child = Command::new(program)
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let result = talk(&ours);
    let _ = (child.kill(), child.wait());
    result
}

fn copy(mut pipe: ChildStdout, sink: &mut dyn Write, patience: Option<Duration>) -> io::Result<()> {
    let timeout = patience.and_then(|time| time.try_into().ok()).unwrap_or(PollTimeout::NONE);
    let mut piece = Bytes::from(vec![0; 16 << 10]);
    loop {
        if poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], timeout)? == 0 {
            return Err(io::ErrorKind::TimedOut.into());
        }
        match pipe.read(&mut piece)? {
            0 => return Ok(()),
            count => sink.write_all(&piece[..count])?,
        }
    }
}

#[cfg(test)]
mod tests {
    use yescrypt_core::FaultKind;

    use super::*;

    fn shell(script: &str, how: Run<'_>) -> Result<Ended> {
        run(Command::new("sh").args(["-c", script]), how)
    }

    #[test]
    fn more_than_a_pipe_holds_passes_each_way() {
        let input = vec![b'x'; 1 << 20];
        let ended = shell("tee /dev/stderr", Run { input: &input, ..Run::default() }).unwrap();
        assert!(ended.stderr.as_bytes() == input && *ended.success().unwrap() == input);
    }

    #[test]
    fn a_failure_is_quoted_and_a_silent_program_is_killed_with_its_children() {
        let failed = shell("echo broken >&2; exit 3", Run::default()).unwrap().success();
        assert!(failed.unwrap_err().cause.contains("broken"));
        let hasty = Run { patience: Some(Duration::from_millis(50)), ..Run::default() };
        assert_eq!(shell("sleep 600; true", hasty).err().unwrap().kind, FaultKind::Busy);
    }
}
