//! Hashing as an application does: with a group's key, through `yescryptd`.

use std::path::Path;

use yescrypt_client::{Client, Error, SOCKET};
use yescrypt_host::{Fault, Result, fault};

/// Whether this user can reach a key only through the service, and that is switched on.
pub fn is_the_way() -> bool {
    !nix::unistd::geteuid().is_root() && Path::new(SOCKET).exists()
}

fn failed(error: Error) -> Fault {
    fault!(Refused, "{error}")
}

/// `None` if no group was asked for, and the user is in none that has a key.
pub fn hash(password: &[u8], group: Option<&str>) -> Result<Option<String>> {
    match group.map_or_else(Client::new, Client::for_group).hash(password) {
        Err(Error::Denied) if group.is_none() => Ok(None),
        other => other.map(Some).map_err(failed),
    }
}

pub fn matches(password: &[u8], hash: &str) -> Result<bool> {
    Client::new().matches(password, hash).map_err(failed)
}
