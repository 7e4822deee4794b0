//! Unwrapping, with an old copy of the hashes.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use yescrypt_core::policy::wrapped::Wrapped;
use yescrypt_core::policy::{HashField, Policy};
use yescrypt_core::{Result, files};
use yescrypt_rom::Hasher;

use super::protector::{setting_of, without_key};
use super::rekey::marked_key;
use crate::accounts::copies;
use crate::system::parallel;

/// Whether `hash` is wrapped, and keeps the setting of `old`.
fn may_wrap(policy: &Policy, hash: &[u8], old: &[u8]) -> bool {
    let HashField::Yescrypt(hash) = HashField::of(hash) else { return false };
    let Ok(key) = marked_key(&hash, &policy.secrets) else { return false };
    let (Some(wrapped), Ok(old)) = (Wrapped::of(hash.setting(), key), without_key(policy, old))
    else {
        return false;
    };
    *wrapped.setting == setting_of(&old)
}

fn wraps(policy: &Policy, hasher: &mut Hasher, hash: &[u8], old: &[u8]) -> Result<bool> {
    let HashField::Yescrypt(hash) = HashField::of(hash) else { return Ok(false) };
    let prepared = policy.prepare(hash.setting().clone(), &policy.scheme_of(hash.setting())?)?;
    let password = Wrapped::around(&without_key(policy, old)?);
    if hasher.hash_many(&[prepared.job(&password)]).remove(0)?.matches(&hash) {
        return Ok(true);
    }
    prepared.rom.as_ref().map_or(Ok(()), |rom| rom.check_reads()).map(|()| false)
}

/// For each hash in `paths` that wraps one which its account has in `old_text`, that old one.
pub fn originals<'a>(
    policy: &Policy,
    paths: &[PathBuf],
    old_text: &'a [u8],
) -> Result<HashMap<Vec<u8>, &'a [u8]>> {
    let mut by_user: HashMap<&[u8], Vec<&[u8]>> = HashMap::new();
    copies::hashes(old_text).for_each(|(user, old)| by_user.entry(user).or_default().push(old));
    let mut pairs = BTreeSet::new();
    for path in paths {
        for (user, hash) in copies::hashes(&files::read(path)?.unwrap_or_default()) {
            let olds = by_user.get(user).into_iter().flatten();
            pairs.extend(
                olds.filter(|old| may_wrap(policy, hash, old)).map(|old| (hash.to_vec(), *old)),
            );
        }
    }
    let pairs = Vec::from_iter(pairs);
    let verdicts = parallel::until(None, &pairs, 1, |hasher, one| {
        vec![wraps(policy, hasher, &one[0].0, one[0].1)]
    });
    let mut originals = HashMap::new();
    for ((hash, old), verdict) in pairs.into_iter().zip(verdicts) {
        if verdict? {
            originals.insert(hash, old);
        }
    }
    Ok(originals)
}
