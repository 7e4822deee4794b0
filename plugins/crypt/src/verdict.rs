//! What `crypt()` gives for a marked hash.
#![forbid(unsafe_code)]

use yescrypt_client::Client;
use yescrypt_plugin::{ask, marked};

/// The room for a result, with its NUL, at the start of libxcrypt's `struct crypt_data`.
pub const OUTPUT: usize = 384;

/// The hash in `stored`, if it is ours. nginx hands on a scheme that it does not know.
pub fn ours(stored: &[u8]) -> Option<&str> {
    marked(stored.strip_prefix(b"{CRYPT}").unwrap_or(stored)).filter(|_| stored.len() < OUTPUT)
}

/// The result with its NUL, or `None` if there is no verdict.
pub fn result(password: &[u8], stored: &[u8], hash: &str) -> Option<Vec<u8>> {
    // A new connection each time, since the program may fork, close descriptors or change its ids.
    let matches = ask("check a password", || Client::new().matches(password, hash))?;
    let mut result = [stored, b"\0"].concat();
    if !matches {
        // The service has read a whole hash, which ends in 43 characters of digest.
        let digest = stored.len() - 43..stored.len();
        result[digest].fill(b'*');
    }
    Some(result)
}
