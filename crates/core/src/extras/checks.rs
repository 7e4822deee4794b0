//! What `yescryptd` needs to schedule many checks.

use std::time::SystemTime;

use yescrypt_protocol::Reply;
use yescrypt_rom::{Hasher, Job, Params};

use crate::requests::check::{Check, Kind};
use crate::requests::throttle::Debt;
use crate::{Bytes, Result};

impl Check {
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
}

impl Debt {
    pub const NONE: Self = Self(SystemTime::UNIX_EPOCH);

    /// The same debt, with any jump of the clock taken out. `None` once it has run out.
    pub fn at(self, now: SystemTime) -> Option<Self> {
        Some(Self(now + self.owed(now))).filter(|_| self.0 > now)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::requests::throttle::PACE;

    #[test]
    fn a_clock_set_back_lengthens_no_debt() {
        let now = SystemTime::now();
        let earlier = now - Duration::from_secs(3600);
        let debt = Debt::NONE.charged(now).at(earlier).unwrap();
        assert_eq!([debt.wait(earlier), debt.wait(earlier + PACE)], [PACE, Duration::ZERO]);
    }
}
