//! Which key a hash is under, and the key that it may move to.

use std::sync::Arc;

use yescrypt_core::policy::Policy;
use yescrypt_core::secrets::{Lookup, Name, Secrets};
use yescrypt_core::size::Size;
use yescrypt_core::{Bytes, Fault, Result, fault};
use yescrypt_rom::{Hash, Key, Params};

use crate::limits;
use crate::wrapping::Wrapping;

/// One of this host's keys.
#[derive(Clone)]
pub struct NamedKey {
    pub name: Name,
    pub key: Arc<Key>,
    /// The group whose application uses the key. A site key has none.
    pub group: Option<String>,
}

impl NamedKey {
    pub fn named(secrets: &Secrets, name: &Name) -> Result<Self> {
        if !secrets.key_files.contains_key(name) && secrets.unlisted.is_none() {
            let fault = fault!(Absent, "there is no key named {name}");
            return Err(fault.cure(format_args!("`yescryptctl key create {name}` makes it")));
        }
        let group = secrets.owner(name).map(|owner| owner.group.clone());
        Ok(Self { name: name.clone(), key: secrets.key(name)?.clone(), group })
    }

    /// The key that a hash is marked with.
    pub fn of(secrets: &Secrets, hash: &Hash) -> Result<Option<Self>> {
        let Some(id) = hash.setting().key_id() else { return Ok(None) };
        match secrets.find_key(id) {
            Lookup::Present((name, _)) => Self::named(secrets, name).map(Some),
            Lookup::Damaged(why) | Lookup::Sealed(_, why) => {
                Err(Fault { cause: format!("it needs key {id}, and {}", why.cause), ..why })
            }
            Lookup::Absent => Err(fault!(Absent, "it needs key {id}, which this host lacks")),
        }
    }

    /// Refuses to move a hash from this key to another group's. Its own application could no
    /// longer check it, and the other one could guess at it.
    pub fn check_move_to(&self, new: &Self) -> Result<()> {
        if self.group == new.group {
            return Ok(());
        }
        let owner = self.group.as_ref().map_or("the site".into(), |name| format!("group {name}"));
        let fault = fault!(Refused, "it is under key {}, which belongs to {owner}", self.name);
        Err(fault.cure("name a key of that owner"))
    }

    /// Refuses a hash that `yescryptd` would not check for this key's application.
    pub fn check_cost(
        &self,
        policy: &Policy,
        params: Params,
        wrapped: Option<&Wrapping>,
        usual: Params,
    ) -> Result<()> {
        if self.group.is_none() {
            return Ok(());
        }
        limits::check_cost(params, usual)?;
        wrapped
            .map_or(Ok(()), |old| limits::check_wrapped(old, usual, policy.config.max_memory))?;
        let inner = wrapped.and_then(Wrapping::params).map_or(0, |params| params.memory());
        let needed = Size(params.memory() + inner + wrapped.map_or(0, Wrapping::memory));
        let most = policy.config.service_memory;
        if needed > most {
            let fault = fault!(Refused, "it needs {needed} of RAM, over service_memory ({most})");
            return Err(fault.cure("raise service_memory in yescrypt.conf"));
        }
        let mut costs = [params].into_iter().chain(wrapped.and_then(Wrapping::params));
        costs
            .try_for_each(|cost| yescrypt_core::policy::check_cost(&cost, policy.config.max_memory))
    }
}

pub fn secret(key: &Option<NamedKey>) -> Option<&Key> {
    key.as_ref().map(|named| &*named.key)
}

/// A hash as `crypt()` would give it: with its key taken off.
pub fn without_key(hash: &Hash, key: &Option<NamedKey>) -> Result<Bytes> {
    Ok(hash.rekey(secret(key), None)?.to_string().into_bytes().into())
}
