//! The RAM that hashes run in. It is wiped after the answer has gone, so no caller waits for that.

use std::time::{Duration, Instant};

use yescrypt_core::requests::check::Check;
use yescrypt_rom::Hasher;

/// A worker waits this long for a hash that would overwrite its RAM. Then it wipes, and sleeps.
pub const LINGER: Duration = Duration::from_millis(1);
/// A worker that is kept busy wipes after this long, since its work may overwrite nothing.
pub const STALE: Duration = Duration::from_millis(100);

/// The bytes that a hash needs.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Demand {
    pub in_hasher: u64,
    /// What an old method allocates for itself.
    pub elsewhere: u64,
}

impl Demand {
    /// What these checks need to run together.
    pub fn of<'a>(checks: impl IntoIterator<Item = &'a Check>) -> Self {
        let mut demand = Self::default();
        for check in checks {
            let memory = check.params().map_or(0, |params| params.memory());
            if check.interleaves() {
                demand.in_hasher += memory;
                demand.elsewhere += check.inner_memory();
            } else {
                demand.elsewhere += memory;
            }
        }
        demand
    }

    pub fn total(self) -> u64 {
        self.in_hasher + self.elsewhere
    }
}

/// Whether two checks can run side by side, which is faster than one after the other.
pub fn can_pair(first: &Check, second: &Check) -> bool {
    first.interleaves()
        && first.params() == second.params()
        && Demand::of([first]) == Demand::of([second])
}

pub struct Ram {
    hasher: Hasher,
    /// When the first hash since the last wipe ended.
    used: Option<Instant>,
}

impl Ram {
    pub fn new() -> Self {
        Self { hasher: Hasher::wiping_later(), used: None }
    }

    /// Whether a hash could run in this RAM, and all of it stay within `allowance`.
    pub fn fits(&self, demand: Demand, allowance: u64) -> bool {
        self.hasher.held_bytes().max(demand.in_hasher) + demand.elsewhere <= allowance
    }

    pub fn with<T>(&mut self, work: impl FnOnce(&mut Hasher) -> T) -> T {
        let result = work(&mut self.hasher);
        self.used.get_or_insert_with(Instant::now);
        result
    }

    pub fn is_unwiped_after(&self, time: Duration) -> bool {
        self.used.is_some_and(|used| used.elapsed() >= time)
    }

    pub fn wipe(&mut self) {
        self.hasher.wipe();
        self.used = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_work_does_not_put_off_the_wiping() {
        let mut ram = Ram::new();
        ram.with(|_| ());
        std::thread::sleep(STALE);
        ram.with(|_| ());
        assert!(ram.is_unwiped_after(STALE));
        ram.wipe();
        assert!(!ram.is_unwiped_after(Duration::ZERO));
    }
}
