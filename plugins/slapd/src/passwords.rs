//! Checking and making `{CRYPT}` values.
#![forbid(unsafe_code)]

use std::cell::RefCell;

use yescrypt_client::Client;
use yescrypt_plugin::{ask, marked};

use crate::libcrypt;

thread_local!(static CLIENT: RefCell<Client> = RefCell::default());

/// `hash` comes without its scheme. slapd takes only yes or no, so a failure counts as no.
pub fn matches(password: &[u8], hash: &[u8]) -> bool {
    let Some(hash) = marked(hash) else { return libcrypt::matches(password, hash) };
    let call = || CLIENT.with_borrow_mut(|client| client.matches(password, hash));
    ask("check a password", call).unwrap_or(false)
}

/// The value to store.
pub fn hash(password: &[u8]) -> Option<String> {
    let call = || CLIENT.with_borrow_mut(|client| client.hash(password));
    Some(format!("{{CRYPT}}{}", ask("hash a password", call).ok()?))
}
