//! Checking one password.
//!
//! A check has two halves. [`Check::against`] needs files and privilege, but only measures the
//! password. Running it needs the password and nothing else, so that can happen in a sandbox.

use std::time::Duration;

use subtle::ConstantTimeEq;
use yescrypt_protocol::{NO_SANDBOX, Reply, receive_reply};
use yescrypt_rom::{Error, Hash, Hasher, Job, Params};

use crate::policy::{CheckedRom, HashField, Policy, Prepared, check_cost};
use crate::sys::{crypt, sandbox};
use crate::{Bytes, Context, Fault, Result, fault, log};

/// How long a check in a child process may take.
const LIMIT: Duration = Duration::from_secs(60);
const MATCH: Reply = Reply::Match { rehash_due: false };

/// A password check that is ready to run. It costs one hash, or two for a wrapped one.
pub struct Check(Box<Kind>);

enum Kind {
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

    fn prepared(&self) -> Option<&Prepared> {
        match &*self.0 {
            Kind::Yescrypt { prepared, .. } => Some(prepared),
            Kind::Decoy { prepared, .. } => prepared.as_ref(),
            Kind::Foreign { .. } => None,
        }
    }

    /// Whether the check runs in a [`Hasher`], and so can share one with a check of equal cost.
    pub fn interleaves(&self) -> bool {
        self.prepared().is_some()
    }

    /// The cost, where it is of yescrypt's kind.
    pub fn params(&self) -> Option<Params> {
        match &*self.0 {
            Kind::Foreign { params, .. } => *params,
            _ => self.prepared().map(|prepared| prepared.setting.params()),
        }
    }

    /// The RAM that libcrypt takes for the old method of a wrapped hash.
    pub fn inner_memory(&self) -> u64 {
        let inner = self.prepared().and_then(|prepared| prepared.wrapped()?.params());
        inner.map_or(0, |params| params.memory())
    }

    /// Checks the password that the check was readied for.
    pub fn run(&self, password: &[u8]) -> Reply {
        Self::run_together(&mut Hasher::new(), &[(self, password)]).remove(0)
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
        let socket = sandbox::in_child(LIMIT, check).map_err(|error| {
            let fault = fault!(System, "cannot start a process to check the password in: {error}");
            fault.cure("raise the caller's limit on processes, or free some memory")
        })?;
        receive_reply(&socket, LIMIT).context("the check's process failed")
    }

    /// Runs several checks, interleaved where they are alike.
    pub fn run_together(hasher: &mut Hasher, checks: &[(&Self, &[u8])]) -> Vec<Reply> {
        let unwrap =
            |&(check, typed): &(&Self, &[u8])| Some(check.prepared()?.wrapped()?.password(typed));
        let outer: Vec<Option<Result<Bytes>>> = checks.iter().map(unwrap).collect();
        let mut jobs: Vec<Job<'_>> = Vec::new();
        for (&(check, typed), outer) in checks.iter().zip(&outer) {
            let password = if let Some(Ok(outer)) = outer { &outer[..] } else { typed };
            if let Some(prepared) = check.prepared() {
                hasher.set_kernel(prepared.kernel);
                jobs.push(prepared.job(password));
            }
        }
        let mut hashes = hasher.hash_many(&jobs).into_iter();
        let mut replies = Vec::new();
        for (&(check, typed), outer) in checks.iter().zip(&outer) {
            let hashed = if check.interleaves() { hashes.next() } else { None };
            replies.push(match outer {
                Some(Err(fault)) => fault.clone().into(),
                _ => check.conclude(hashed, typed),
            });
        }
        replies
    }

    fn conclude(&self, hashed: Option<Result<Hash, Error>>, password: &[u8]) -> Reply {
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
