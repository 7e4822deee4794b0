//! Where requests wait for a worker, and workers for a request.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use super::fairness::{Dropped, Lines, Party};
use crate::connections::connection::Connection;

/// If no worker comes free for this long, the logins that wait are better off at the helper.
const STALL: Duration = Duration::from_secs(5);

/// A request that can wait in a [`Queue`].
pub trait Waiting {
    fn party(&self) -> Party;
    fn connection(&self) -> &Connection;
}

struct State<T> {
    lines: Lines<T>,
    idle_workers: usize,
    /// When a worker last came for work.
    progressed: Instant,
}

impl<T> State<T> {
    fn take(&mut self) -> Option<T> {
        self.progressed = Instant::now();
        self.lines.take(SystemTime::now())
    }
}

pub struct Queue<T> {
    state: Mutex<State<T>>,
    work: Condvar,
}

impl<T: Waiting> Queue<T> {
    pub fn new(room: usize) -> Self {
        let state = State { lines: Lines::new(room), idle_workers: 0, progressed: Instant::now() };
        Self { state: Mutex::new(state), work: Condvar::new() }
    }

    /// A queue whose parties may each occupy `share` workers, which must call [`Self::finish`].
    pub fn with_share(room: usize, share: usize) -> Self {
        let queue = Self::new(room);
        queue.lock().lines.share = Some(share);
        queue
    }

    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Queues a request. If there is no room, gives the request that must go.
    pub fn admit(&self, request: T) -> Option<Dropped<T>> {
        let dropped = self.lock().lines.admit(request.party(), request);
        self.work.notify_one();
        dropped
    }

    /// The next request, as soon as there is one.
    pub fn next(&self) -> T {
        loop {
            if let Some(request) = self.next_within(Duration::from_secs(3600)) {
                return request;
            }
        }
    }

    /// The next request, if one comes within `patience`.
    pub fn next_within(&self, patience: Duration) -> Option<T> {
        let (mut state, deadline) = (self.lock(), Instant::now() + patience);
        loop {
            if let Some(request) = state.take() {
                return Some(request);
            }
            let left = deadline.checked_duration_since(Instant::now())?;
            let sleep = state.lines.next_due(SystemTime::now()).map_or(left, |due| due.min(left));
            state.idle_workers += 1;
            state = self.work.wait_timeout(state, sleep).unwrap_or_else(PoisonError::into_inner).0;
            state.idle_workers -= 1;
        }
    }

    /// A request that is waiting now, if no idle worker is about to take it.
    pub fn spare(&self) -> Option<T> {
        let mut state = self.lock();
        if state.idle_workers == 0 { state.take() } else { None }
    }

    /// As [`Self::spare`], for one party's next request, if `suits` accepts it.
    pub fn spare_from(&self, party: Party, suits: impl FnOnce(&T) -> bool) -> Option<T> {
        let mut state = self.lock();
        let must_wait = state.idle_workers == 0 || state.lines.has_its_share(party);
        if must_wait { state.lines.take_from(party, suits) } else { None }
    }

    /// Notes that a worker is done with a party, after this much time.
    pub fn finish(&self, party: Party, time: Duration) {
        self.lock().lines.finish(party, time);
        self.work.notify_one();
    }

    /// Charges an ordinary user for a guess. If it is too soon for one, parks the request instead.
    pub fn charge(&self, uid: u32, guess: T) -> Option<T> {
        let mut state = self.lock();
        if state.lines.charge(uid, SystemTime::now()) {
            return Some(guess);
        }
        state.lines.park(uid, guess, |guess| guess.connection().active);
        // A sleeping worker must learn when to wake.
        self.work.notify_one();
        None
    }

    /// Takes back the charge for what was no wrong guess.
    pub fn refund(&self, uid: u32) {
        self.lock().lines.refund(uid);
        self.work.notify_one();
    }

    /// Forgets the clients that have given up. The rest have nowhere else to go, so they wait.
    pub fn forget_hung_up(&self) {
        let stays = |request: &T| !request.connection().socket.has_hung_up();
        self.lock().lines.retain(SystemTime::now(), stays);
    }

    /// Forgets the clients that have given up. If the workers are stuck, it hangs up on the rest,
    /// so that logins try the helper. Gives the time since a worker was last free.
    pub fn sweep(&self) -> Duration {
        let mut state = self.lock();
        let stalled =
            if state.idle_workers > 0 { Duration::ZERO } else { state.progressed.elapsed() };
        let stays = |request: &T| stalled < STALL && !request.connection().socket.has_hung_up();
        state.lines.retain(SystemTime::now(), stays);
        stalled
    }

    pub fn waiting(&self) -> usize {
        self.lock().lines.waiting()
    }
}
