//! Moving the hashes in a file from one key to another, with no passwords.

use std::collections::{BTreeMap, BTreeSet};

use yescrypt_host::accounts::shadow;
use yescrypt_host::policy::config::Config;
use yescrypt_host::secrets::{Lookup, Secrets};
use yescrypt_host::{Bytes, Fault, Result, fault};
use yescrypt_rom::{Hash, Key};

use super::copies;
use super::description::Description;
use super::secrets::inventory::Inventory;

/// The site's key that a hash is marked with.
pub fn marked_key<'a>(hash: &Hash, secrets: &'a Secrets) -> Result<Option<&'a Key>> {
    let Some(id) = hash.setting().key_id() else { return Ok(None) };
    match secrets.find_key(id) {
        Lookup::Present((_, key)) => Ok(Some(key)),
        Lookup::Damaged(why) | Lookup::Sealed(_, why) => {
            Err(Fault { cause: format!("needs key {id}, and {}", why.cause), ..why })
        }
        Lookup::Absent => Err(fault!(Absent, "needs key {id}, which this host lacks")),
    }
}

pub struct Conversion<'a> {
    pub config: &'a Config,
    pub secrets: &'a Secrets,
    pub key: Option<&'a Key>,
    /// For each reason, the accounts that it leaves as they were.
    pub left: BTreeMap<String, BTreeSet<Vec<u8>>>,
    pub lacks_a_key: bool,
}

impl Conversion<'_> {
    /// The new text of a file, and how many hashes changed.
    pub fn file(&mut self, path: &str, text: &[u8]) -> (Bytes, usize) {
        let mut edits = Vec::new();
        // No login needs a backup or a history, whose key may be gone for good.
        let for_logins = copies::is_live(path.as_ref());
        for (user, old) in copies::hashes(text) {
            match self.hash(user, old, for_logins) {
                Ok(new) => edits.extend(new.map(|new| (old, new))),
                Err(fault) => {
                    let why = fault.to_string();
                    let told = self.left.get(&why).is_some_and(|users| users.contains(user));
                    let why = if for_logins || told {
                        why
                    } else {
                        format!("an old hash in {path}: {}", fault.cause)
                    };
                    self.left.entry(why).or_default().insert(user.to_vec());
                }
            }
        }

        (shadow::splice(text, &edits), edits.len())
    }

    fn hash(&mut self, user: &[u8], old: &[u8], for_logins: bool) -> Result<Option<String>> {
        let Some(hash) = str::from_utf8(old).ok().and_then(|old| old.parse::<Hash>().ok()) else {
            return match self.key.is_some() && Description::of(self.secrets, old).has_hash() {
                true => Err(fault!(Invalid, "not a $y$ hash")
                    .cure("`protect` wraps it now, or `rehash = yes` moves it at the next login")),
                false => Ok(None),
            };
        };
        let key = self.key.filter(|_| !self.config.is_portable(user));
        if key.is_none() && self.key.is_some() {
            self.left.entry("in portable_users".into()).or_default().insert(user.to_vec());
        }
        if hash.setting().key_id() == key.map(Key::id) {
            return Ok(None);
        }
        // A key that is unreadable, not gone, blocks each change whose history needs it.
        let matters = for_logins || !self.secrets.key_faults().is_empty();
        let old = marked_key(&hash, self.secrets).inspect_err(|_| self.lacks_a_key |= matters)?;
        Ok(Some(hash.rekey(old, key)?.to_string()))
    }
}
