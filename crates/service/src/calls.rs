//! What a worker does for an application's call, before and after its check.
#![forbid(unsafe_code)]

use yescrypt_core::policy::Prepared;
use yescrypt_core::{Result, log};
use yescrypt_protocol::Reply;

use crate::pool::Demand;
use crate::rights::Member;
use crate::shared::Service;
use crate::snapshot::Snapshot;
use crate::task::{Call, Verification};
use crate::varlink::answer::Answer;
use crate::varlink::question::Method;

/// The call's check, unless it has been answered without one.
pub fn begin(service: &Service, mut call: Call) -> Option<Verification> {
    let snapshot = service.latest.current();
    let member = Member::new(&snapshot, &call.connection.caller, &call.question);
    call.connection.is_member = member.is_ok();
    let answer = match (member, &call.question.method) {
        (Err(refusal), _) => refusal,
        (Ok(member), Method::Hash) => match member.hash() {
            Ok(new) => {
                hash(service, &snapshot, &new, &call).map_or_else(Answer::from, Answer::Hash)
            }
            Err(refusal) => refusal,
        },
        (Ok(member), Method::Verify { hash, rehash }) => {
            match member.verify(hash.as_deref(), *rehash) {
                Ok((check, upgrade)) => {
                    return Some(Verification { call, snapshot, check, upgrade });
                }
                Err(refusal) => refusal,
            }
        }
    };
    finish(service, call, &answer);
    None
}

/// Answers a call whose check gave `reply`.
pub fn conclude(service: &Service, verification: Verification, reply: Reply) {
    let Verification { call, snapshot, upgrade, .. } = verification;
    let answer = match (&call.question.method, reply) {
        (Method::Verify { hash: None, .. }, _) => Answer::Mismatch,
        (_, Reply::Match { .. }) => {
            let renew =
                |scheme| hash(service, &snapshot, &snapshot.policy.prepare_new(&scheme)?, &call);
            let failed = |why| log::error(format_args!("cannot renew a hash that matched: {why}"));
            Answer::Match { new_hash: upgrade.and_then(|to| renew(to).map_err(failed).ok()) }
        }
        (_, Reply::Unavailable(why)) => Answer::Unavailable(why),
        _ => Answer::Mismatch,
    };
    finish(service, call, &answer);
}

fn hash(
    service: &Service,
    snapshot: &Snapshot,
    prepared: &Prepared,
    call: &Call,
) -> Result<String> {
    let demand = Demand::Hasher(prepared.setting.params().memory());
    let (budget, password) =
        (service.pool.budget(&snapshot.policy.config), &call.question.password);
    Ok(service.pool.with(demand, budget, |hasher| prepared.hash(hasher, password))??.to_string())
}

fn finish(service: &Service, Call { connection, question }: Call, answer: &Answer) {
    drop(question);
    let uid = connection.caller.uid;
    match answer {
        Answer::Denied => log::notice(format_args!("refused an application; caller uid={uid}")),
        Answer::Unavailable(why) => {
            log::error(format_args!("cannot serve an application: {why}; caller uid={uid}"));
            // The very next call should see the cure.
            service.latest.forget();
        }
        _ => (),
    }
    let took_a_hash = matches!(answer, Answer::Hash(_) | Answer::Match { .. } | Answer::Mismatch);
    let latency = took_a_hash.then(|| connection.active.elapsed());
    service.statistics.count(&answer.counted_as(), latency);
    service.idle.answer(connection, answer);
}
