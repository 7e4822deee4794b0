//! Asking `yescryptd`.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde_json::{Map, Value};
use yescrypt_protocol::{Action, Reply, Request, SOCKET, View, receive_reply};

/// The service's counters, if it answers.
pub fn statistics() -> Option<Map<String, Value>> {
    let mut socket = UnixStream::connect(SOCKET).ok()?;
    let request = Request { view: View::here(), user: b"", action: Action::Statistics };
    socket.write_all(&request.encode().0).ok()?;
    let Reply::Statistics(text) = receive_reply(&socket, Duration::from_secs(10)).ok()? else {
        return None;
    };
    let mut counters = Map::new();
    for pair in text.split(' ') {
        let (name, value) = pair.split_once('=')?;
        counters.insert(name.into(), value.parse::<u64>().ok()?.into());
    }
    Some(counters)
}
