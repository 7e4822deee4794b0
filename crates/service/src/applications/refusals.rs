//! How long a refusal takes, so that its time does not show whether a user exists.
//!
//! A wrapped hash also costs what its old method did, and the service cannot see an application's
//! table. So it learns each group's slowest hash from the checks that it makes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use yescrypt_core::policy::config::{Config, MAX_REFUSAL_TIME};

use crate::reports::statistics::Outcome;
use crate::sandbox::channel::Answered;

#[derive(Default)]
struct Group {
    slowest: Duration,
    /// For the methods that slow with the password's length: the time for each 32 bytes.
    slowest_per_block: Duration,
    /// A server that calls `crypt()` never asks about unknown users. Waiting would hide nothing
    /// there, and would block that server.
    asks_about_unknown_users: bool,
}

#[derive(Default)]
pub struct Refusals(Mutex<BTreeMap<String, Group>>);

impl Refusals {
    /// Learns from an answer, and gives how long after the start of its work it may be sent.
    pub fn delay(&self, groups: &BTreeSet<String>, config: &Config, answer: &Answered) -> Duration {
        let is_refusal = answer.outcome == Outcome::Wrong || answer.is_for_unknown_user;
        if !is_refusal && answer.wrapped_time.is_zero() {
            return Duration::ZERO;
        }
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut delay = Duration::ZERO;
        let blocks = 1 + u32::from(answer.password_length) / 32;
        let time = answer.wrapped_time.min(MAX_REFUSAL_TIME);
        for name in groups {
            let group = known.entry(name.clone()).or_default();
            if answer.slows_with_length {
                group.slowest_per_block = group.slowest_per_block.max(time / blocks);
            } else {
                group.slowest = group.slowest.max(time);
            }
            group.asks_about_unknown_users |= answer.is_for_unknown_user;
            let for_length = group.slowest_per_block * blocks * 3 / 2;
            delay = delay.max(match config.group_refusal_times.get(name) {
                Some(stated) if !stated.is_zero() => for_length.max(*stated),
                None if group.asks_about_unknown_users => for_length.max(group.slowest * 3 / 2),
                _ => Duration::ZERO,
            });
        }
        if is_refusal { delay.min(MAX_REFUSAL_TIME) } else { Duration::ZERO }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::varlink::answer::Answer;

    #[test]
    fn a_refusal_waits_for_the_stated_time_or_for_the_slowest_hash_of_its_group() {
        let (refusals, config) =
            (Refusals::default(), Config::parse(b"group_refusal_time = slow 2s, off 0"));
        let delay = |group: &str, answer: &Answered| {
            refusals.delay(&[group.to_owned()].into(), &config, answer).as_millis()
        };
        let wrong = Answered::from(Answer::Mismatch);
        let unknown = Answered { is_for_unknown_user: true, ..wrong.clone() };
        let right = Answered {
            wrapped_time: Duration::from_millis(400),
            ..Answer::Match { new_hash: None }.into()
        };
        let answers = [&right, &wrong, &unknown, &wrong, &right];
        assert_eq!(answers.map(|answer| delay("shop", answer)), [0, 0, 600, 600, 0]);
        assert_eq!(answers.map(|answer| delay("slow", answer)), [0, 2000, 2000, 2000, 0]);
        assert_eq!(answers.map(|answer| delay("off", answer)), [0; 5]);
        assert_eq!(delay("other", &unknown), 0);

        // A long password slows phpass, and so every refusal of a password that long, but no other.
        let long = |answer: &Answered| Answered { password_length: 3168, ..answer.clone() };
        delay("blog", &Answered { slows_with_length: true, ..long(&right) });
        assert_eq!([delay("blog", &unknown), delay("blog", &long(&unknown))], [6, 600]);
    }
}
