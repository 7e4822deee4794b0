//! Moving a hash to the site's policy: a second step, which only a right password reaches.

use std::time::Duration;

use yescrypt_protocol::{Escaped, Reply};
use yescrypt_rom::Hasher;
use zeroize::Zeroizing;

use super::check::Check;
use crate::accounts::lock::AccountLock;
use crate::accounts::lookup::Local;
use crate::accounts::shadow::{self, PASSWD, SHADOW};
use crate::policy::config::{Config, Rehash};
use crate::policy::wrapped::Wrapped;
use crate::policy::{HashField, Policy, Scheme, upgrade};
use crate::{Bytes, Result, fault, files, log};

/// The copies that shadow-utils makes.
const BACKUPS: [&str; 2] = ["/etc/shadow-", "/etc/passwd-"];
/// Long enough for other logins to finish their rehashes, and too short to annoy.
const LOCK_WAIT: Duration = Duration::from_secs(1);

/// The scheme that `user`'s hash would move to if `password` matched. It opens no further key.
pub fn wanted(policy: &Policy, user: &[u8], field: &[u8], password: &[u8]) -> Option<Scheme> {
    let mode = policy.config.rehash;
    if mode == Rehash::No {
        return None;
    }
    upgrade::target(policy, mode, field, password, policy.scheme_for(Some(user), None).ok()?)
}

/// Whether moving `field` to `scheme` would change a local account. It reads the account files, so
/// call it only after the password has matched.
pub fn is_worthwhile(policy: &Policy, user: &[u8], field: &[u8], scheme: &Scheme) -> Result<bool> {
    let key = scheme.key.as_ref().map(|name| policy.secrets.key(name)).transpose()?;
    // A key that was copied under a second name is no other key.
    if let HashField::Yescrypt(old) = HashField::of(field)
        && old.setting().key_id() == key.map(|key| key.id())
        && Wrapped::of(old.setting(), key.map(AsRef::as_ref)).is_none()
        && (Scheme { key: scheme.key.clone(), ..policy.scheme_of(old.setting())? }) == *scheme
    {
        return Ok(false);
    }
    Ok(Local::find(user, |_| true).is_ok_and(|local| local.has_field(field)))
}

/// Replaces `verified`, the very hash that `password` has just matched, and logs the outcome.
pub fn perform(policy: &Policy, user: &[u8], verified: &[u8], password: &[u8], scheme: &Scheme) {
    let name = Escaped(user);
    match replace(policy, user, verified, password, scheme) {
        Ok(true) => log::notice(format_args!("rehashed the password of {name}")),
        Ok(false) => (),
        Err(why) => log::notice(format_args!("did not rehash the password of {name}: {why}")),
    }
}

fn replace(
    policy: &Policy,
    user: &[u8],
    verified: &[u8],
    password: &[u8],
    scheme: &Scheme,
) -> Result<bool> {
    if !is_worthwhile(policy, user, verified, scheme)? {
        return Ok(false);
    }
    let prepared = policy.prepare_new(scheme)?;
    let hash = Zeroizing::new(prepared.hash(&mut Hasher::new(), password)?.to_string());
    let in_backups = backups_of(policy, user, verified, password);

    let lock = AccountLock::take(LOCK_WAIT)?;
    let changed = || fault!(Busy, "the account or the policy changed meanwhile");
    let local = Local::find(user, |_| true).map_err(|_| changed())?;
    if !local.has_field(verified) || Config::read() != policy.config {
        return Err(changed());
    }
    let (path, text) =
        if local.shadowed { (SHADOW, &local.shadow) } else { (PASSWD, &local.passwd) };
    let old = &text[local.field_at..][..verified.len()];
    lock.replace(path, &shadow::splice(text, &[(old, hash.as_bytes())]))?;
    // The new hash is in force by now, whatever becomes of the backups.
    for path in BACKUPS {
        if let Err(why) = replace_in_backup(&lock, path, user, &in_backups, hash.as_bytes()) {
            let (name, cure) = (Escaped(user), "`yescryptctl protect` converts backups");
            log::error(format_args!("{path} may keep the old hash of {name}: {why}; {cure}"));
        }
    }
    Ok(true)
}

fn replace_in_backup(
    lock: &AccountLock,
    path: &str,
    user: &[u8],
    old_hashes: &[Bytes],
    new_hash: &[u8],
) -> Result<()> {
    let text = files::read(path.as_ref())?.unwrap_or_default();
    let same = hashes_in(&text, user).filter(|old| old_hashes.iter().any(|it| **it == **old));
    let edits: Vec<_> = same.map(|old| (old, new_hash)).collect();
    if edits.is_empty() {
        return Ok(());
    }
    lock.replace(path, &shadow::splice(&text, &edits))
}

fn hashes_in<'a>(text: &'a [u8], user: &[u8]) -> impl Iterator<Item = &'a [u8]> {
    shadow::records(text, Some(user)).filter_map(|fields| Some(shadow::unlocked(fields.get(1)?)))
}

/// The hashes of this very password that the backups may hold. They would undo the rehash's gain.
fn backups_of(policy: &Policy, user: &[u8], verified: &[u8], password: &[u8]) -> Vec<Bytes> {
    let mut found = vec![Bytes::from(verified.to_vec())];
    for text in BACKUPS.iter().filter_map(|path| files::read(path.as_ref()).ok()?) {
        for old in hashes_in(&text, user).filter(|old| *old != verified && old.len() >= 13) {
            let reply =
                Check::against(policy, old, password).and_then(|it| it.run_in_child(password));
            if let Ok(Reply::Match { .. }) = reply {
                found.push(old.to_vec().into());
            }
        }
    }
    found
}
