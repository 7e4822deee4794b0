//! Converting the system's account files. Hashing happens outside the account lock. Under it, a
//! hash is replaced only where it still stands, so a password that was changed meanwhile wins.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use yescrypt_core::accounts::caches::flush_name_caches;
use yescrypt_core::accounts::lock::{AccountLock, LOCK_WAIT};
use yescrypt_core::accounts::shadow;
use yescrypt_core::policy::config::Config;
use yescrypt_core::{Bytes, Fault, FaultKind, Result, fault, files};
use yescrypt_rom::sha256;

use super::converter::{Converter, Goal};
use super::field::{Field, Place};
use super::outcome::{Counts, Decision, Outcome, Work};
use super::rekey::{Rekeying, Target};
use crate::accounts::copies;
use crate::accounts::description::Description;
use crate::plan::Plan;
use crate::system::lines;
use crate::system::names::Names;
use crate::system::wiped::Wiped;
use crate::ui::output::{self, progress_bar};

/// How much work a kill can lose, unless writing the files is so slow that it would dominate.
const BATCH: Duration = Duration::from_secs(10);

/// The SHA-256 of an old hash. Backups repeat a hash, and it is converted only once.
type Digest = [u8; 32];

pub struct AccountFiles {
    pub converter: Converter,
    pub paths: Vec<PathBuf>,
    /// The accounts whose hashes must not be converted, each with the reason.
    pub spared: HashMap<Vec<u8>, Fault>,
    /// What hashing has given since the files were last written.
    results: HashMap<Digest, Outcome>,
}

/// What a conversion will do.
#[derive(Default)]
pub struct Survey {
    /// For each file that will change, words such as "3 in /etc/shadow".
    pub changes: Vec<String>,
    /// The outcomes in the files that logins read.
    pub accounts: Counts,
    /// How many of those accounts get wrapped.
    pub accounts_to_wrap: u64,
    /// Those of the accounts whose old hash is put back.
    pub accounts_put_back: Names,
    /// For each reason, the accounts that have a hash which is left.
    pub left: BTreeMap<String, Names>,
    /// Whether a hash that still matters needs a key that this host cannot read.
    pub lacks_a_key: bool,
    pending: Vec<(Digest, Work)>,
}

impl Survey {
    /// Says which hashes are left, under `heading`, and gives the counts.
    pub fn report(&self, heading: &str, plan: &mut Plan<'_>) {
        for (why, users) in &self.left {
            plan.say(format_args!("{heading} ({why}): {}", output::names(users.sorted())));
        }
        plan.say(format_args!("Accounts: {}.", self.accounts));
        self.accounts.fields().into_iter().for_each(|(name, count)| plan.field(name, count));
    }
}

/// The survey of some lines of one file.
#[derive(Default)]
struct Share {
    counts: Counts,
    pending: Vec<(Digest, Work)>,
    left: Vec<(Fault, Names)>,
    put_back: Names,
}

impl Share {
    fn users_left_for(&mut self, why: Fault) -> &mut Names {
        let known = self.left.iter().position(|(known, _)| *known == why);
        let place = known.unwrap_or(self.left.len());
        if known.is_none() {
            self.left.push((why, Names::default()));
        }
        &mut self.left[place].1
    }
}

impl AccountFiles {
    pub fn new(converter: Converter, paths: Vec<PathBuf>) -> Self {
        Self { converter, paths, spared: HashMap::new(), results: HashMap::new() }
    }

    /// As [`Converter::decide`], with the rules that hold only for this host's accounts.
    fn decide(&self, user: &[u8], old: &[u8]) -> Decision {
        let Converter { policy, goal } = &self.converter;
        if let Some(why) = self.spared.get(user) {
            return Decision::Made(Outcome::Left(why.clone()));
        }
        let value = copies::unescaped(old);
        let field = Field::read(&value, Place::AccountFile);
        let is_portable = field.is_whole() && policy.config.is_portable(user);
        match goal {
            Goal::Protect(_) if is_portable => Decision::Made(Outcome::AlreadyRight),
            Goal::Rekey(_) if is_portable => {
                let off = Rekeying { target: Target::NoKey, from: None, usual: None };
                Decision::Made(off.decide(policy, &field).unwrap_or_else(Outcome::Left))
            }
            Goal::Protect(_) => match self.converter.decide(user, &field) {
                // `status` reports a missing ROM or key. Nobody can guess at such a hash.
                Decision::Made(Outcome::Left(_))
                    if Description::of(&policy.secrets, &value).is_protected() =>
                {
                    Decision::Made(Outcome::AlreadyRight)
                }
                decision => decision,
            },
            _ => self.converter.decide(user, &field),
        }
    }

    /// Reads the files, and changes nothing. The plan's one step, if any hash will change, has
    /// `action` at the start of its name.
    pub fn survey<'a>(mut self, action: &str) -> Result<(Survey, Plan<'a>)> {
        let (mut survey, mut plan) = (self.read_files()?, Plan::new());
        // Only hashing can tell which hashes can be put back.
        if let Goal::Undo(_) = self.converter.goal {
            let (digests, works): (Vec<_>, Vec<_>) = survey.pending.into_iter().unzip();
            let bar = progress_bar(works.len() as u64);
            self.results
                .extend(digests.into_iter().zip(self.converter.perform(&works, None, &bar)?));
            bar.finish_and_clear();
            survey = self.read_files()?;
        }
        if !survey.changes.is_empty() {
            let (changes, pending) =
                (survey.changes.join(", "), std::mem::take(&mut survey.pending));
            plan.step(format!("{action}: {changes}"), move |_| self.convert(pending));
        }
        Ok((survey, plan))
    }

    fn read_files(&self) -> Result<Survey> {
        let (mut survey, mut seen) = (Survey::default(), HashSet::new());
        for path in &self.paths {
            let mut file = Share::default();
            lines::in_parts(path, |part| {
                for share in lines::on_all_cores(part, |text| self.read_share(path, text)) {
                    if copies::is_live(path) {
                        survey.accounts_to_wrap += share.pending.len() as u64;
                        survey.accounts_put_back.append(share.put_back);
                    }
                    let unseen = share.pending.into_iter().filter(|(old, _)| seen.insert(*old));
                    survey.pending.extend(unseen);
                    file.counts += share.counts;
                    for (why, users) in share.left {
                        file.users_left_for(why).append(users);
                    }
                }
            })?;
            self.add_file(&mut survey, path, file);
        }
        Ok(survey)
    }

    fn read_share(&self, path: &Path, text: &[u8]) -> Share {
        let mut share = Share::default();
        // An `x` only says that the hash is in shadow.
        for (user, old) in copies::hashes_in(path, text).filter(|(_, old)| old != b"x") {
            let made;
            let outcome = match self.decide(user, old) {
                Decision::Made(outcome) => {
                    made = outcome;
                    &made
                }
                Decision::Needs(work) => match self.results.get(&sha256(old)) {
                    Some(outcome) => outcome,
                    None => {
                        share.counts.converted += 1;
                        share.pending.push((sha256(old), work));
                        continue;
                    }
                },
            };
            share.counts.add(outcome);
            match (outcome, &self.converter.goal) {
                (Outcome::Left(why), _) => share.users_left_for(why.clone()).push(user),
                (Outcome::Converted(_), Goal::Undo(_)) => share.put_back.push(user),
                _ => (),
            }
        }
        share
    }

    fn add_file(&self, survey: &mut Survey, path: &Path, file: Share) {
        if file.counts.converted > 0 {
            survey.changes.push(format!("{} in {}", file.counts.converted, path.display()));
        }
        let is_live = copies::is_live(path);
        if is_live {
            survey.accounts += file.counts;
        }
        for (why, mut users) in file.left {
            // No login needs a backup or a history, whose key may be gone for good. But a key that
            // is only unreadable blocks each change whose history needs it.
            survey.lacks_a_key |= match why.kind {
                FaultKind::Absent => is_live,
                FaultKind::Damaged | FaultKind::Sealed | FaultKind::System => true,
                _ => false,
            };
            let mut reason = why.to_string();
            if !is_live {
                if let Some(told) = survey.left.get(&reason) {
                    users = users.without(told);
                }
                reason = format!("an old hash in {}: {}", path.display(), why.cause);
            }
            if !users.is_empty() {
                survey.left.entry(reason).or_default().append(users);
            }
        }
    }

    /// Writes what takes no hashing, and what the survey has hashed.
    fn write_decided(&self, lock: &AccountLock) -> Result<()> {
        self.rewrite(lock, |user, old| match self.decide(user, old) {
            Decision::Made(Outcome::Converted(new)) => Some(new),
            Decision::Made(_) => None,
            Decision::Needs(_) => self.result_for(old),
        })
    }

    /// Does all that the survey found. It writes the files after each batch of hashes.
    fn convert(&mut self, pending: Vec<(Digest, Work)>) -> Result<()> {
        self.write_decided(&self.lock()?)?;
        let (digests, works): (Vec<_>, Vec<_>) = pending.into_iter().unzip();
        let bar = &progress_bar(works.len() as u64);
        let (mut done, mut batch) = (0, BATCH);
        while done < works.len() {
            let deadline = Some(Instant::now() + batch);
            let outcomes = self.converter.perform(&works[done..], deadline, bar)?;
            self.results = digests[done..].iter().copied().zip(outcomes).collect();
            let (start, config) = (Instant::now(), &self.converter.policy.config);
            self.rewrite(&self.lock()?, |user, old| {
                let stays = config.is_portable(user) || self.spared.contains_key(user);
                self.result_for(old).filter(|_| !stays)
            })?;
            (done, batch) = (done + self.results.len(), BATCH.max(20 * start.elapsed()));
        }
        bar.finish_and_clear();
        Ok(())
    }

    fn result_for(&self, old: &[u8]) -> Option<Bytes> {
        match self.results.get(&sha256(old))? {
            Outcome::Converted(new) => Some(new.clone()),
            _ => None,
        }
    }

    fn lock(&self) -> Result<AccountLock> {
        let lock = AccountLock::take(LOCK_WAIT)?;
        if Config::read() != self.converter.policy.config {
            return Err(fault!(Busy, "yescrypt.conf changed meanwhile").cure("run this again"));
        }
        Ok(lock)
    }

    /// Puts `new(user, old)` in the place of each hash for which it gives one.
    fn rewrite(
        &self,
        _lock: &AccountLock,
        new: impl Fn(&[u8], &[u8]) -> Option<Bytes> + Sync,
    ) -> Result<()> {
        // One buffer serves all the files, because new memory is slow to get.
        let (mut text, mut is_changed) = (Wiped::default(), false);
        for path in &self.paths {
            let (mut edits, size) = (0, path.metadata().map_or(0, |file| file.len() as usize));
            text.0.clear();
            text.reserve(size + size / 4);
            lines::in_parts(path, |part| {
                let convert = |share: &[u8]| {
                    let hashes = copies::hashes_in(path, share);
                    let edits = hashes.filter_map(|(user, old)| Some((old, new(user, old)?)));
                    let edits: Vec<_> = edits.collect();
                    (edits.len(), shadow::splice(share, &edits))
                };
                for (count, share) in lines::on_all_cores(part, convert) {
                    text.extend(&share);
                    edits += count;
                }
            })?;
            if edits > 0 {
                files::replace(path, &text.0, 0o600)?;
                is_changed = true;
            }
        }
        if is_changed {
            flush_name_caches();
        }
        Ok(())
    }
}
