//! The rules of `key apply`: moving a hash from one key to another, which takes no hashing.

use std::sync::Arc;

use yescrypt_core::policy::Policy;
use yescrypt_core::{Result, fault};
use yescrypt_hashes::wrapping::Wrapping;
use yescrypt_rom::{Hash, Key, Params};

use super::field::{Content, Field};
use super::keys::{NamedKey, secret};
use super::outcome::Outcome;

/// What hashes should be under.
pub enum Target {
    NoKey,
    Key(NamedKey),
    /// Openwall's form, which has no mark, under one of our keys.
    Unmarked(NamedKey),
    /// Openwall's form under a key that this host does not keep.
    Foreign(Arc<Key>),
}

pub struct Rekeying {
    pub target: Target,
    /// The key of hashes in Openwall's form, which do not say what they are under.
    pub from: Option<Key>,
    /// The cost of the policy's hashes, by which `yescryptd` limits an application's.
    pub usual: Option<Params>,
}

impl Rekeying {
    /// The error says why the field must stay as it is.
    pub fn decide(&self, policy: &Policy, field: &Field<'_>) -> Result<Outcome> {
        match (&field.content, &self.target) {
            (Content::Yescrypt(hash), _) => self.for_yescrypt(policy, field, hash),
            (Content::Old(_) | Content::Web(_) | Content::Clear, Target::NoKey) => {
                Ok(Outcome::AlreadyRight)
            }
            (Content::Old(_) | Content::Web(_) | Content::Clear, _) => {
                Err(fault!(Invalid, "it is not a $y$ hash")
                    .cure("`protect` wraps it now, or `rehash = yes` moves it at the next login"))
            }
            _ => Err(field.why_left()),
        }
    }

    fn for_yescrypt(&self, policy: &Policy, field: &Field<'_>, hash: &Hash) -> Result<Outcome> {
        let (mark, params) = (hash.setting().key_id(), hash.setting().params());
        let given = self.from.as_ref().filter(|key| mark.is_none_or(|id| id == key.id()));
        let ours = match NamedKey::of(&policy.secrets, hash) {
            Err(_) if given.is_some() => None,
            other => other?,
        };
        let old_key = given.or(secret(&ours));
        let wrapped = || Wrapping::of(hash.setting(), old_key);
        if let (Some(old), Target::Key(new) | Target::Unmarked(new)) = (&ours, &self.target) {
            old.check_move_to(new)?;
        }
        let is_an_applications = ours.as_ref().is_some_and(|key| key.group.is_some());
        let new = match &self.target {
            Target::NoKey if old_key.is_none() => return Ok(Outcome::AlreadyRight),
            Target::NoKey
                if is_an_applications && (params.nrom().is_some() || wrapped()?.is_some()) =>
            {
                let fault = fault!(
                    Refused,
                    "it has a ROM or is wrapped, so no server could check it without its key"
                );
                return Err(fault.cure("put it back with `protect --undo`, or set a new password"));
            }
            Target::NoKey => hash.rekey(old_key, None)?,
            Target::Key(new) if mark == Some(new.key.id()) => return Ok(Outcome::AlreadyRight),
            Target::Key(new) => {
                if new.group.is_some() {
                    policy.rom_of(hash.setting(), old_key)?;
                    let usual = self.usual.unwrap_or(params);
                    new.check_cost(policy, params, wrapped()?.as_ref(), usual)?;
                }
                hash.rekey(old_key, Some(&new.key))?
            }
            Target::Unmarked(_) | Target::Foreign(_) if wrapped()?.is_some() => {
                let fault = fault!(Refused, "it is wrapped, so Openwall's code could not check it");
                return Err(fault.cure("wait for a login, or set a new password"));
            }
            Target::Unmarked(NamedKey { key, .. }) | Target::Foreign(key) => {
                hash.reencrypt(old_key, Some(key))?
            }
        };
        if new.matches(hash) {
            return Ok(Outcome::AlreadyRight);
        }
        Ok(Outcome::Converted(field.frame().around(&new)))
    }
}
