//! Protecting the hashes in files. Hashing happens outside the account lock; under it, a hash is
//! replaced only where it still stands, so a password that was changed meanwhile wins.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use yescrypt_core::accounts::caches::flush_name_caches;
use yescrypt_core::accounts::shadow;
use yescrypt_core::policy::config::Config;
use yescrypt_core::{Bytes, Result, fault, files};

use super::protector::{Plan, Protector, without_key};
use crate::accounts::copies;
use crate::accounts::description::Description;
use crate::store::writer::SecretsWriter;
use crate::ui::output::progress_bar;

/// How much work a kill can lose, unless writing the files is so slow that it would dominate.
const BATCH: Duration = Duration::from_secs(10);

/// What there is to do.
#[derive(Default)]
pub struct Survey {
    /// For each file, how many hashes will change.
    pub changes: Vec<(PathBuf, usize)>,
    /// For each reason, the accounts whose hashes stay guessable.
    pub left: BTreeMap<String, BTreeSet<Vec<u8>>>,
    /// Each only once, though backups repeat it.
    pub to_wrap: Vec<Bytes>,
}

pub fn survey(protector: &Protector<'_>, paths: &[PathBuf]) -> Result<Survey> {
    let (mut survey, mut seen, policy) = (Survey::default(), HashSet::new(), protector.policy);
    for path in paths {
        let text = files::read(path)?.unwrap_or_default();
        let mut count = 0;
        for (user, old) in
            copies::hashes(&text).filter(|(user, _)| !policy.config.is_portable(user))
        {
            match protector.plan(old) {
                Ok(Plan::Keep) => continue,
                Ok(Plan::Rekey(_)) => (),
                Ok(Plan::Wrap(bare)) if seen.insert(yescrypt_rom::sha256(&bare)) => {
                    survey.to_wrap.push(bare)
                }
                Ok(Plan::Wrap(_)) => (),
                Err(_) if Description::of(&policy.secrets, old).is_protected() => continue,
                Err(why) => {
                    survey.left.entry(why.to_string()).or_default().insert(user.to_vec());
                    continue;
                }
            }
            count += 1;
        }
        if count > 0 {
            survey.changes.push((path.clone(), count));
        }
    }
    Ok(survey)
}

/// Under the account lock, puts `new(user, old)` in the place of each hash for which it gives one.
pub fn swap(
    writer: &SecretsWriter,
    config: &Config,
    paths: &[PathBuf],
    new: impl Fn(&[u8], &[u8]) -> Option<Vec<u8>>,
) -> Result<usize> {
    let (lock, mut count) = (writer.lock_accounts()?, 0);
    if Config::read() != *config {
        return Err(fault!(Busy, "yescrypt.conf changed meanwhile").cure("run this again"));
    }
    for path in paths {
        let text = files::read(path)?.unwrap_or_default();
        let edits: Vec<_> =
            copies::hashes(&text).filter_map(|(user, old)| Some((old, new(user, old)?))).collect();
        if !edits.is_empty() {
            files::replace(path, &shadow::splice(&text, &edits), 0o600)?;
        }
        count += edits.len();
    }
    drop(lock);
    flush_name_caches();
    Ok(count)
}

pub fn protect(
    writer: &SecretsWriter,
    protector: &Protector<'_>,
    paths: &[PathBuf],
    mut to_wrap: &[Bytes],
) -> Result<()> {
    let policy = protector.policy;
    // The key goes on first, because that takes no time.
    swap(writer, &policy.config, paths, |user, old| match protector.plan(old) {
        Ok(Plan::Rekey(new)) if !policy.config.is_portable(user) => Some(new.into_bytes()),
        _ => None,
    })?;
    let (bar, mut batch) = (progress_bar(to_wrap.len() as u64), BATCH);
    while !to_wrap.is_empty() {
        let wrapped = protector.wrap(to_wrap, Some(Instant::now() + batch), &bar)?;
        let (done, rest) = to_wrap.split_at(wrapped.len());
        let (start, new): (_, HashMap<_, _>) =
            (Instant::now(), done.iter().map(|old| &old[..]).zip(wrapped).collect());
        swap(writer, &policy.config, paths, |user, old| {
            let new = new.get(&without_key(policy, old).ok()?[..])?;
            (!policy.config.is_portable(user)).then(|| new.clone().into_bytes())
        })?;
        (to_wrap, batch) = (rest, BATCH.max(20 * start.elapsed()));
    }
    bar.finish_and_clear();
    Ok(())
}
