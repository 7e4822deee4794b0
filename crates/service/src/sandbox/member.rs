//! What an application's call may do with the keys, and which hashing it takes.

use yescrypt_core::fault;
use yescrypt_core::policy::config::Rehash;
use yescrypt_core::policy::wrapped::Wrapped;
use yescrypt_core::policy::{Prepared, Scheme, upgrade};
use yescrypt_core::requests::check::Check;
use yescrypt_core::secrets::{Lookup, Owner};
use yescrypt_hashes::label::without_label;
use yescrypt_protocol::{Escaped, Reply};
use yescrypt_rom::Hash;

use super::channel::Report;
use super::keyring::Keyring;
use crate::limits;
use crate::varlink::answer::Answer;
use crate::varlink::question::Question;

/// The caller of one call. Each error here is what to report in place of a verdict.
pub struct Member<'a> {
    keyring: &'a Keyring,
    question: &'a Question,
    /// The caller's groups, or just the one that the call names.
    groups: Vec<&'a str>,
}

impl<'a> Member<'a> {
    pub fn new(keyring: &'a Keyring, question: &'a Question) -> Result<Self, Report> {
        let mut groups: Vec<&str> = keyring.newest.keys().map(String::as_str).collect();
        groups.retain(|name| question.group.as_ref().is_none_or(|asked| asked == name));
        if groups.is_empty() {
            let asked = question.group.as_deref().unwrap_or_default().as_bytes();
            let asked = Escaped(&asked[..asked.len().min(256)]);
            let reason = format!("it is not in group {asked}, or that group has no key");
            return Err(Answer::Denied { reason }.into());
        }
        Ok(Self { keyring, question, groups })
    }

    /// Readies a new hash.
    pub fn hash(&self) -> Result<Prepared, Report> {
        let [group] = self.groups[..] else {
            let fault = fault!(Invalid, "groups {} all have keys", self.groups.join(", "));
            return Err(Answer::invalid(fault.cure("name one as `group`")).into());
        };
        Ok(self.keyring.policy.prepare_new(&self.keyring.scheme_for(group)?)?)
    }

    /// Readies the check of a hash, and gives any scheme that a match should move to.
    pub fn verify(
        &self,
        hash: Option<&str>,
        rehash: bool,
    ) -> Result<(Check, Option<Scheme>), Report> {
        let Some(text) = hash else { return Ok((self.decoy(), None)) };
        let text = without_label(text);
        let (policy, password) = (&self.keyring.policy, &self.question.password);
        let owner = self.owner_of(text)?;
        let check = Check::against(policy, text.as_bytes(), password)?;
        // A hash under a key on standby comes from a server that has promoted that key already, so
        // it must not move back to the old one.
        if !rehash || owner.since.is_none() {
            return Ok((check, None));
        }
        let mode = if policy.config.rehash == Rehash::Exact { Rehash::Exact } else { Rehash::Yes };
        let target = |wanted| upgrade::target(policy, mode, text.as_bytes(), password, wanted);
        Ok((check, self.keyring.scheme_for(&owner.group).ok().and_then(target)))
    }

    /// The owner of the hash's key, if the call may use that key and the hash is affordable.
    fn owner_of(&self, text: &str) -> Result<&'a Owner, Report> {
        let secrets = &self.keyring.policy.secrets;
        let hash = text.parse::<Hash>().ok();
        let Some((id, hash)) = hash.and_then(|hash| Some((hash.setting().key_id()?, hash))) else {
            let fault = fault!(Invalid, "that is no whole $y$ hash under a key");
            let cure = "convert old hashes with `yescryptctl protect --stdin --key NAME`";
            return Err(Answer::invalid(fault.cure(cure)).into());
        };
        let Lookup::Present((name, key)) = secrets.find_key(id) else {
            return Err(Report::LacksKey(id));
        };
        let owner = secrets.owner(name).ok_or(Report::LacksKey(id))?;
        if !self.groups.contains(&&*owner.group) {
            let reason = format!("the hash is group {}'s, but the call names another", owner.group);
            return Err(Answer::Denied { reason }.into());
        }
        // A bad line in the configuration must stop no login, so then only max_memory counts.
        let usual = self.keyring.scheme.as_ref().map_or(hash.setting().params(), |it| it.params);
        limits::check_cost(hash.setting().params(), usual).map_err(Answer::invalid)?;
        if let Some(old) = Wrapped::of(hash.setting(), Some(key)) {
            limits::check_wrapped(&old, usual).map_err(Answer::invalid)?;
        }
        Ok(owner)
    }

    /// A check for an unknown user, whose verdict must be ignored. It is a real one if it can be,
    /// because a real mismatch goes on to look for damage in the ROM.
    fn decoy(&self) -> Check {
        let Keyring { policy, scheme, .. } = self.keyring;
        let scheme = self.keyring.scheme_for(self.groups[0]).or_else(|_| scheme.clone());
        let real = scheme.and_then(|scheme| {
            let hash = format!("{}${:.<43}", policy.prepare_new(&scheme)?.setting, "");
            Check::against(policy, hash.as_bytes(), &self.question.password)
        });
        real.unwrap_or_else(|_| Check::decoy(policy, Reply::Mismatch))
    }
}
