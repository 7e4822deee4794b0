//! The one budget for all hashing, in this process and in the sandboxes.
//!
//! Whatever holds RAM has a [`Lease`] for it. Between requests such a holder rests here, to be used
//! again, until its bytes are needed for something else.

use std::any::Any;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use yescrypt_core::policy::config::Config;
use yescrypt_core::size::Size;
use yescrypt_core::{Result, fault};

/// A holder that has rested for this long is dropped, which gives its RAM back to the system.
const UNUSED: Duration = Duration::from_secs(60);

/// The right to hold some bytes, until it is dropped.
pub struct Lease {
    memory: &'static Memory,
    bytes: u64,
}

impl Lease {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.memory.lock().lent -= self.bytes;
        self.memory.changed.notify_all();
    }
}

/// Never drop one under the lock, which its lease takes. The holder is dropped before the lease.
struct Resting {
    holder: Box<dyn Any + Send>,
    lease: Lease,
    since: Instant,
}

#[derive(Default)]
struct State {
    /// The one that has rested longest comes first.
    resting: Vec<Resting>,
    lent: u64,
    /// Workers are served in the order in which they came, so that none can starve another.
    tickets_given: u64,
    tickets_served: u64,
}

pub struct Memory {
    state: Mutex<State>,
    changed: Condvar,
    /// Three quarters of what our cgroup allowed at the start.
    ceiling: u64,
    /// How many holders may rest. A sandbox is a process, however small its lease is.
    room: usize,
}

impl Memory {
    pub fn new(room: usize) -> Self {
        let ceiling = yescrypt_machine::cgroup_room().map_or(u64::MAX, |room| room / 4 * 3);
        Self { state: Mutex::default(), changed: Condvar::new(), ceiling, room }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The bound on all hashes together.
    pub fn budget(&self, config: &Config) -> u64 {
        config.service_memory.0.min(self.ceiling)
    }

    /// Waits for a resting holder that `suits` with its lease, or else for a new lease of `bytes`.
    /// It fails if they could never fit in `budget`. The caller must not have a lease already.
    pub fn obtain<T: Any>(
        &'static self,
        bytes: u64,
        budget: u64,
        suits: impl Fn(&T, u64) -> bool,
    ) -> Result<(Option<T>, Lease)> {
        if bytes > budget {
            let (bytes, budget) = (Size(bytes), Size(budget));
            let fault = fault!(Refused, "the hash needs {bytes}, and yescryptd has {budget}");
            return Err(fault.cure("raise service_memory"));
        }
        let mut state = self.lock();
        let ticket = state.tickets_given;
        state.tickets_given += 1;
        let obtained = loop {
            if state.tickets_served == ticket {
                if state.lent <= budget
                    && let Some((holder, lease)) = state.take(&suits)
                {
                    break (Some(holder), lease);
                }
                if state.lent + bytes <= budget {
                    state.lent += bytes;
                    break (None, Lease { memory: self, bytes });
                }
                if !state.resting.is_empty() {
                    let oldest = state.resting.remove(0);
                    drop(state);
                    drop(oldest);
                    state = self.lock();
                    continue;
                }
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        };
        state.tickets_served += 1;
        self.changed.notify_all();
        Ok(obtained)
    }

    /// Lets a holder rest until it is wanted again.
    pub fn rest<T: Any + Send>(&self, holder: T, lease: Lease) {
        let mut state = self.lock();
        state.resting.push(Resting { holder: Box::new(holder), lease, since: Instant::now() });
        let surplus = (state.resting.len() > self.room).then(|| state.resting.remove(0));
        drop(state);
        self.changed.notify_all();
        drop(surplus);
    }

    /// A resting holder that `suits`, without waiting for one.
    pub fn take<T: Any>(&self, suits: impl Fn(&T) -> bool) -> Option<(T, Lease)> {
        self.lock().take(|holder, _| suits(holder))
    }

    pub fn release_unused(&self) {
        let mut state = self.lock();
        let count = state.resting.partition_point(|resting| resting.since.elapsed() > UNUSED);
        let unused: Vec<Resting> = state.resting.drain(..count).collect();
        drop(state);
        drop(unused);
    }
}

impl State {
    /// Prefers the holder that was used last, whose RAM is the likeliest to be in the cache.
    fn take<T: Any>(&mut self, suits: impl Fn(&T, u64) -> bool) -> Option<(T, Lease)> {
        let place = self.resting.iter().rposition(|resting| {
            resting.holder.downcast_ref().is_some_and(|holder| suits(holder, resting.lease.bytes))
        })?;
        let Resting { holder, lease, .. } = self.resting.remove(place);
        Some((*holder.downcast().expect("its type has just been checked"), lease))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_resting_holder_is_reused_or_makes_room() {
        let memory: &Memory = Box::leak(Box::new(Memory::new(9)));
        let holder = Arc::new(());
        let (_, lease) = memory.obtain(6, 10, |_: &Arc<()>, _| true).unwrap();
        memory.rest(holder.clone(), lease);
        let (reused, lease) = memory.obtain(5, 10, |_: &Arc<()>, bytes| bytes >= 5).unwrap();
        assert_eq!(lease.bytes(), 6);
        memory.rest(reused.unwrap(), lease);

        let _beside = memory.obtain(4, 10, |_: &u8, _| true).unwrap();
        assert_eq!(Arc::strong_count(&holder), 2);
        let _instead = memory.obtain(1, 10, |_: &u8, _| true).unwrap();
        assert_eq!(Arc::strong_count(&holder), 1);
        assert!(memory.obtain(11, 10, |_: &u8, _| true).is_err());
    }
}
