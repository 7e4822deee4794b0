//! What each hash becomes, and computing the wrapped ones.

use std::sync::Arc;
use std::time::Instant;

use indicatif::ProgressBar;
use yescrypt_core::policy::wrapped::{MARK, Wrapped};
use yescrypt_core::policy::{HashField, Policy, Prepared, Scheme, digests};
use yescrypt_core::secrets::pages::damage_fault;
use yescrypt_core::secrets::{Lookup, Name};
use yescrypt_core::{Bytes, Result, fault, sys};
use yescrypt_rom::{Hash, Hasher, Job, Key, Setting};
use yescryptd::limits;

use super::rekey::marked_key;
use crate::accounts::description::Description;
use crate::rom::sums::Sums;
use crate::system::parallel;

/// The salt that is left beside a key's mark, and what a ROM's mark takes of it.
const SALT_ROOM: usize = 55;
const ROM_MARK: usize = 9;
/// Hashes for each call: two pairs share one wipe.
const GROUP: usize = 4;

pub enum Plan {
    /// It is no hash, or is protected already.
    Keep,
    /// This is the same hash under the key.
    Rekey(String),
    /// This, which is the hash with no key, must be wrapped.
    Wrap(Bytes),
}

pub struct Protector<'a> {
    pub policy: &'a Policy,
    scheme: Scheme,
    key: Option<Arc<Key>>,
    wrap_all: bool,
}

/// All of an old hash but its digest, in the form that makes `crypt()` give that hash again.
pub fn setting_of(old: &[u8]) -> Vec<u8> {
    if let Some((_, setting)) = digests::parse(old) {
        return setting;
    }
    match old {
        [b'$', b'2', ..] => old.iter().take(29).copied().collect(),
        [b'$', ..] => old[..old.iter().rposition(|&byte| byte == b'$').unwrap_or(0)].to_vec(),
        [b'_', ..] => old.iter().take(9).copied().collect(),
        // libcrypt tells bigcrypt from DES by the setting's length alone.
        _ if old.len() > 13 => [&old[..2], b"............"].concat(),
        _ => old.iter().take(2).copied().collect(),
    }
}

/// A hash as `crypt()` would give it: with any key taken off.
pub fn without_key(policy: &Policy, old: &[u8]) -> Result<Bytes> {
    let HashField::Yescrypt(hash) = HashField::of(old) else { return Ok(old.to_vec().into()) };
    Ok(hash.rekey(marked_key(&hash, &policy.secrets)?, None)?.to_string().into_bytes().into())
}

impl<'a> Protector<'a> {
    pub fn new(policy: &'a Policy, scheme: Scheme, wrap_all: bool) -> Result<Self> {
        if scheme.rom.is_none() && scheme.key.is_none() {
            let fault = fault!(Invalid, "the policy has no ROM and no key to protect hashes with");
            return Err(fault.cure("run `yescryptctl setup`"));
        }
        let key = policy.prepare_new(&scheme)?.key;
        Ok(Self { policy, scheme, key, wrap_all })
    }

    /// What to do with a hash that has no lock. The error says why it must stay as it is.
    pub fn plan(&self, old: &[u8]) -> Result<Plan> {
        if let HashField::Yescrypt(hash) = HashField::of(old) {
            return self.plan_ours(&hash, old);
        }
        match Description::of(&self.policy.secrets, old).holds.name() {
            "empty" | "none" => Ok(Plan::Keep),
            "damaged" => Err(fault!(Damaged, "it is damaged, or of a method that libcrypt lacks")
                .cure("set a new password")),
            _ => self.plan_wrapping(old.to_vec().into()),
        }
    }

    /// As [`Self::plan`], if `old` is `{SSHA}` or a relative. In shadow, that would be no hash.
    pub fn plan_digest(&self, old: &[u8]) -> Option<Result<Plan>> {
        Some(self.plan_wrapping(digests::parse(old)?.0))
    }

    fn plan_ours(&self, hash: &Hash, old: &[u8]) -> Result<Plan> {
        let old_key = marked_key(hash, &self.policy.secrets)?;
        self.check_same_owner(old_key)?;
        // libcrypt must be able to compute the inner hash.
        let can_wrap = hash.setting().params().nrom().is_none()
            && Wrapped::of(hash.setting(), old_key).is_none();
        let wrap = || self.plan_wrapping(without_key(self.policy, old)?);
        if self.wrap_all
            && self.scheme.rom.is_some()
            && can_wrap
            && let Ok(plan) = wrap()
        {
            return Ok(plan);
        }
        let Some(key) = self.key.as_deref() else {
            if old_key.is_some() || hash.setting().params().nrom().is_some() {
                return Ok(Plan::Keep);
            }
            return Err(
                fault!(Invalid, "the policy has no key").cure("make one, or use --wrap-all")
            );
        };
        if old_key.map(Key::id) == Some(key.id()) {
            return Ok(Plan::Keep);
        }
        if self.is_for_service() {
            limits::check_cost(hash.setting().params(), self.scheme.params)?;
        }
        match hash.rekey(old_key, Some(key)) {
            Ok(keyed) => Ok(Plan::Rekey(keyed.to_string())),
            // Its salt is too short for a mark.
            Err(_) if can_wrap => wrap(),
            Err(why) => Err(why.into()),
        }
    }

    /// Its owner could no longer check it, and the new one could guess at it.
    fn check_same_owner(&self, old_key: Option<&Key>) -> Result<()> {
        let secrets = &self.policy.secrets;
        let Some(Lookup::Present((name, _))) = old_key.map(|key| secrets.find_key(key.id())) else {
            return Ok(());
        };
        let group_of = |name: &Name| secrets.owner(name).map(|owner| &owner.group);
        if group_of(name) == self.scheme.key.as_ref().and_then(group_of) {
            return Ok(());
        }
        let fault = fault!(Refused, "it is under key {name}, which has another owner");
        Err(fault.cure("give that as --key, or move it with `yescryptctl key apply --stdin`"))
    }

    /// Whether the key is an application's, whose hashes only `yescryptd` checks.
    fn is_for_service(&self) -> bool {
        self.scheme.key.as_ref().is_some_and(|key| self.policy.secrets.owner(key).is_some())
    }

    fn room(&self) -> usize {
        SALT_ROOM - self.scheme.rom.as_ref().map_or(0, |_| ROM_MARK)
    }

    fn plan_wrapping(&self, old: Bytes) -> Result<Plan> {
        let (length, room) = (setting_of(&old).len(), self.room() - MARK.len());
        if length > room {
            let fault = fault!(Refused, "its setting has {length} bytes, and only {room} fit");
            return Err(fault.cure("set a new password, or wait for a login"));
        }
        if digests::name(&old).is_none() && !sys::crypt::knows(&old) {
            return Err(fault!(Refused, "libcrypt lacks its method").cure("set a new password"));
        }
        if self.is_for_service() {
            let wrapped = Wrapped { setting: setting_of(&old).into() };
            limits::check_wrapped(&wrapped, self.scheme.params)?;
        }
        Ok(Plan::Wrap(old))
    }

    fn new_setting(&self, old: &[u8]) -> Result<Setting> {
        let mut salt = [&MARK, &setting_of(old)[..], b"\0", &sys::random::<16>()?[..]].concat();
        salt.truncate(self.room());
        let rom = self.scheme.rom.as_ref().map(|rom| rom.digest.id());
        Ok(Setting::marked_with(self.scheme.params, &salt, rom, self.key.as_deref())?)
    }

    /// Wraps the first of `olds`: all of them, or as many as there is time for.
    pub fn wrap(
        &self,
        olds: &[Bytes],
        deadline: Option<Instant>,
        bar: &ProgressBar,
    ) -> Result<Vec<String>> {
        let shared = self.policy.prepare_new(&self.scheme)?;
        let Some(rom) = &shared.rom else {
            return self.wrap_in_pairs(&shared, olds, deadline, bar);
        };
        // Each hash reads pages of about twice its work, so for a few it is quicker to check those.
        if rom.sums.is_some()
            && 2 * self.scheme.params.work() * (olds.len() as u64) < rom.recipe.shape.bytes()
        {
            let each = |hasher: &mut Hasher, one: &[Bytes]| vec![self.wrap_one(hasher, &one[0])];
            return parallel::until(deadline, olds, 1, each).into_iter().collect();
        }
        let wrapped = self.wrap_in_pairs(&shared, olds, deadline, bar)?;
        let bytes = rom.attached.bytes();
        // The second test fails if a repair came between the hashing and the first.
        if Sums::if_whole(&rom.recipe, bytes).is_none()
            || rom.sums.as_ref().is_some_and(|sums| !sums.are_whole(bytes, 0..1))
        {
            return Err(damage_fault(&rom.recipe));
        }
        Ok(wrapped)
    }

    fn wrap_one(&self, hasher: &mut Hasher, old: &[u8]) -> Result<String> {
        let prepared = self.policy.prepare(self.new_setting(old)?, &self.scheme)?;
        let hash = hasher.hash_many(&[prepared.job(&Wrapped::around(old))]).remove(0)?;
        prepared.rom.as_ref().map_or(Ok(()), |rom| rom.check_reads())?;
        Ok(hash.to_string())
    }

    fn wrap_in_pairs(
        &self,
        shared: &Prepared,
        olds: &[Bytes],
        deadline: Option<Instant>,
        bar: &ProgressBar,
    ) -> Result<Vec<String>> {
        let (rom, key) =
            (shared.rom.as_ref().and_then(|rom| rom.attached.rom()), self.key.as_deref());
        let group = |hasher: &mut Hasher, olds: &[Bytes]| -> Result<Vec<String>> {
            let settings =
                olds.iter().map(|old| self.new_setting(old)).collect::<Result<Vec<_>>>()?;
            let passwords: Vec<Bytes> = olds.iter().map(|old| Wrapped::around(old)).collect();
            let pairs = passwords.iter().zip(&settings);
            let jobs: Vec<_> =
                pairs.map(|(password, setting)| Job { password, setting, rom, key }).collect();
            let hashes = hasher.hash_many(&jobs);
            bar.inc(olds.len() as u64);
            hashes.into_iter().map(|hash| Ok(hash?.to_string())).collect()
        };
        let groups =
            parallel::until(deadline, olds, GROUP, |hasher, olds| vec![group(hasher, olds)]);
        Ok(groups.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }
}
