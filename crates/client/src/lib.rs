//! Hashes and checks passwords through `yescryptd`, with a ROM and a key that this process never
//! holds. The process must be in a group that has a key: see `yescryptctl key create --group`.
//!
//! ```no_run
//! let mut client = yescrypt_client::Client::new();
//! let stored = client.hash(b"correct horse")?;
//! assert!(client.verify(b"correct horse", Some(&stored))?.matches);
//! # Ok::<(), yescrypt_client::Error>(())
//! ```
#![forbid(unsafe_code)]

mod error;
mod patience;
mod stream;

use std::io::{self, Write};

use base64ct::{Base64, Encoding};
use serde_json::{Value, json};
use zeroize::Zeroizing;

pub use error::Error;
pub use patience::ping;
pub use stream::SOCKET;
use stream::Stream;

/// The service's limit on a message.
const MAX_MESSAGE: usize = 32 << 10;

/// The outcome of a check.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a check that succeeds may still say that the password is wrong"]
pub struct Verdict {
    /// Whether the password is right.
    pub matches: bool,
    /// A better hash of it, to store in the old one's place.
    pub new_hash: Option<String>,
}

/// A blocking client. It connects when it must, so it outlives a restart of the service. Give
/// each thread its own, and do not use one on both sides of a `fork`.
///
/// A call waits up to 30 seconds for a busy service, and three for a frozen one. After that, this
/// process's calls fail within 0.2 seconds until the service answers again.
#[derive(Debug, Default)]
pub struct Client {
    stream: Option<Stream>,
    group: Option<String>,
}

impl Client {
    /// A client that may use the keys of all of this process's groups.
    pub fn new() -> Self {
        Self::default()
    }

    /// A client that uses only this group's keys.
    pub fn for_group(group: &str) -> Self {
        Self { stream: None, group: Some(group.into()) }
    }

    /// Makes a hash to store.
    pub fn hash(&mut self, password: &[u8]) -> Result<String, Error> {
        let answer = self.call("Hash", password, json!({ "group": self.group }))?;
        Ok(answer["hash"].as_str().ok_or_else(nonsense)?.into())
    }

    /// Checks a password. For an unknown user give no hash, which costs what a new hash does.
    pub fn verify(&mut self, password: &[u8], hash: Option<&str>) -> Result<Verdict, Error> {
        self.check(password, hash, true)
    }

    /// As [`Self::verify`], for a caller that could not store a new hash.
    pub fn matches(&mut self, password: &[u8], hash: &str) -> Result<bool, Error> {
        Ok(self.check(password, Some(hash), false)?.matches)
    }

    fn check(&mut self, typed: &[u8], hash: Option<&str>, rehash: bool) -> Result<Verdict, Error> {
        let parameters = json!({ "group": self.group, "hash": hash, "rehash": rehash });
        let answer = self.call("Verify", typed, parameters)?;
        let matches = answer["match"].as_bool().ok_or_else(nonsense)?;
        Ok(Verdict { matches, new_hash: answer["newHash"].as_str().map(String::from) })
    }

    fn call(&mut self, method: &str, password: &[u8], others: Value) -> Result<Value, Error> {
        let message = encode(method, password, &others).ok_or_else(|| {
            Error::Invalid("the password or the hash is too long; ask for another".into())
        })?;
        let mut answer = self.exchange(&message);
        // The service may have restarted or closed an idle connection. Any call is safe to repeat.
        if answer.is_err() && !patience::has_timed_out(&answer) {
            answer = self.exchange(&message);
        }
        let answer: Value = serde_json::from_slice(&answer?).map_err(|_| nonsense())?;
        let parameters = answer.get("parameters").cloned().unwrap_or_default();
        let Some(error) = answer.get("error") else { return Ok(parameters) };
        let cause = parameters["cause"].as_str().unwrap_or_default().into();
        Err(match error.as_str().and_then(|name| name.strip_prefix("yescrypt.Passwords.")) {
            Some("Denied") => Error::Denied,
            Some("Overloaded") => Error::Overloaded,
            Some("Unavailable") => Error::Unavailable(cause),
            Some("Invalid") => Error::Invalid(cause),
            _ => io::Error::other(format!("it answered {error}")).into(),
        })
    }

    /// Keeps the connection only after a whole answer, so that none is taken for a later call's.
    fn exchange(&mut self, message: &[u8]) -> io::Result<Vec<u8>> {
        let (stream, answer) = patience::exchange(self.stream.take(), message)?;
        self.stream = Some(stream);
        Ok(answer)
    }
}

fn nonsense() -> Error {
    io::Error::other("its answer makes no sense").into()
}

/// A call, if it fits. The password goes straight into a buffer that never grows.
fn encode(method: &str, password: &[u8], others: &Value) -> Option<Zeroizing<Vec<u8>>> {
    let mut head = format!(r#"{{"method":"yescrypt.Passwords.{method}","parameters":{others}"#);
    // In the place of the brace that closes the parameters.
    head.replace_range(head.len() - 1.., r#","passwordBase64":""#);
    let (tail, encoded) = ("\"}}\0", Base64::encoded_len(password));
    let length = Some(head.len() + encoded + tail.len()).filter(|length| *length <= MAX_MESSAGE)?;
    let mut message = Zeroizing::new(vec![0; length]);
    let mut rest = &mut message[..];
    rest.write_all(head.as_bytes()).ok()?;
    Base64::encode(password, rest).ok()?;
    rest[encoded..].copy_from_slice(tail.as_bytes());
    Some(message)
}
