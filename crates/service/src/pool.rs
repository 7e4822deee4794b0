//! The RAM for hashing: reused from one request to the next, and bounded in total.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use yescrypt_core::policy::config::Config;
use yescrypt_core::size::Size;
use yescrypt_core::{Result, fault};
use yescrypt_rom::Hasher;

/// After this long without a hash, the RAM goes back to the system.
const UNUSED: Duration = Duration::from_secs(60);

struct State {
    idle: Vec<Hasher>,
    lent: u64,
    last_used: Instant,
}

pub struct Pool {
    state: Mutex<State>,
    returned: Condvar,
    /// Held while waiting for RAM, so that small hashes cannot starve a large one.
    turnstile: Mutex<()>,
    /// Three quarters of what our cgroup allowed at the start.
    ceiling: u64,
}

/// What a hash needs.
#[derive(Clone, Copy)]
pub enum Demand {
    /// This much in a [`Hasher`].
    Hasher(u64),
    /// This much, which libcrypt allocates for itself.
    Elsewhere(u64),
}

impl Pool {
    pub fn new() -> Self {
        let state = Mutex::new(State { idle: Vec::new(), lent: 0, last_used: Instant::now() });
        let ceiling = yescrypt_machine::cgroup_room().map_or(u64::MAX, |room| room / 4 * 3);
        Self { state, returned: Condvar::new(), turnstile: Mutex::new(()), ceiling }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The bound on all hashes together.
    pub fn budget(&self, config: &Config) -> u64 {
        config.service_memory.0.min(self.ceiling)
    }

    /// Runs `work` once its demand fits in `budget`, or fails if it never could.
    pub fn with<T>(
        &self,
        demand: Demand,
        budget: u64,
        work: impl FnOnce(&mut Hasher) -> T,
    ) -> Result<T> {
        let (mut hasher, charged) = self.borrow(demand, budget)?;
        let result = work(&mut hasher);
        let mut state = self.lock();
        state.lent -= charged;
        state.last_used = Instant::now();
        state.idle.extend(Some(hasher).filter(|hasher| hasher.held_bytes() > 0));
        self.returned.notify_one();
        Ok(result)
    }

    fn borrow(&self, demand: Demand, budget: u64) -> Result<(Hasher, u64)> {
        let (Demand::Hasher(bytes) | Demand::Elsewhere(bytes)) = demand;
        if bytes > budget {
            let (bytes, budget) = (Size(bytes), Size(budget));
            let fault = fault!(Refused, "the hash needs {bytes}, and yescryptd has {budget}");
            return Err(fault.cure("raise service_memory"));
        }
        let _turn = self.turnstile.lock();
        let mut state = self.lock();
        loop {
            let used = state.lent + state.idle.iter().map(Hasher::held_bytes).sum::<u64>();
            let suits = |hasher: &Hasher| {
                matches!(demand, Demand::Hasher(_)) && hasher.held_bytes() >= bytes
            };
            let hasher = match state.idle.iter().rposition(suits) {
                Some(found) if used <= budget => state.idle.remove(found),
                _ if used + bytes <= budget => Hasher::new(),
                _ => {
                    if state.idle.pop().is_none() {
                        state = self.returned.wait(state).unwrap_or_else(PoisonError::into_inner);
                    }
                    continue;
                }
            };
            let charged = hasher.held_bytes().max(bytes);
            state.lent += charged;
            return Ok((hasher, charged));
        }
    }

    pub fn release_if_unused(&self) {
        let mut state = self.lock();
        if state.last_used.elapsed() > UNUSED {
            state.idle.clear();
        }
    }
}
