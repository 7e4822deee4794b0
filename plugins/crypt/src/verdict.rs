//! Which calls go to the service, and what it says to them.
#![forbid(unsafe_code)]

use yescrypt_client::{Client, Error};
use yescrypt_plugin::{ask, marked};

/// The room for a result, with its NUL, at the start of libxcrypt's `struct crypt_data`.
const OUTPUT: usize = 384;
/// libxcrypt's limit on a password, with its NUL.
const PASSPHRASE: usize = 512;

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Match,
    /// The password is wrong, or the hash is malformed.
    Refused,
    /// The password was not checked, and may be right.
    Unavailable,
}

/// Checks a password against a marked hash. Gives `None` if libcrypt should serve the call.
pub fn of(password: &[u8], stored: &[u8]) -> Option<Verdict> {
    // libcrypt refuses these, in just the way that it does for every other user.
    if password.len() >= PASSPHRASE || stored.len() >= OUTPUT {
        return None;
    }
    // nginx and Apache pass on the name of a scheme that they do not know.
    let hash = marked(stored.strip_prefix(b"{CRYPT}").unwrap_or(stored))?;
    // A new connection each time, since the program may fork, close descriptors or change its ids.
    Some(match ask("check a password", || Client::new().matches(password, hash)) {
        Ok(true) => Verdict::Match,
        Ok(false) | Err(Error::Invalid(_)) => Verdict::Refused,
        Err(_) => Verdict::Unavailable,
    })
}
