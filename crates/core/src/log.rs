//! Logging to authpriv. A program that never calls [`open`] logs to standard error.

use std::fmt::Display;
use std::io::Write;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use syslog::{Facility, LogFormat, Logger, LoggerBackend, Severity};

/// A stuck log daemon may delay a login by this much for each line, and no more.
const PATIENCE: Duration = Duration::from_millis(200);

/// The log daemon adds the time. Finding the local time here would need files, after the sandbox.
#[derive(Clone)]
struct Tag(String);

impl LogFormat<&str> for Tag {
    fn format<W: Write>(&self, out: &mut W, severity: Severity, text: &str) -> syslog::Result<()> {
        let priority = Facility::LOG_AUTHPRIV as u8 | severity as u8;
        write!(out, "<{priority}>{}: {text}", self.0).map_err(syslog::Error::Write)
    }
}

struct Log {
    tag: Tag,
    connection: Option<Logger<LoggerBackend, Tag>>,
}

static LOG: Mutex<Option<Log>> = Mutex::new(None);
/// Says whether a line may be written now. `yescryptd` sets it, to limit what a caller can cause.
pub static GATE: OnceLock<fn() -> bool> = OnceLock::new();

fn connect(tag: &Tag) -> Option<Logger<LoggerBackend, Tag>> {
    let logger = syslog::unix(tag.clone()).ok()?;
    match &logger.backend {
        LoggerBackend::Unix(socket) => socket.set_write_timeout(Some(PATIENCE)).ok()?,
        LoggerBackend::UnixStream(stream) => {
            stream.get_ref().set_write_timeout(Some(PATIENCE)).ok()?
        }
        _ => return None,
    }
    Some(logger)
}

/// Connects to the log daemon, under the program's name.
pub fn open(program: &str) {
    let tag = Tag(format!("{program}[{}]", std::process::id()));
    if let Ok(mut log) = LOG.lock() {
        *log = Some(Log { connection: connect(&tag), tag });
    }
}

fn write(severity: Severity, message: impl Display) {
    if GATE.get().is_some_and(|allows| !allows()) {
        return;
    }
    let text = message.to_string().replace(char::is_control, "?");
    let Ok(mut log) = LOG.lock() else { return };
    let Some(Log { tag, connection }) = &mut *log else {
        let _ = writeln!(std::io::stderr(), "{text}");
        return;
    };
    let send = |connection: &mut Option<Logger<LoggerBackend, Tag>>| {
        connection.as_mut().is_some_and(|to| tag.format(&mut to.backend, severity, &text).is_ok())
    };
    // The log daemon may have restarted.
    if !send(connection) {
        *connection = connect(tag);
        send(connection);
    }
}

/// Something is broken.
pub fn error(message: impl Display) {
    write(Severity::LOG_ERR, message);
}

/// Something that an administrator would want to know.
pub fn notice(message: impl Display) {
    write(Severity::LOG_NOTICE, message);
}
