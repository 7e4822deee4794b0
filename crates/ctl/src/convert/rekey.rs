//! Moving the hashes in a file from one key to another, with no passwords.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use yescrypt_core::accounts::shadow;
use yescrypt_core::policy::config::Config;
use yescrypt_core::secrets::{Lookup, Secrets};
use yescrypt_core::{Bytes, Fault, FaultKind, Result, fault};
use yescrypt_rom::{Hash, Key};

use crate::accounts::copies;
use crate::accounts::description::Description;
use crate::store::inventory::Inventory;
use crate::system::lines;
use crate::system::names::Names;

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
}

/// What a conversion could not do.
#[derive(Default)]
pub struct Left {
    /// For each reason, the accounts that it leaves as they were.
    pub users: BTreeMap<String, Names>,
    pub lacks_a_key: bool,
}

/// Some lines, converted.
#[derive(Default)]
struct Share {
    text: Bytes,
    changed: usize,
    failed: Vec<(Fault, Names)>,
    portable: Names,
}

impl Conversion<'_> {
    /// Puts the new text of a file in `text`, and gives how many hashes changed.
    pub fn file(&self, path: &Path, text: &mut Bytes, left: &mut Left) -> Result<usize> {
        // A mark makes a line at most a quarter longer. To grow would leave a copy unwiped.
        let length = path.metadata().map_or(0, |metadata| metadata.len() as usize);
        if text.capacity() < length + length / 4 {
            // The old one goes first, and the next file may be a little longer.
            *text = Bytes::default();
            text.reserve_exact(length + length / 4 + 4096);
        }
        text.clear();
        let mut changed = 0;
        let mut failed: Vec<(Fault, Names)> = Vec::new();
        lines::in_parts(path, |part| {
            for share in lines::on_all_cores(part, |share| self.share(share)) {
                text.extend_from_slice(&share.text);
                changed += share.changed;
                for (fault, users) in share.failed {
                    users_of(&mut failed, fault).append(users);
                }
                left.add("in portable_users".into(), share.portable);
            }
        })?;
        failed.into_iter().for_each(|(fault, users)| self.note(path, &fault, users, left));
        Ok(changed)
    }

    fn note(&self, path: &Path, fault: &Fault, users: Names, left: &mut Left) {
        let lacks_a_key = fault.kind != FaultKind::Invalid;
        if copies::is_live(path) {
            left.lacks_a_key |= lacks_a_key;
            return left.add(fault.to_string(), users);
        }
        // No login needs a backup or a history, whose key may be gone for good. But a key that is
        // only unreadable blocks each change whose history needs it.
        left.lacks_a_key |= lacks_a_key && !self.secrets.key_faults().is_empty();
        let untold = match left.users.get(&fault.to_string()) {
            Some(told) => users.without(told),
            None => users,
        };
        left.add(format!("an old hash in {}: {}", path.display(), fault.cause), untold);
    }

    fn share(&self, text: &[u8]) -> Share {
        let (mut share, mut edits) = (Share::default(), Vec::new());
        for (user, old) in copies::hashes(text) {
            match self.hash(user, old, &mut share.portable) {
                Ok(new) => edits.extend(new.map(|new| (old, new))),
                Err(fault) => users_of(&mut share.failed, fault).push(user),
            }
        }
        Share { text: shadow::splice(text, &edits), changed: edits.len(), ..share }
    }

    fn hash(&self, user: &[u8], old: &[u8], portable: &mut Names) -> Result<Option<Bytes>> {
        if old == b"x" {
            return Ok(None);
        }
        let Some(hash) = str::from_utf8(old).ok().and_then(|old| old.parse::<Hash>().ok()) else {
            return match self.key.is_some() && Description::of(self.secrets, old).has_hash() {
                true => Err(fault!(Invalid, "not a $y$ hash")
                    .cure("`protect` wraps it now, or `rehash = yes` moves it at the next login")),
                false => Ok(None),
            };
        };
        let key = self.key.filter(|_| !self.config.is_portable(user));
        if key.is_none() && self.key.is_some() {
            portable.push(user);
        }
        if hash.setting().key_id() == key.map(Key::id) {
            return Ok(None);
        }
        let mut new = Bytes::from(Vec::with_capacity(old.len() + 12));
        let _ = write!(new, "{}", hash.rekey(marked_key(&hash, self.secrets)?, key)?);
        Ok(Some(new))
    }
}

impl Left {
    fn add(&mut self, why: String, users: Names) {
        if !users.is_empty() {
            self.users.entry(why).or_default().append(users);
        }
    }
}

fn users_of(failed: &mut Vec<(Fault, Names)>, fault: Fault) -> &mut Names {
    let place = failed.iter().position(|(known, _)| *known == fault).unwrap_or(failed.len());
    if place == failed.len() {
        failed.push((fault, Names::default()));
    }
    &mut failed[place].1
}
