//! Applications: which there are, and hashing as they do, with a group's key through `yescryptd`.

use std::collections::BTreeSet;
use std::path::Path;

use yescrypt_client::{Client, Error, SOCKET};
use yescrypt_core::secrets::Secrets;
use yescrypt_core::{Fault, Result, fault};

use crate::store::inventory::Inventory;
use crate::system::boot;

/// The groups that have keys here.
pub fn groups(secrets: &Secrets) -> BTreeSet<String> {
    secrets.key_files.keys().filter_map(|name| secrets.group_of(name)).collect()
}

/// Those groups as a list, if there are any.
pub fn any_groups(secrets: &Secrets) -> Option<String> {
    Some(Vec::from_iter(groups(secrets)).join(", ")).filter(|list| !list.is_empty())
}

/// Whether applications are served here. A host of a fleet may only hold their keys.
pub fn are_served(secrets: &Secrets) -> bool {
    !groups(secrets).is_empty() && (boot::is_enabled(boot::VARLINK) || Path::new(SOCKET).exists())
}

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
