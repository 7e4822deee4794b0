//! Answering requests. Files are read afresh for each login, so nothing is ever stale.

use std::time::Duration;

use yescrypt_core::policy::Policy;
use yescrypt_core::requests::caller::Role;
use yescrypt_core::requests::check::Check;
use yescrypt_core::requests::{Work, dispatch, earliest, log_refusal};
use yescrypt_core::{fault, log};
use yescrypt_protocol::{Action, Reply, Request, View};
use yescrypt_rom::wipe_stack;

use crate::calls;
use crate::client::Client;
use crate::pool::Demand;
use crate::shared::Service;
use crate::task::{Pending, Ready, Task};

pub fn run(service: &Service) -> ! {
    loop {
        serve_next(service);
        wipe_stack();
    }
}

/// Looks accounts up in a directory, which may hang, and hands their checks back to the workers.
pub fn run_lookups(service: &Service) -> ! {
    loop {
        if let Task::New(client) = service.lookups.next()
            && let Some(pending) = prepare(service, client, Policy::read())
        {
            service.admit(&service.queue, Task::Prepared(pending.into()));
        }
        wipe_stack();
    }
}

#[inline(never)]
fn serve_next(service: &Service) {
    let Some(first) = begin(service, service.queue.next()) else { return };
    let Some(second) = find_partner(service, &first) else { return hash(service, vec![first]) };
    if first.pairs_with(&second) {
        hash(service, vec![first, second]);
    } else {
        hash(service, vec![first]);
        hash(service, vec![second]);
    }
}

/// Another check that is waiting, if this worker's share of the RAM would hold two.
fn find_partner(service: &Service, first: &Ready) -> Option<Ready> {
    let share = service.pool.budget(first.config()) / service.workers as u64;
    if !first.check().interleaves() || 2 * first.memory() > share {
        return None;
    }
    // Twice, because a login asks about its account too.
    for _ in 0..2 {
        if let Some(second) = begin(service, service.queue.spare()?) {
            return Some(second);
        }
    }
    None
}

/// The task's check, unless it needs none or has gone to be looked up.
fn begin(service: &Service, task: Task) -> Option<Ready> {
    if task.has_hung_up() {
        return None;
    }
    let (client, policy) = match task {
        Task::Prepared(pending) => return Some(Ready::Login(pending)),
        Task::Call(call) => return Some(Ready::Application(calls::begin(service, *call)?.into())),
        Task::New(client) => (client, Policy::read()),
    };
    if !service.local.suffice_for(&client, &policy.config) {
        service.admit(&service.lookups, Task::New(client));
        return None;
    }
    Some(Ready::Login(prepare(service, client, policy)?.into()))
}

/// Does all that comes before hashing. Most other requests end here.
fn prepare(service: &Service, client: Client, policy: Policy) -> Option<Pending> {
    let role = match client.request() {
        Ok(request) => client.caller.role(&policy.config, request.user),
        Err(why) => {
            log::notice(format_args!("dropped a request: {why}; caller uid={}", client.caller.uid));
            Err(fault!(Invalid, "{why}"))
        }
    };
    let role =
        role.map_err(|why| answer(service, &client, why.into(), None, Duration::ZERO)).ok()?;
    let is_guess = matches!(client.request(), Ok(Request { action: Action::Verify { .. }, .. }));
    let charged = is_guess && matches!(role, Role::Ordinary(_));
    let client = if charged { service.queue.charge(client)? } else { client };

    let request = client.request().ok()?;
    let reply = match (request.view == View::here()).then(|| dispatch(&policy, role, &request)) {
        None => Reply::OtherFiles,
        Some(Work::Reply(reply)) => reply,
        Some(Work::Change(_)) => Reply::Denied,
        Some(Work::Statistics) => {
            let queued = service.queue.waiting() + service.lookups.waiting();
            Reply::Statistics(service.statistics.report(service.workers, queued))
        }
        Some(Work::Check(check, field)) => {
            return Some(Pending { client, policy, role, check, field });
        }
    };
    if charged {
        service.queue.refund(client.caller.uid);
    }
    // None of these is a verdict. The module goes on to the helper, which takes the usual time.
    answer(service, &client, reply, None, Duration::ZERO);
    None
}

fn hash(service: &Service, group: Vec<Ready>) {
    let first = &group[0];
    let bytes = group.iter().map(Ready::memory).sum();
    let budget = service.pool.budget(first.config());
    let demand =
        if first.check().interleaves() { Demand::Hasher(bytes) } else { Demand::Elsewhere(bytes) };
    let checks: Vec<_> = group.iter().map(|one| (one.check(), one.password())).collect();
    let replies = service.pool.with(demand, budget, |hasher| Check::run_together(hasher, &checks));
    // For a decoy too: the helper must then spend the same time on both.
    let replies = replies.unwrap_or_else(|too_large| vec![too_large.into(); group.len()]);
    for (ready, reply) in group.into_iter().zip(replies) {
        match ready {
            Ready::Login(pending) => conclude(service, &pending, reply),
            Ready::Application(verification) => calls::conclude(service, *verification, reply),
        }
    }
}

fn conclude(service: &Service, pending: &Pending, mut reply: Reply) {
    if let Reply::Match { rehash_due } = &mut reply {
        *rehash_due = pending.is_due_a_rehash();
        if let Role::Ordinary(uid) = pending.role {
            service.queue.refund(uid);
        }
    }
    let delay = match reply {
        Reply::Unavailable(_) => Duration::ZERO,
        _ => earliest(&pending.policy.config, pending.role, &pending.request(), &reply),
    };
    answer(service, &pending.client, reply, Some(pending.client.arrived.elapsed()), delay);
}

fn answer(
    service: &Service,
    client: &Client,
    reply: Reply,
    latency: Option<Duration>,
    delay: Duration,
) {
    let request = client.request();
    if let Ok(request) = request {
        log_refusal(client.caller.uid, request.user, &reply);
    }
    if !matches!(request, Ok(Request { action: Action::Probe, .. })) {
        service.statistics.count(&reply, latency);
    }
    service.delay.send_at(client.arrived + delay, &client.stream, reply);
}
