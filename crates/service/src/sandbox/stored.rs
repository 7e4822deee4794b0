//! A hash that an application has stored, and whether it should be replaced.

use yescrypt_core::Result;
use yescrypt_core::policy::config::Rehash;
use yescrypt_core::policy::upgrade::{self, Present};
use yescrypt_core::policy::{Scheme, check_cost};
use yescrypt_core::secrets::Owner;
use yescrypt_hashes::wrapping::Wrapping;
use yescrypt_rom::Hash;

use super::keyring::Keyring;

/// A hash under a key that the caller may use, at a cost that the service accepts.
pub struct Stored<'a> {
    pub hash: Hash,
    pub owner: &'a Owner,
    pub wrapping: Option<Wrapping>,
}

/// What a hash becomes once its password has matched.
pub struct Renewal {
    pub scheme: Scheme,
    /// The old method may have ignored a typing error, so the new hash must wrap it too.
    pub stays_wrapped: bool,
}

impl Stored<'_> {
    /// Without the password, this assumes that the old method has read all of it.
    pub fn renewal(&self, keyring: &Keyring, typed: Option<&[u8]>) -> Result<Option<Renewal>> {
        let policy = &keyring.policy;
        let present = policy.scheme_of(self.hash.setting())?;
        let Ok(wanted) = keyring.scheme_for(&self.owner.group) else { return Ok(None) };
        let mode = if policy.config.rehash == Rehash::Exact { Rehash::Exact } else { Rehash::Yes };

        // A hash with a key or ROM on standby comes from a host that has begun to use that one
        // already, so it must not move back.
        let roms = present.rom.as_ref().zip(wanted.rom.as_ref());
        let has_newer_rom = roms.is_some_and(|(present, wanted)| present.created > wanted.created);
        if self.owner.since.is_none() || has_newer_rom && mode != Rehash::Exact {
            return Ok(None);
        }
        let wrapping = self.wrapping.as_ref();
        let stays_wrapped =
            wrapping.zip(typed).is_some_and(|(old, typed)| old.may_cut_short(typed));
        let foreign = wrapping.filter(|_| !stays_wrapped).map(Wrapping::params);
        let scheme = upgrade::decide(mode, &Present { ours: Some(present), foreign }, wanted)
            .filter(|scheme| check_cost(&scheme.params, policy.config.max_memory).is_ok());
        Ok(scheme.map(|scheme| Renewal { scheme, stays_wrapped }))
    }
}
