//! Which keys an application may use, and what its call takes.
#![forbid(unsafe_code)]

use yescrypt_core::fault;
use yescrypt_core::policy::config::Rehash;
use yescrypt_core::policy::wrapped::Wrapped;
use yescrypt_core::policy::{Prepared, Scheme, upgrade};
use yescrypt_core::requests::caller::Caller;
use yescrypt_core::requests::check::Check;
use yescrypt_core::secrets::{Lookup, Owner};
use yescrypt_hashes::label::without_label;
use yescrypt_protocol::Reply;
use yescrypt_rom::Hash;

use crate::limits;
use crate::snapshot::Snapshot;
use crate::varlink::answer::Answer;
use crate::varlink::question::Question;

/// A caller who is in a group that has keys.
pub struct Member<'a> {
    snapshot: &'a Snapshot,
    question: &'a Question,
    groups: Vec<&'a str>,
}

impl<'a> Member<'a> {
    /// Root too must be in the group: it may be a confined application's.
    pub fn new(
        snapshot: &'a Snapshot,
        caller: &Caller,
        question: &'a Question,
    ) -> Result<Self, Answer> {
        let held = snapshot.groups.iter().filter(|(_, gid)| caller.groups.contains(gid));
        let mut groups: Vec<&str> = held.map(|(name, _)| name.as_str()).collect();
        groups.retain(|name| question.group.as_ref().is_none_or(|asked| asked == name));
        if groups.is_empty() {
            return Err(snapshot.doubt.clone().map_or(Answer::Denied, Answer::from));
        }
        Ok(Self { snapshot, question, groups })
    }

    /// Readies a new hash.
    pub fn hash(&self) -> Result<Prepared, Answer> {
        let [group] = self.groups[..] else {
            let fault = fault!(Invalid, "groups {} all have keys", self.groups.join(", "));
            return Err(Answer::invalid(fault.cure("name one as `group`")));
        };
        Ok(self.snapshot.policy.prepare_new(&self.scheme_for(group)?)?)
    }

    fn scheme_for(&self, group: &str) -> yescrypt_core::Result<Scheme> {
        if let Some(doubt) = &self.snapshot.doubt {
            return Err(doubt.clone().within("cannot tell which key is the newest"));
        }
        let Some(key) = self.snapshot.policy.secrets.newest_key_of(group) else {
            let fault = fault!(Absent, "the keys of group {group} are all on standby");
            return Err(fault.cure("run `yescryptctl key promote NAME`"));
        };
        Ok(Scheme { key: Some(key.clone()), ..self.snapshot.scheme.clone()? })
    }

    /// Readies the check of a hash, and gives any scheme that a match should move to.
    pub fn verify(
        &self,
        hash: Option<&str>,
        rehash: bool,
    ) -> Result<(Check, Option<Scheme>), Answer> {
        let Some(text) = hash else { return Ok((self.decoy(), None)) };
        let text = without_label(text);
        let (policy, password) = (&self.snapshot.policy, &self.question.password);
        let owner = self.owner_of(text)?;
        let check = Check::against(policy, text.as_bytes(), password)?;
        // Another server has begun to use a key on standby, and the hash must not go back.
        if !rehash || owner.since.is_none() {
            return Ok((check, None));
        }
        let mode = if policy.config.rehash == Rehash::Exact { Rehash::Exact } else { Rehash::Yes };
        let target = |wanted| upgrade::target(policy, mode, text.as_bytes(), password, wanted);
        Ok((check, self.scheme_for(&owner.group).ok().and_then(target)))
    }

    fn owner_of(&self, text: &str) -> Result<&'a Owner, Answer> {
        let secrets = &self.snapshot.policy.secrets;
        let hash = text.parse::<Hash>().ok();
        let Some((id, hash)) = hash.and_then(|hash| Some((hash.setting().key_id()?, hash))) else {
            let fault = fault!(Invalid, "that is no whole $y$ hash under a key");
            return Err(Answer::invalid(
                fault.cure("convert old hashes with `yescryptctl protect --stdin --key NAME`"),
            ));
        };
        let (name, key) = match secrets.find_key(id) {
            Lookup::Present(found) => found,
            Lookup::Absent => {
                let fault = fault!(Absent, "the hash needs key {id}, which this host lacks");
                return Err(fault.cure("run `yescryptctl import`").into());
            }
            Lookup::Damaged(fault) | Lookup::Sealed(_, fault) => return Err(fault.into()),
        };
        let owner = secrets.owner(name).filter(|owner| self.groups.contains(&&*owner.group));
        let owner = owner.ok_or(Answer::Denied)?;
        // A bad line in the configuration must stop no login, so then only max_memory counts.
        let usual = self.snapshot.scheme.as_ref().map_or(hash.setting().params(), |it| it.params);
        limits::check_cost(hash.setting().params(), usual).map_err(Answer::invalid)?;
        if let Some(old) = Wrapped::of(hash.setting(), Some(key)) {
            limits::check_wrapped(&old, usual).map_err(Answer::invalid)?;
        }
        Ok(owner)
    }

    /// A check for an unknown user, whose verdict must be ignored. It is a real one if it can be,
    /// because a real mismatch goes on to look for damage in the ROM.
    fn decoy(&self) -> Check {
        let policy = &self.snapshot.policy;
        let real = self.scheme_for(self.groups[0]).and_then(|scheme| {
            let hash = format!("{}${:.<43}", policy.prepare_new(&scheme)?.setting, "");
            Check::against(policy, hash.as_bytes(), &self.question.password)
        });
        real.unwrap_or_else(|_| Check::decoy(policy, Reply::Mismatch))
    }
}
