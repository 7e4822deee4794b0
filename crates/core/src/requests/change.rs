//! Changing a password. All hashing happens before the lock is taken; under it, everything that
//! the hashing relied on is checked again.

use yescrypt_protocol::{Ageing, Change, Escaped, Reply};
use yescrypt_rom::Hasher;
use zeroize::Zeroizing;

use super::check::Check;
use crate::accounts::lock::{AccountLock, LOCK_WAIT};
use crate::accounts::lookup::{Entry, Local};
use crate::accounts::shadow::{self, PASSWD, SHADOW};
use crate::accounts::{ageing, history};
use crate::policy::config::{Config, Rehash};
use crate::policy::{HashField, Policy, Scheme, upgrade};
use crate::{Bytes, FaultKind, Result, fault, files, log};

/// How often to start again when another program changes the same account meanwhile.
const ATTEMPTS: usize = 5;

/// Makes a change that root has asked for. `working` is called before each hash.
pub fn perform(user: &[u8], change: Change<'_>, working: &dyn Fn()) -> Reply {
    for _ in 0..ATTEMPTS {
        match (Attempt { policy: Policy::read(), user, change, working }).run() {
            Ok(Outcome::Written) => return Reply::Changed,
            Ok(Outcome::Overtaken) => (),
            Err(reply) => return reply,
        }
    }
    fault!(Busy, "another program keeps changing the account").cure("try again").into()
}

enum Outcome {
    Written,
    Overtaken,
}

struct Attempt<'a> {
    policy: Policy,
    user: &'a [u8],
    change: Change<'a>,
    working: &'a dyn Fn(),
}

impl Attempt<'_> {
    fn run(&self) -> Result<Outcome, Reply> {
        let user = self.user;
        let before = Local::find(user, |_| true)?;
        let mut to_remember = None;
        if let Some(old) = self.change.old {
            let entry = before.entry(user)?;
            self.check_owner(entry, old)?;
            if let Some(keep) = self.change.remember {
                self.check_history()?;
                to_remember = self.history_hash(entry, old)?.map(|hash| (hash, keep));
            }
        }
        let hash = self.hash(&self.scheme()?, self.change.new)?;

        (self.working)();
        let lock = match AccountLock::take(LOCK_WAIT) {
            Err(fault) if fault.kind == FaultKind::Busy => return Err(Reply::LockBusy),
            taken => taken?,
        };
        let now = Local::find(user, |_| true)?;
        let same_entry = self.change.old.is_none() || now.entry == before.entry;
        if !same_entry || Config::read() != self.policy.config {
            return Ok(Outcome::Overtaken);
        }
        // History first: if the rest fails, it merely lists the password that is still in use.
        if let Some((old, keep)) = to_remember {
            let text = history::with_hash(&read_history()?, user, now.uid, &old, keep.into());
            lock.replace(history::PATH, &text)?;
        }
        let in_shadow = now.shadowed || self.change.to_shadow;
        if in_shadow {
            let text = shadow::with_new_password(&now.shadow, user, &hash, ageing::today());
            lock.replace(SHADOW, &text)?;
        }
        if !now.shadowed {
            let field: &[u8] = if in_shadow { b"x" } else { &hash };
            lock.replace(PASSWD, &shadow::with_passwd_field(&now.passwd, user, field))?;
        }
        Ok(Outcome::Written)
    }

    fn scheme(&self) -> Result<Scheme> {
        self.policy.scheme_for(Some(self.user), self.change.cost)
    }

    fn hash(&self, scheme: &Scheme, password: &[u8]) -> Result<Bytes> {
        (self.working)();
        let hash = self.policy.prepare_new(scheme)?.hash(&mut Hasher::new(), password)?;
        Ok(Zeroizing::new(hash.to_string().into_bytes()))
    }

    fn matches(&self, field: &[u8], password: &[u8]) -> Result<bool, Reply> {
        (self.working)();
        match Check::against(&self.policy, field, password)?.run_in_child(password)? {
            Reply::Match { .. } => Ok(true),
            Reply::Mismatch => Ok(false),
            other => Err(other),
        }
    }

    fn check_owner(&self, entry: &Entry, old: &[u8]) -> Result<(), Reply> {
        if !entry.field.is_empty() && !self.matches(&entry.field, old)? {
            return Err(Reply::Mismatch);
        }
        let state = entry.state();
        let closed = matches!(state.ageing, Ageing::Inactive | Ageing::AccountExpired);
        if closed || state.too_young { Err(Reply::State(state)) } else { Ok(()) }
    }

    fn check_history(&self) -> Result<(), Reply> {
        for (_, hash) in history::hashes(&read_history()?, Some(self.user)) {
            if self.is_orphan(hash) {
                log::notice(format_args!(
                    "an old password of {} needs a ROM or key that was removed; skipped",
                    Escaped(self.user)
                ));
            } else if self.matches(hash, self.change.new)? {
                return Err(Reply::Reused);
            }
        }
        Ok(())
    }

    /// The old password's own hash, or a new one if the policy is stronger.
    fn history_hash(&self, entry: &Entry, old: &[u8]) -> Result<Option<Bytes>> {
        let field = &entry.field;
        let stronger = upgrade::target(&self.policy, Rehash::Yes, field, old, self.scheme()?);
        if let Some(stronger) = stronger {
            return self.hash(&stronger, old).map(Some);
        }
        // A comma, which Sun's MD5 has, would split the entry in two.
        if field.is_empty() || field.contains(&b',') {
            return Ok(None);
        }
        Ok(Some(field.clone()))
    }

    /// Whether a hash needs what the site has given up. It must not block changes for ever.
    fn is_orphan(&self, field: &[u8]) -> bool {
        let HashField::Yescrypt(hash) = HashField::of(field) else { return false };
        self.policy.scheme_of(hash.setting()).is_err_and(|fault| fault.kind == FaultKind::Absent)
    }
}

fn read_history() -> Result<Bytes, Reply> {
    let missing =
        || format!("{0} is missing; create it with `install -m 600 /dev/null {0}`", history::PATH);
    files::read(history::PATH.as_ref())?.ok_or_else(|| Reply::NoHistory(missing()))
}
