//! The threads that answer logins. They read the files afresh for each, so nothing is ever stale.

use std::time::Duration;

use yescrypt_core::policy::Policy;
use yescrypt_core::requests::caller::Role;
use yescrypt_core::requests::check::Check;
use yescrypt_core::requests::{Work, dispatch, earliest, log_refusal};
use yescrypt_core::{fault, log};
use yescrypt_protocol::{Action, Reply, Request, View};
use yescrypt_rom::wipe_stack;

use super::local::LocalNames;
use super::request::{Login, Pending, Task};
use crate::applications::worker::Applications;
use crate::reports::log_limit::on_behalf_of;
use crate::reports::statistics::Outcome;
use crate::scheduling::fairness::Dropped;
use crate::scheduling::queue::{Queue, Waiting};
use crate::scheduling::ram::{Demand, LINGER, Ram, STALE, can_pair};
use crate::shared::Shared;

pub struct Logins {
    shared: &'static Shared,
    /// The statistics count their queue too.
    applications: &'static Applications,
    /// The workers take from this queue.
    queue: Queue<Task>,
    /// Other threads take from this one, and look up the names that are not in the local files.
    lookups: Queue<Task>,
    local: LocalNames,
}

impl Logins {
    pub fn new(shared: &'static Shared, applications: &'static Applications, room: usize) -> Self {
        let (queue, lookups) = (Queue::new(room), Queue::new(room));
        Self { shared, applications, queue, lookups, local: LocalNames::default() }
    }

    pub fn admit(&self, login: Login) {
        self.admit_to(&self.queue, Task::New(login));
    }

    /// Puts a task in one of the queues, and answers whichever has no room there.
    fn admit_to(&self, queue: &Queue<Task>, task: Task) {
        let (refused, reply) = match queue.admit(task) {
            None => return,
            Some(Dropped::Overload(task)) => (task, Reply::Overloaded),
            // A flood of guesses must not refuse its user's right password, so the helper gets it.
            Some(Dropped::AmongGuesses(task)) => {
                (task, Reply::Unavailable("too many wrong guesses by this user are waiting".into()))
            }
        };
        self.answer(refused.into_login(), &reply, None, Duration::ZERO);
    }

    /// Forgets the clients that have given up, and gives the time since a worker was last free.
    pub fn sweep(&self) -> Duration {
        self.lookups.sweep();
        self.queue.sweep()
    }

    pub fn run_worker(&self) -> ! {
        loop {
            self.serve_next();
            wipe_stack();
            self.wipe_ram_after(STALE);
        }
    }

    /// Looks accounts up in a directory, which may hang, and hands their checks to the workers.
    pub fn run_lookups(&self) -> ! {
        loop {
            let login = self.lookups.next().into_login();
            let policy = login.policy();
            let pending = on_behalf_of(login.connection.user, || self.prepare(login, policy));
            if let Some(pending) = pending {
                self.admit_to(&self.queue, Task::LookedUp(pending.into()));
            }
            wipe_stack();
        }
    }

    fn wipe_ram_after(&self, time: Duration) {
        let memory = &self.shared.memory;
        while let Some((mut ram, lease)) = memory.take(|ram: &Ram| ram.is_unwiped_after(time)) {
            ram.wipe();
            memory.rest(ram, lease);
        }
    }

    #[inline(never)]
    fn serve_next(&self) {
        let task = self.queue.next_within(LINGER).unwrap_or_else(|| {
            self.wipe_ram_after(Duration::ZERO);
            self.queue.next()
        });
        let Some(first) = self.begin(task) else { return };
        match self.find_partner(&first) {
            None => self.hash(vec![first]),
            Some(second) if can_pair(&first.check, &second.check) => self.hash(vec![first, second]),
            Some(second) => {
                self.hash(vec![first]);
                self.hash(vec![second]);
            }
        }
    }

    /// Another check that is waiting, if this worker's share of the RAM would hold two.
    fn find_partner(&self, first: &Pending) -> Option<Pending> {
        let (bytes, config) = (Demand::of([&first.check]).total(), &first.policy.config);
        let budget = self.shared.memory.budget(config);
        if !first.check.interleaves() || !self.shared.has_room_for_pairs(bytes, budget) {
            return None;
        }
        // Try twice, because each login also asks about its account, which takes no hash.
        for _ in 0..2 {
            if let Some(second) = self.begin(self.queue.spare()?) {
                return Some(second);
            }
        }
        None
    }

    /// The task's check, unless it needs none or has gone to be looked up.
    fn begin(&self, task: Task) -> Option<Pending> {
        if task.connection().socket.has_hung_up() {
            return None;
        }
        let login = match task {
            Task::LookedUp(pending) => return Some(*pending),
            Task::New(login) => login,
        };
        let policy = login.policy();
        if !self.local.suffice_for(&login, &policy.config) {
            self.admit_to(&self.lookups, Task::New(login));
            return None;
        }
        on_behalf_of(login.connection.user, || self.prepare(login, policy))
    }

    /// Does all that comes before hashing. Most requests that check no password end here.
    fn prepare(&self, mut login: Login, policy: Policy) -> Option<Pending> {
        let (caller, uid) = (&login.connection.caller, login.connection.caller.uid);
        let role = match login.request() {
            Ok(request) => caller.role(&policy.config, request.user),
            Err(why) => {
                log::notice(format_args!("dropped a request: {why}; caller uid={uid}"));
                Err(fault!(Invalid, "{why}"))
            }
        };
        let role = match role {
            Ok(role) => role,
            Err(why) => {
                self.answer(login, &why.into(), None, Duration::ZERO);
                return None;
            }
        };
        let is_guess = matches!(login.request(), Ok(Request { action: Action::Verify { .. }, .. }));
        let charged = is_guess && matches!(role, Role::Ordinary(_));
        if charged {
            login = self.queue.charge(uid, Task::New(login))?.into_login();
        }

        let request = login.request().ok()?;
        let is_same_view = request.view == View::here();
        let reply = match is_same_view.then(|| dispatch(&policy, role, &request)) {
            None => Reply::OtherFiles,
            Some(Work::Reply(reply)) => reply,
            Some(Work::Change(_)) => Reply::Denied,
            Some(Work::Statistics) => {
                let logins = self.queue.waiting() + self.lookups.waiting();
                let queued = logins + self.applications.waiting();
                Reply::Statistics(self.shared.statistics.report(self.shared.workers, queued))
            }
            Some(Work::Check(check, field)) => {
                return Some(Pending { login, policy, role, check, field });
            }
        };
        if charged {
            self.queue.refund(uid);
        }
        // None of these is a verdict. The module goes on to the helper, which takes the usual time.
        self.answer(login, &reply, None, Duration::ZERO);
        None
    }

    fn hash(&self, group: Vec<Pending>) {
        let memory = &self.shared.memory;
        let demand = Demand::of(group.iter().map(|one| &one.check));
        let budget = memory.budget(&group[0].policy.config);
        let checks: Vec<_> =
            group.iter().map(|one| (&one.check, one.request().password())).collect();
        let suits = |ram: &Ram, allowance: u64| ram.fits(demand, allowance);
        let replies = match memory.obtain(demand.total(), budget, suits) {
            Ok((ram, lease)) => {
                let mut ram = ram.unwrap_or_else(Ram::new);
                let replies = ram.with(|hasher| Check::run_together(hasher, &checks));
                memory.rest(ram, lease);
                replies
            }
            // A decoy gets this reply too, so that the helper spends the same time on both.
            Err(too_large) => vec![too_large.into(); group.len()],
        };
        for (pending, reply) in group.into_iter().zip(replies) {
            on_behalf_of(pending.login.connection.user, || self.conclude(pending, reply));
        }
    }

    fn conclude(&self, pending: Pending, mut reply: Reply) {
        if let Reply::Match { rehash_due } = &mut reply {
            *rehash_due = pending.is_due_a_rehash();
            if let Role::Ordinary(uid) = pending.role {
                self.queue.refund(uid);
            }
        }
        let delay = match reply {
            Reply::Unavailable(_) => Duration::ZERO,
            _ => earliest(&pending.policy.config, pending.role, &pending.request(), &reply),
        };
        let latency = pending.login.connection.active.elapsed();
        self.answer(pending.login, &reply, Some(latency), delay);
    }

    /// Sends `reply`, no sooner than `delay` after the request came.
    fn answer(&self, login: Login, reply: &Reply, latency: Option<Duration>, delay: Duration) {
        let request = login.request();
        if let Ok(request) = request {
            log_refusal(login.connection.caller.uid, request.user, reply);
        }
        if !matches!(request, Ok(Request { action: Action::Probe, .. })) {
            self.shared.statistics.count(Outcome::of(reply), latency);
        }
        let due = login.connection.active + delay;
        self.shared.delayed.answer_at(due, login.connection, reply.encode());
    }
}
