//! The threads that take applications' calls to sandboxes, and bring the answers back.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use yescrypt_core::secrets::Secrets;
use yescrypt_core::{Bytes, Context, Result, fault, log};
use yescrypt_rom::{KeyId, wipe_stack};

use super::index::{Latest, Rights};
use super::process::Sandbox;
use super::refusals::Refusals;
use crate::connections::connection::Connection;
use crate::reports::log_limit::on_behalf_of;
use crate::reports::statistics::Outcome;
use crate::sandbox::channel::{Answered, Report};
use crate::scheduling::fairness::{Dropped, Party};
use crate::scheduling::memory::Lease;
use crate::scheduling::queue::{Queue, Waiting};
use crate::seeds::opener::Opener;
use crate::shared::Shared;
use crate::varlink::answer::Answer;

/// A message from a caller who is in an application's group. Only a sandbox looks inside it.
pub struct Call {
    pub connection: Connection,
    pub message: Bytes,
    pub rights: Rights,
}

impl Waiting for Call {
    fn party(&self) -> Party {
        let groups = BuildHasherDefault::<DefaultHasher>::new().hash_one(&self.rights.groups);
        Party::Application(self.connection.user, groups)
    }

    fn connection(&self) -> &Connection {
        &self.connection
    }
}

pub struct Applications {
    shared: &'static Shared,
    queue: Queue<Call>,
    index: Latest,
    refusals: Refusals,
}

impl Applications {
    pub fn new(shared: &'static Shared, room: usize) -> Self {
        Self {
            shared,
            queue: Queue::with_share(room, shared.workers),
            index: Latest::default(),
            refusals: Refusals::default(),
        }
    }

    /// The caller's rights, or the answer for a caller who has none.
    pub fn rights_of(&self, connection: &Connection) -> Result<Rights, Answer> {
        Rights::of(&connection.caller, self.index.current())
            .map_err(|index| Answer::Denied { reason: index.why_denied() })
    }

    pub fn admit(&self, call: Call) {
        if let Some(Dropped::Overload(call) | Dropped::AmongGuesses(call)) = self.queue.admit(call)
        {
            self.answer(call.connection, Answer::Overloaded.into());
        }
    }

    pub fn waiting(&self) -> usize {
        self.queue.waiting()
    }

    /// Forgets the clients that have given up, and ends the sandboxes that hold outdated files.
    pub fn sweep(&self) {
        self.queue.forget_hung_up();
        let Some(index) = self.index.refresh() else { return };
        let is_outdated = |sandbox: &Sandbox| !Arc::ptr_eq(&sandbox.rights.index, &index);
        while self.shared.memory.take(is_outdated).is_some() {}
    }

    pub fn run_worker(&self, opener: &Opener) -> ! {
        loop {
            self.serve_next(opener);
            wipe_stack();
        }
    }

    #[inline(never)]
    fn serve_next(&self, opener: &Opener) {
        let first = self.queue.next();
        if first.connection.socket.has_hung_up() {
            return self.queue.finish(first.party(), Duration::ZERO);
        }
        let (party, rights, start) = (first.party(), first.rights.clone(), Instant::now());
        let (usual, budget) = (rights.index.usual_memory, self.budget(&rights));
        let pairs = self.shared.has_room_for_pairs(usual, budget);
        let mut calls = vec![first];
        if pairs {
            calls.extend(self.queue.spare_from(party, |next| next.rights == rights));
        }
        let bytes = if pairs { 2 * usual } else { usual.min(budget) };
        let answers = self.ask_a_sandbox(&calls, bytes, opener);
        self.queue.finish(party, start.elapsed());
        for (call, answered) in calls.into_iter().zip(answers) {
            self.record(&call.connection, &answered);
            let delay = self.refusals.delay(&rights.groups, &rights.index.config, &answered);
            self.shared.delayed.answer_at(start + delay, call.connection, answered.message);
        }
    }

    fn budget(&self, rights: &Rights) -> u64 {
        self.shared.memory.budget(&rights.index.config)
    }

    /// Gives an answer for each call. All have the same rights, and get `bytes` to start with.
    fn ask_a_sandbox(&self, calls: &[Call], bytes: u64, opener: &Opener) -> Vec<Answered> {
        let rights = &calls[0].rights;
        let mut may_reuse = true;
        loop {
            let suits = |sandbox: &Sandbox, _| may_reuse && sandbox.rights == *rights;
            let obtained = self.shared.memory.obtain(bytes, self.budget(rights), suits);
            let is_reused = matches!(obtained, Ok((Some(_), _)));
            let answers = obtained.and_then(|(sandbox, lease)| {
                let sandbox = sandbox.map_or_else(|| Sandbox::start(rights, opener), Ok)?;
                self.converse(sandbox, lease, calls)
            });
            let answers = answers.unwrap_or_else(|why| vec![Answer::from(why).into(); calls.len()]);
            // A sandbox that has rested may have died, or may hold a fault that has been cured.
            if !is_reused || !answers.iter().any(Answered::is_unavailable) {
                return answers;
            }
            may_reuse = false;
        }
    }

    /// Has a sandbox answer the calls. It is kept for later calls only if nothing was unavailable.
    fn converse(
        &self,
        mut sandbox: Sandbox,
        lease: Lease,
        calls: &[Call],
    ) -> Result<Vec<Answered>> {
        let (memory, rights) = (&self.shared.memory, &calls[0].rights);
        let messages = calls.iter().map(|call| &call.message[..]);
        sandbox.channel.send_calls(lease.bytes(), messages).context("cannot reach a sandbox")?;
        let (mut lease, mut answers) = (Some(lease), Vec::new());
        while answers.len() < calls.len() {
            match sandbox.report()? {
                Report::Answered(answered) => answers.push(answered),
                Report::LacksKey(id) => answers.push(explain_missing_key(rights, id).into()),
                Report::Needs(bytes) => {
                    // The sandbox has freed its RAM. Workers who kept their leases while they
                    // waited for more could wait for each other for ever.
                    drop(lease.take());
                    let granted = memory.obtain(bytes, self.budget(rights), |_: &Sandbox, _| false);
                    let refusal = granted.map(|(_, granted)| lease = Some(granted)).err();
                    sandbox.channel.send_grant(refusal).context("cannot reach a sandbox")?;
                }
                Report::Ready | Report::Failed(_) => {
                    return Err(fault!(System, "a sandbox has sent the wrong report"));
                }
            }
        }
        match lease {
            Some(lease) if !answers.iter().any(Answered::is_unavailable) => {
                memory.rest(sandbox, lease)
            }
            _ => drop(sandbox),
        }
        Ok(answers)
    }

    /// Logs and counts an answer, and sends it.
    pub fn answer(&self, connection: Connection, answered: Answered) {
        self.record(&connection, &answered);
        self.shared.connections.answer(connection, answered.message);
    }

    pub fn record(&self, connection: &Connection, Answered { outcome, note, .. }: &Answered) {
        let uid = connection.caller.uid;
        on_behalf_of(connection.user, || match outcome {
            _ if note.is_empty() => (),
            Outcome::Denied => {
                log::notice(format_args!("refused an application: {note}; caller uid={uid}"))
            }
            _ => log::error(format_args!("cannot serve an application: {note}; caller uid={uid}")),
        });
        let took_a_hash = matches!(outcome, Outcome::Hashed | Outcome::Wrong);
        self.shared.statistics.count(*outcome, took_a_hash.then(|| connection.active.elapsed()));
    }
}

/// The answer for a hash whose key the sandbox does not have.
fn explain_missing_key(rights: &Rights, id: KeyId) -> Answer {
    if let Some((name, _)) = rights.index.find_key(id).find(|(_, label)| rights.allows(label)) {
        let changed = || fault!(Busy, "key {name} has just changed").cure("try again");
        let fault = Secrets::read().key(name).err().unwrap_or_else(changed);
        return fault.within(format_args!("the hash needs key {id}")).into();
    }
    let Some((name, label)) = rights.index.find_key(id).next() else {
        let fault = fault!(Absent, "the hash needs key {id}, which is missing here or damaged");
        return fault.cure("run `yescryptctl import`").into();
    };
    let reason = match &label.group {
        Some(group) => format!("it is not in group {group}, which owns the hash's key {name}"),
        None => format!("the hash is under the site key {name}, which no application may use"),
    };
    Answer::Denied { reason }
}
