//! Putting questions to the helper and to `yescryptd`, as the module does.

use std::io;

use serde_json::{Map, Value};
use yescrypt_protocol::client::{self, HELPER_PATIENCE};
use yescrypt_protocol::{Action, LIBEXECDIR, Reply, Request, View};

use super::process;

/// The error is `TimedOut` for a service that is there but silent.
pub fn ask_service(user: &[u8], action: Action<'_>) -> io::Result<Reply> {
    client::ask_service(&Request { view: View::here(), user, action })
}

pub fn ask_helper(user: &[u8], action: Action<'_>) -> io::Result<Reply> {
    let request = Request { view: View::here(), user, action };
    let talk = |socket: &_| client::exchange(socket, &request, HELPER_PATIENCE);
    process::converse(&helper_path(), talk)
}

pub fn helper_path() -> String {
    format!("{LIBEXECDIR}/yescrypt-helper")
}

pub type Counters = Map<String, Value>;

/// The service's counters, or `None` if it serves other account files.
pub fn counters() -> io::Result<Option<Counters>> {
    let text = match ask_service(b"", Action::Statistics)? {
        Reply::Statistics(text) => text,
        // The service runs, but cannot work, and says why.
        Reply::Unavailable(why) if why.contains("stands aside") => {
            return Err(io::Error::other(why));
        }
        _ => return Ok(None),
    };
    let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
    Ok(pairs.map(|(name, value)| Some((name.into(), value.parse::<u64>().ok()?.into()))).collect())
}

/// The service's counters, if it answers.
pub fn statistics() -> Option<Counters> {
    counters().ok()?
}
