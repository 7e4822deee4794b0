//! Every request, to the setuid helper or to `yescryptd`, is sorted here.

use std::time::Duration;

use yescrypt_protocol::{Action, Change, Escaped, Reply, Request};

use super::caller::Role;
use super::check::Check;
use crate::accounts::lookup::{Entry, Local};
use crate::policy::config::Config;
use crate::policy::{HashField, Policy};
use crate::{Bytes, Context, Result, log};

/// What is left to do for a request that its caller may make.
pub enum Work<'a> {
    Reply(Reply),
    /// To check a password, against this hash field unless it is a decoy or a probe.
    Check(Check, Option<Bytes>),
    /// To change a password, which only the helper can.
    Change(Change<'a>),
    /// To tell the counters, which only the service has.
    Statistics,
}

/// Does all of a request that needs no hashing and no writing.
pub fn dispatch<'a>(policy: &Policy, role: Role, request: &Request<'a>) -> Work<'a> {
    sort(policy, role, request).unwrap_or_else(Work::Reply)
}

fn sort<'a>(policy: &Policy, role: Role, request: &Request<'a>) -> Result<Work<'a>, Reply> {
    let (user, may_ask) = (request.user, |uid: u32| role.may_ask_about(uid));
    let state = match request.action {
        Action::State => Entry::find(user, may_ask)?.state(),
        Action::LocalState => Local::find(user, may_ask)?.entry(user)?.state(),
        Action::Verify { password, allow_empty } => {
            let password = password.filter(|password| allow_empty || !password.is_empty());
            return prepare_check(policy, role, user, password);
        }
        _ if role != Role::Root => return Err(Reply::Denied),
        Action::Probe => {
            let field = Entry::find(user, may_ask)?.field;
            return Ok(Work::Check(Check::against(policy, &field, request.password())?, None));
        }
        Action::Change(change) => return Ok(Work::Change(change)),
        Action::Statistics => return Ok(Work::Statistics),
    };
    Ok(Work::Reply(Reply::State(state)))
}

/// `password` is `None` if it can match nothing.
fn prepare_check(
    policy: &Policy,
    role: Role,
    user: &[u8],
    password: Option<&[u8]>,
) -> Result<Work<'static>, Reply> {
    let decoy = |reply: Reply| Ok(Work::Check(Check::decoy(policy, reply), None));
    let field = match Entry::find(user, |uid| role.may_ask_about(uid)) {
        Err(Reply::UnknownUser) => return decoy(Reply::UnknownUser),
        found => found?.field,
    };
    let (user, locked) = (Escaped(user), matches!(field[..], [b'!' | b'*', ..]));
    if !locked && matches!(HashField::of(&field), HashField::Unusable) {
        log::error(format_args!(
            "user {user} has a hash that is damaged or of an unknown method; set a new password"
        ));
    }
    let Some(password) = password else { return decoy(Reply::Mismatch) };
    let check = Check::against(policy, &field, password);
    Ok(Work::Check(check.context(format_args!("cannot check user {user}"))?, Some(field)))
}

/// How long after its request a reply may leave. Refusals all take one time, so that they show
/// neither which accounts exist nor what their hashes cost. Ordinary users can ask only about
/// themselves, so they need no delay.
pub fn earliest(config: &Config, role: Role, request: &Request<'_>, reply: &Reply) -> Duration {
    match (role, request.action, reply) {
        (Role::Ordinary(_), ..) | (.., Reply::Match { .. }) => Duration::ZERO,
        (_, Action::Verify { .. }, _) => config.refusal_time,
        _ => Duration::ZERO,
    }
}

/// Logs what a caller who is not root got wrong. They may have gone round PAM, which logs the rest.
pub fn log_refusal(uid: u32, user: &[u8], reply: &Reply) {
    let what = match reply {
        Reply::Mismatch if uid != 0 => "password check failed for",
        Reply::Denied => "refused a request about",
        _ => return,
    };
    log::notice(format_args!("{what} user ({}); caller uid={uid}", Escaped(user)));
}
