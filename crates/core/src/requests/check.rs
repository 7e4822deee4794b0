//! Checking one password.
//!
//! A check has two halves. [`Check::against`] needs files and privilege, but only measures the
//! password. Running it needs the password and nothing else, so that can happen in a sandbox.

use std::time::Duration;

use subtle::ConstantTimeEq;
use yescrypt_protocol::{HEADER, NO_SANDBOX, Reply};
use yescrypt_rom::{Error, Hash, Hasher, Params};

use crate::policy::{CheckedRom, HashField, Policy, Prepared, check_cost};
use crate::sys::{crypt, sandbox};
use crate::{Bytes, Context, Fault, Result, fault, log};

/// How long a check in a child process may take.
const LIMIT: Duration = Duration::from_secs(60);
const MATCH: Reply = Reply::Match { rehash_due: false };

/// A password check that is ready to run. It costs one hash, or two for a wrapped one.
pub struct Check(pub(crate) Box<Kind>);

pub(crate) enum Kind {
    Yescrypt { prepared: Prepared, expected: Hash },
    Foreign { expected: Bytes, params: Option<Params> },
    // The reply is already known. The hash only spends time, and its result is never looked at.
    Decoy { prepared: Option<Prepared>, reply: Reply },
}

impl Check {
    /// Readies the check of `password` against a hash field.
    pub fn against(policy: &Policy, field: &[u8], password: &[u8]) -> Result<Self> {
        let held = HashField::of(field);
        if let Some(params) = held.params() {
            check_cost(&params, policy.config.max_memory)?;
        }
        Ok(Self(Box::new(match held {
            HashField::Empty if password.is_empty() => Kind::Decoy { prepared: None, reply: MATCH },
            HashField::Empty | HashField::Unusable => *Self::decoy(policy, Reply::Mismatch).0,
            HashField::Foreign(params) => Kind::Foreign { expected: field.to_vec().into(), params },
            HashField::Yescrypt(expected) => {
                let setting = expected.setting();
                let prepared = policy.prepare(setting.clone(), &policy.scheme_of(setting)?)?;
                Kind::Yescrypt { prepared, expected }
            }
        })))
    }

    /// A check that takes the usual time and then gives `reply`.
    pub fn decoy(policy: &Policy, reply: Reply) -> Self {
        Self(Kind::Decoy { prepared: policy.prepare_decoy(), reply }.into())
    }

    pub(crate) fn prepared(&self) -> Option<&Prepared> {
        match &*self.0 {
            Kind::Yescrypt { prepared, .. } => Some(prepared),
            Kind::Decoy { prepared, .. } => prepared.as_ref(),
            Kind::Foreign { .. } => None,
        }
    }

    /// Checks the password that the check was readied for.
    pub fn run(&self, password: &[u8]) -> Reply {
        let Some(prepared) = self.prepared() else { return self.conclude(None, password) };
        let outer = match prepared.wrapped().map(|old| old.password(password)).transpose() {
            Ok(outer) => outer,
            Err(fault) => return fault.into(),
        };
        let job = prepared.job(outer.as_ref().map_or(password, |outer| outer));
        self.conclude(Hasher::with_kernel(prepared.kernel).hash_many(&[job]).pop(), password)
    }

    /// Enters the sandbox for good, and runs the check. A kernel that gives no sandbox must lock
    /// nobody out, so the check then goes on without, and the second value says why.
    pub fn run_in_sandbox(&self, password: &[u8]) -> (Reply, Option<Fault>) {
        let unconfined = sandbox::enter(&[]).context(NO_SANDBOX).err();
        let unconfined = unconfined.map(|why| why.cure("use a kernel that allows seccomp filters"));
        unconfined.iter().for_each(log::error);
        (self.run(password), unconfined)
    }

    /// Checks the password in a sandboxed child, for a process with one thread that may yet write.
    pub fn run_in_child(&self, password: &[u8]) -> Result<Reply> {
        let check = || self.run_in_sandbox(password).0.encode();
        let sent = sandbox::in_child(LIMIT, check).map_err(|error| {
            let fault = fault!(System, "cannot start a process to check the password in: {error}");
            fault.cure("raise the caller's limit on processes, or free some memory")
        })?;
        // This process may still write, so it parses nothing that the child sent.
        let verdict = [MATCH, Reply::Mismatch].into_iter().find(|reply| reply.encode() == sent);
        let cause = sent.get(HEADER..).ok_or(fault!(System, "the check's process failed"))?;
        Ok(verdict.unwrap_or_else(|| Reply::Unavailable(String::from_utf8_lossy(cause).into())))
    }

    pub(crate) fn conclude(&self, hashed: Option<Result<Hash, Error>>, password: &[u8]) -> Reply {
        let matched = match (&*self.0, hashed) {
            (Kind::Decoy { reply, .. }, _) => return reply.clone(),
            (Kind::Yescrypt { expected, .. }, Some(Ok(hash))) if hash.matches(expected) => true,
            (Kind::Yescrypt { prepared, .. }, Some(Ok(_))) => {
                match prepared.rom.as_ref().map(CheckedRom::check_reads) {
                    Some(Err(damage)) => return damage.into(),
                    _ => false,
                }
            }
            (Kind::Yescrypt { .. }, Some(Err(error))) => return Fault::from(error).into(),
            (Kind::Yescrypt { .. }, None) => false,
            (Kind::Foreign { expected, params }, _) => match crypt::hash(password, expected) {
                Some(hash) => hash.ct_eq(expected).into(),
                None if params.is_none() => false,
                None => {
                    return fault!(System, "crypt_r failed, probably for want of memory").into();
                }
            },
        };
        if matched { MATCH } else { Reply::Mismatch }
    }
}
