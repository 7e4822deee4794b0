//! How long a call waits for the service.
//!
//! A server has few threads, so it stops altogether if they all wait for a frozen service. But a
//! short limit on every call would refuse right passwords whenever the service is busy. So when an
//! answer is late, we ping the service on a second connection, and wait on only if it replies.

use std::io::{self, ErrorKind};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::stream::Stream;

/// The limit on a call to a service that is busy but alive.
const WHOLE_CALL: Duration = Duration::from_secs(30);
/// An answer is late after this long.
const LATE: Duration = Duration::from_secs(1);
/// A service that has not replied to a ping after this long is frozen.
const PING: Duration = Duration::from_secs(2);
/// The same, for a service that was frozen when we last asked.
const QUICK_PING: Duration = Duration::from_millis(200);

/// Set while the service is frozen, to when one of this process's threads may next ping it.
static FROZEN: Mutex<Option<Instant>> = Mutex::new(None);

fn frozen() -> MutexGuard<'static, Option<Instant>> {
    FROZEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Sends a message on `stream`, or else on a new connection. Gives the connection and the answer.
pub fn exchange(stream: Option<Stream>, message: &[u8]) -> io::Result<(Stream, Vec<u8>)> {
    fail_if_still_frozen()?;
    let deadline = Instant::now() + WHOLE_CALL;
    let mut stream = match stream {
        Some(stream) => stream,
        None => while_alive(deadline, Stream::connect)?,
    };
    stream.send(message, Instant::now() + PING)?;
    let answer = while_alive(deadline, |late| stream.receive(late))?;
    Ok((stream, answer))
}

/// Repeats `step` each time that it is late, for as long as the service replies to pings.
fn while_alive<T>(
    deadline: Instant,
    mut step: impl FnMut(Instant) -> io::Result<T>,
) -> io::Result<T> {
    loop {
        let result = step(Instant::now() + LATE);
        if !has_timed_out(&result) || Instant::now() >= deadline {
            return result;
        }
        if !is_alive(PING) {
            *frozen() = Some(Instant::now());
            // The service may have served this call meanwhile, and stopped only taking new ones.
            return step(Instant::now() + Duration::from_millis(10));
        }
    }
}

/// While the service is frozen, one thread at a time pings it, and the others fail at once.
fn fail_if_still_frozen() -> io::Result<()> {
    let now = Instant::now();
    let is_our_turn = match frozen().as_mut() {
        None => return Ok(()),
        Some(next_ping) if now < *next_ping => false,
        Some(next_ping) => {
            *next_ping = now + QUICK_PING;
            true
        }
    };
    if !is_our_turn || !is_alive(QUICK_PING) {
        return Err(io::Error::new(ErrorKind::TimedOut, "it still does not answer"));
    }
    *frozen() = None;
    Ok(())
}

/// A refusal or a hang-up also shows that the service is not frozen.
fn is_alive(limit: Duration) -> bool {
    !has_timed_out(&ping_within(limit))
}

/// Checks that the service replies within five seconds, if only to refuse a caller with no group.
pub fn ping() -> io::Result<()> {
    ping_within(Duration::from_secs(5))
}

/// The service knows this call by its exact bytes, and never queues it.
fn ping_within(limit: Duration) -> io::Result<()> {
    let deadline = Instant::now() + limit;
    let mut stream = Stream::connect(deadline)?;
    stream.send(b"{\"method\":\"org.varlink.service.GetInfo\"}\0", deadline)?;
    stream.receive(deadline).map(drop)
}

pub fn has_timed_out<T>(result: &io::Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.kind() == ErrorKind::TimedOut)
}
