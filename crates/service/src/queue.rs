//! Where requests wait for a worker, and workers for a request.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use yescrypt_protocol::Reply;

use crate::client::Client;
use crate::fairness::{Dropped, Lines};
use crate::task::Task;

/// If no worker comes free for this long, the helper will be quicker.
const STALL: Duration = Duration::from_secs(5);

struct State {
    lines: Lines<Task>,
    idle_workers: usize,
    /// When a worker last came for work.
    progressed: Instant,
}

impl State {
    fn take(&mut self) -> Option<Task> {
        self.progressed = Instant::now();
        self.lines.take(SystemTime::now())
    }
}

pub struct Queue {
    state: Mutex<State>,
    work: Condvar,
}

impl Queue {
    pub fn new(connections: usize) -> Self {
        let lines = Lines::new(connections / 2);
        let state = State { lines, idle_workers: 0, progressed: Instant::now() };
        Self { state: Mutex::new(state), work: Condvar::new() }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Queues a request. If there is no room, gives the request that must go, and its reply.
    pub fn admit(&self, task: Task) -> Option<(Task, Reply)> {
        let dropped = self.lock().lines.admit(task.party(), task);
        self.work.notify_one();
        match dropped? {
            Dropped::Overload(task) => Some((task, Reply::Overloaded)),
            // A flood of guesses must not refuse its user's right password, so the helper gets it.
            Dropped::AmongGuesses(task) => {
                let why = "too many wrong guesses by this user are waiting";
                Some((task, Reply::Unavailable(why.into())))
            }
        }
    }

    /// The next request, as soon as there is one.
    pub fn next(&self) -> Task {
        let mut state = self.lock();
        loop {
            if let Some(task) = state.take() {
                return task;
            }
            let sleep =
                state.lines.next_due(SystemTime::now()).unwrap_or(Duration::from_secs(3600));
            state.idle_workers += 1;
            state = self.work.wait_timeout(state, sleep).unwrap_or_else(PoisonError::into_inner).0;
            state.idle_workers -= 1;
        }
    }

    /// A request that is waiting now, if no idle worker is about to take it.
    pub fn spare(&self) -> Option<Task> {
        let mut state = self.lock();
        if state.idle_workers == 0 { state.take() } else { None }
    }

    /// Charges an ordinary user for a guess. If it is too soon for one, parks the request instead.
    pub fn charge(&self, client: Client) -> Option<Client> {
        let (mut state, uid) = (self.lock(), client.caller.uid);
        if state.lines.charge(uid, SystemTime::now()) {
            return Some(client);
        }
        state.lines.park(uid, Task::New(client), Task::arrived);
        // A sleeping worker must learn when to wake.
        self.work.notify_one();
        None
    }

    /// Takes back the charge for what was no wrong guess.
    pub fn refund(&self, uid: u32) {
        self.lock().lines.refund(uid);
        self.work.notify_one();
    }

    /// Forgets those who have given up, and if the workers are stuck, hangs up on the rest so
    /// that they try the helper. Gives the time since a worker was last free.
    pub fn sweep(&self) -> Duration {
        let mut state = self.lock();
        let stalled =
            if state.idle_workers > 0 { Duration::ZERO } else { state.progressed.elapsed() };
        state.lines.retain(SystemTime::now(), |task| stalled < STALL && !task.has_hung_up());
        stalled
    }

    pub fn waiting(&self) -> usize {
        self.lock().lines.waiting()
    }
}
