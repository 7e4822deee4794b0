//! What an application's call may do with the keys, and which hashing it takes.

use yescrypt_core::fault;
use yescrypt_core::policy::{Prepared, Scheme};
use yescrypt_core::requests::check::Check;
use yescrypt_core::secrets::Lookup;
use yescrypt_hashes::convert::field::{Content, Field, Place};
use yescrypt_hashes::convert::outcome::{Decision, NewHash, Outcome, Work};
use yescrypt_hashes::convert::protect::Protection;
use yescrypt_hashes::label::without_label;
use yescrypt_hashes::limits;
use yescrypt_hashes::wrapping::Wrapping;
use yescrypt_protocol::{Escaped, Reply};
use yescrypt_rom::Hash;

use super::channel::Report;
use super::keyring::Keyring;
use super::stored::{Renewal, Stored};
use crate::varlink::answer::Answer;
use crate::varlink::question::Question;

/// The check of a password, ready to run.
pub struct Trial {
    pub check: Check,
    /// A decoy only spends time, and its verdict must be ignored.
    pub is_decoy: bool,
    pub wrapping: Option<Wrapping>,
    pub renewal: Option<Renewal>,
}

/// What is to become of a field that an application wants protected.
pub enum Protected {
    Done(String),
    Needs(Box<NewHash>),
}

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
        Ok(self.keyring.policy.prepare_new(&self.scheme()?)?)
    }

    /// The scheme of the caller's new hashes.
    fn scheme(&self) -> Result<Scheme, Report> {
        let [group] = self.groups[..] else {
            let fault = fault!(Invalid, "groups {} all have keys", self.groups.join(", "));
            return Err(Answer::invalid(fault.cure("name one as `group`")).into());
        };
        Ok(self.keyring.scheme_for(group)?)
    }

    /// Readies the check of a hash, or without one, a decoy.
    pub fn verify(&self, hash: Option<&str>, rehash: bool) -> Result<Trial, Report> {
        let Some(text) = hash.map(without_label) else { return Ok(self.decoy()) };
        let (stored, typed) = (self.stored(text)?, &self.question.password);
        let check = Check::against(&self.keyring.policy, text.as_bytes(), typed)?;
        if stored.wrapping.as_ref().is_some_and(|old| old.cannot_match(typed)) {
            return Ok(self.decoy());
        }
        let renewal = if rehash { stored.renewal(self.keyring, Some(typed))? } else { None };
        Ok(Trial { check, is_decoy: false, wrapping: stored.wrapping, renewal })
    }

    pub fn needs_rehash(&self, hash: &str) -> Result<bool, Report> {
        Ok(self.stored(without_label(hash))?.renewal(self.keyring, None)?.is_some())
    }

    pub fn protect(&self, text: &str) -> Result<Protected, Report> {
        let (policy, field) =
            (&self.keyring.policy, Field::read(text.as_bytes(), Place::Table(None)));
        let scheme = match &field.content {
            Content::NoPassword => return Ok(Protected::Done(text.into())),
            Content::Unknown => {
                let fault = fault!(Invalid, "the hash has no prefix that says what it is");
                let cure = "put a label in front, such as {CRYPT}, {PLAIN-MD5} or {SHA256.HEX}";
                return Err(Answer::invalid(fault.cure(cure)).into());
            }
            Content::Yescrypt(hash) if hash.setting().key_id().is_some() => {
                let stored = self.stored(&hash.to_string())?;
                // Another host has begun to use this key, so the hash must not move back.
                if stored.owner.since.is_none() {
                    return Ok(Protected::Done(text.into()));
                }
                policy.scheme_of(hash.setting())?;
                self.keyring.scheme_for(&stored.owner.group)?
            }
            _ => self.scheme()?,
        };
        let decision = Protection::new(policy, scheme, false)?.decide_for_caller(policy, &field);
        match decision.map_err(Answer::invalid)? {
            Decision::Needs(Work::Make(new)) => Ok(Protected::Needs(new.into())),
            Decision::Made(Outcome::Converted(new)) => {
                Ok(Protected::Done(String::from_utf8_lossy(&new).into()))
            }
            Decision::Made(Outcome::AlreadyRight) => Ok(Protected::Done(text.into())),
            _ => Err(Answer::invalid(field.why_left()).into()),
        }
    }

    /// Reads a hash, if the call may use its key and the hash is affordable.
    fn stored(&self, text: &str) -> Result<Stored<'a>, Report> {
        let secrets = &self.keyring.policy.secrets;
        let hash = text.parse::<Hash>().ok();
        let Some((id, hash)) = hash.and_then(|hash| Some((hash.setting().key_id()?, hash))) else {
            let fault = fault!(Invalid, "that is no whole $y$ hash under a key");
            let cure =
                "convert old hashes with Protect, or `yescryptctl protect --stdin --key NAME`";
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
        let wrapping = Wrapping::of(hash.setting(), Some(key))?;
        if let Some(old) = &wrapping {
            let max_memory = self.keyring.policy.config.max_memory;
            limits::check_wrapped(old, usual, max_memory).map_err(Answer::invalid)?;
        }
        Ok(Stored { hash, owner, wrapping })
    }

    /// A decoy is a real check if it can be, because a real mismatch goes on to look for damage in
    /// the ROM.
    fn decoy(&self) -> Trial {
        let Keyring { policy, scheme, .. } = self.keyring;
        let scheme = self.keyring.scheme_for(self.groups[0]).or_else(|_| scheme.clone());
        let real = scheme.and_then(|scheme| {
            let hash = format!("{}${:.<43}", policy.prepare_new(&scheme)?.setting, "");
            Check::against(policy, hash.as_bytes(), &self.question.password)
        });
        let check = real.unwrap_or_else(|_| Check::decoy(policy, Reply::Mismatch));
        Trial { check, is_decoy: true, wrapping: None, renewal: None }
    }
}
