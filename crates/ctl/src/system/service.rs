//! Putting questions to the helper and to `yescryptd`, as the module does.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Map, Value};
use yescrypt_protocol::{Action, LIBEXECDIR, Reply, Request, SOCKET, View, receive_reply};

fn ask(
    mut socket: &UnixStream,
    user: &[u8],
    action: Action<'_>,
    patience: Duration,
) -> io::Result<Reply> {
    socket.write_all(&Request { view: View::here(), user, action }.encode().0)?;
    receive_reply(socket, patience)
}

/// The error is `TimedOut` for a service that is there but silent.
pub fn ask_service(user: &[u8], action: Action<'_>) -> io::Result<Reply> {
    ask(&UnixStream::connect(SOCKET)?, user, action, Duration::from_millis(2500))
}

pub fn ask_helper(user: &[u8], action: Action<'_>) -> io::Result<Reply> {
    let (ours, theirs) = UnixStream::pair()?;
    let program = format!("{LIBEXECDIR}/yescrypt-helper");
    // AppArmor and SELinux would log a denial for our terminal.
    let mut command = Command::new(program);
    command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
    let mut helper = command.spawn()?;
    drop(command);
    let reply = ask(&ours, user, action, Duration::from_secs(30));
    let _ = (helper.kill(), helper.wait());
    reply
}

pub type Counters = Map<String, Value>;

/// The service's counters, or `None` if it serves other account files.
pub fn counters() -> io::Result<Option<Counters>> {
    let Reply::Statistics(text) = ask_service(b"", Action::Statistics)? else { return Ok(None) };
    let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
    Ok(pairs.map(|(name, value)| Some((name.into(), value.parse::<u64>().ok()?.into()))).collect())
}

/// The service's counters, if it answers.
pub fn statistics() -> Option<Counters> {
    counters().ok()?
}
