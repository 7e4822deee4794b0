//! Answering requests. Files are read afresh for each, so nothing is ever stale.

use std::time::Duration;

use yescrypt_host::policy::Policy;
use yescrypt_host::requests::caller::Role;
use yescrypt_host::requests::check::Check;
use yescrypt_host::requests::{Work, dispatch, log_refusal, rehash};
use yescrypt_host::size::Size;
use yescrypt_host::{Bytes, fault, log};
use yescrypt_protocol::{Action, Reply, Request, View};
use yescrypt_rom::wipe_stack;

use crate::client::Client;
use crate::pool::Demand;
use crate::shared::Service;

/// A request that now needs only its hash.
struct Pending {
    client: Client,
    policy: Policy,
    role: Role,
    check: Check,
    field: Option<Bytes>,
}

impl Pending {
    fn request(&self) -> Request<'_> {
        self.client.request().expect("only a well-formed request is pending")
    }

    fn memory(&self) -> u64 {
        self.check.params().map_or(0, |params| params.memory())
    }

    fn pairs_with(&self, other: &Self) -> bool {
        other.check.interleaves() && other.check.params() == self.check.params()
    }

    fn is_due_a_rehash(&self) -> bool {
        let (Role::Root, Some(field)) = (self.role, &self.field) else { return false };
        let (user, password) = (self.request().user, self.request().password());
        rehash::wanted(&self.policy, user, field, password).is_some()
            && rehash::is_local(user, field)
    }
}

pub fn run(service: &Service) -> ! {
    loop {
        serve_next(service);
        wipe_stack();
    }
}

#[inline(never)]
fn serve_next(service: &Service) {
    let Some(first) = begin(service, service.queue.next()) else { return };
    let Some(second) = find_partner(service, &first) else { return hash(service, &[first]) };
    if first.pairs_with(&second) {
        hash(service, &[first, second]);
    } else {
        hash(service, &[first]);
        hash(service, &[second]);
    }
}

/// Another check that is waiting, if this worker's share of the RAM would hold two.
fn find_partner(service: &Service, first: &Pending) -> Option<Pending> {
    let share = service.pool.budget(&first.policy.config) / service.workers as u64;
    if !first.check.interleaves() || 2 * first.memory() > share {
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

/// Does all that comes before hashing. Most other requests end here.
fn begin(service: &Service, client: Client) -> Option<Pending> {
    if client.has_hung_up() {
        return None;
    }
    let policy = Policy::read();
    let role = client.caller.role(&policy.config);
    let is_guess = matches!(client.request(), Ok(Request { action: Action::Verify { .. }, .. }));
    let charged = is_guess && matches!(role, Role::Ordinary(_));
    let client = if charged { service.queue.charge(client)? } else { client };

    let reply = match client.request() {
        Err(why) => {
            log::notice(format_args!("dropped a request: {why}; caller uid={}", client.caller.uid));
            Reply::Unavailable(why.to_string())
        }
        Ok(Request { view, .. }) if view != View::here() => Reply::OtherFiles,
        Ok(request) => match dispatch(&policy, role, &request) {
            Work::Reply(reply) => reply,
            Work::Change(_) => Reply::Denied,
            Work::Statistics => Reply::Statistics(
                service.statistics.report(service.workers, service.queue.waiting()),
            ),
            Work::Check(check, field) => {
                return Some(Pending { client, policy, role, check, field });
            }
        },
    };
    if charged {
        service.queue.refund(client.caller.uid);
    }
    answer(service, &client, &reply, None);
    None
}

fn hash(service: &Service, group: &[Pending]) {
    let first = &group[0];
    let bytes = first.memory() * group.len() as u64;
    let budget = service.pool.budget(&first.policy.config);
    let demand =
        if first.check.interleaves() { Demand::Hasher(bytes) } else { Demand::Elsewhere(bytes) };
    let checks: Vec<_> = group.iter().map(|one| (&one.check, one.request().password())).collect();
    let replies = service.pool.with(demand, budget, |hasher| Check::run_together(hasher, &checks));
    let too_large = || {
        let (bytes, budget) = (Size(bytes), Size(budget));
        let fault = fault!(Refused, "the hash needs {bytes}, and yescryptd has {budget}");
        // For a decoy too: the helper must then spend the same time on both.
        vec![fault.cure("raise service_memory").into(); group.len()]
    };

    for (pending, mut reply) in group.iter().zip(replies.unwrap_or_else(too_large)) {
        if let Reply::Match { rehash_due } = &mut reply {
            *rehash_due = pending.is_due_a_rehash();
            if let Role::Ordinary(uid) = pending.role {
                service.queue.refund(uid);
            }
        }
        answer(service, &pending.client, &reply, Some(pending.client.arrived.elapsed()));
    }
}

fn answer(service: &Service, client: &Client, reply: &Reply, latency: Option<Duration>) {
    if let Ok(request) = client.request() {
        log_refusal(client.caller.uid, request.user, reply);
    }
    service.statistics.count(reply, latency);
    client.send(reply);
}
