//! A sandbox's life: it opens its keys, gives up its privileges, and then answers calls.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;

use nix::unistd::{Gid, Uid, dup2_stderr, dup2_stdout, setgroups, setresgid, setresuid};
use yescrypt_core::policy::{Prepared, Scheme};
use yescrypt_core::requests::check::Check;
use yescrypt_core::sys::sandbox;
use yescrypt_core::{Bytes, Context, Result};
use yescrypt_protocol::Reply;
use yescrypt_rom::{Hasher, wipe_stack};

use super::channel::{Answered, Channel, Report};
use super::keyring::Keyring;
use super::member::Member;
use crate::scheduling::ram::{Demand, LINGER, Ram, STALE, can_pair};
use crate::seeds::opener::Opener;
use crate::varlink::answer::Answer;
use crate::varlink::question::{Message, Method, Question};

/// The uid and gid of a sandbox. Debian reserves this id and systemd never hands it out, so no
/// other process can signal a sandbox. Applications themselves often run as `nobody`.
pub const ID: u32 = 65530;

/// What a sandbox may call beyond what hashing needs: reading its channel, and making salts.
const SYSTEM_CALLS: [libc::c_long; 3] = [libc::SYS_recvfrom, libc::SYS_ppoll, libc::SYS_getrandom];

/// Standard input is the channel to the service, and standard output leads to the opener.
pub fn run() -> io::Result<()> {
    let channel = Channel(io::stdin().as_fd().try_clone_to_owned()?.into());
    let keys = channel.receive_keys()?;
    Opener::inherited()?.install();
    let keyring = Keyring::open(&keys);
    wipe_stack();
    // This closes the ways to the opener and to the service's own standard error.
    Opener::uninstall();
    dup2_stdout(&channel.0)?;
    dup2_stderr(&channel.0)?;
    if let Err(why) = confine() {
        return channel.send_report(&Report::Failed(why.to_string()));
    }
    channel.send_report(&Report::Ready)?;

    let mut server = Server { keyring: &keyring, channel: &channel, ram: Ram::new(), allowance: 0 };
    loop {
        let served = server.serve_next();
        wipe_stack();
        match served {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            other => other?,
        }
        if server.ram.is_unwiped_after(STALE) || !channel.is_readable_within(LINGER) {
            server.ram.wipe();
        }
    }
}

/// Gives up root, and every system call that could reach a file, a segment or another process.
pub fn confine() -> Result<()> {
    let (uid, gid) = (Uid::from_raw(ID), Gid::from_raw(ID));
    let dropped = setgroups(&[]).and(setresgid(gid, gid, gid)).and(setresuid(uid, uid, uid));
    dropped.context(format_args!("cannot become uid {ID}")).map_err(|why| {
        why.cure("give yescryptd CAP_SETUID and CAP_SETGID, and in a container, map that id")
    })?;
    sandbox::enter(&SYSTEM_CALLS).context("cannot enter a seccomp filter")
}

/// What is left to do for a call that has been parsed and allowed.
enum Work {
    Report(Report),
    Hash(Box<Prepared>, Question),
    Verify(Box<Verification>),
}

struct Verification {
    question: Question,
    check: Check,
    /// The scheme under which a match should be hashed anew.
    upgrade: Option<Scheme>,
}

struct Server<'a> {
    keyring: &'a Keyring,
    channel: &'a Channel,
    ram: Ram,
    /// The bytes that the service has leased to this sandbox.
    allowance: u64,
}

impl Server<'_> {
    #[inline(never)]
    fn serve_next(&mut self) -> io::Result<()> {
        let (allowance, calls) = self.channel.receive_calls()?;
        self.allowance = allowance;
        let works: Vec<Work> =
            calls.iter().map(|call| self.begin(call).unwrap_or_else(Work::Report)).collect();
        if let [Work::Verify(first), Work::Verify(second)] = &works[..]
            && can_pair(&first.check, &second.check)
            && Demand::of([&first.check, &second.check]).total() <= allowance
        {
            return self.verify(&[first, second]);
        }
        for work in works {
            match work {
                Work::Report(report) => self.channel.send_report(&report)?,
                Work::Verify(verification) => self.verify(&[&verification])?,
                Work::Hash(prepared, question) => {
                    let hash = self.hash(&prepared, &question.password);
                    self.channel
                        .send_report(&hash.map_or_else(Answer::from, Answer::Hash).into())?
                }
            }
        }
        Ok(())
    }

    fn begin(&self, call: &Bytes) -> Result<Work, Report> {
        let question = match Message::parse(call) {
            Message::Question(question) => question,
            Message::Answered(answer) => return Err(answer.into()),
            Message::Oneway => return Err(Report::Answered(Answered::NOTHING)),
        };
        let member = Member::new(self.keyring, &question)?;
        Ok(match &question.method {
            Method::Hash => Work::Hash(member.hash()?.into(), question),
            Method::Verify { hash, rehash } => {
                let (check, upgrade) = member.verify(hash.as_deref(), *rehash)?;
                Work::Verify(Verification { question, check, upgrade }.into())
            }
        })
    }

    /// Runs `work` once the service has leased enough for it.
    fn with_ram<T>(&mut self, demand: Demand, work: impl FnOnce(&mut Hasher) -> T) -> Result<T> {
        if !self.ram.fits(demand, self.allowance) {
            self.ram = Ram::new();
        }
        if demand.total() > self.allowance {
            self.allowance = 0;
            self.channel.send_report(&Report::Needs(demand.total()))?;
            self.channel.receive_grant()?;
            self.allowance = demand.total();
        }
        Ok(self.ram.with(work))
    }

    fn hash(&mut self, prepared: &Prepared, password: &[u8]) -> Result<String> {
        let demand = Demand { in_hasher: prepared.setting.params().memory(), elsewhere: 0 };
        Ok(self.with_ram(demand, |hasher| prepared.hash(hasher, password))??.to_string())
    }

    fn verify(&mut self, group: &[&Verification]) -> io::Result<()> {
        let demand = Demand::of(group.iter().map(|one| &one.check));
        let checks: Vec<_> =
            group.iter().map(|one| (&one.check, &one.question.password[..])).collect();
        let replies = self.with_ram(demand, |hasher| Check::run_together(hasher, &checks));
        let replies = replies.unwrap_or_else(|too_large| vec![too_large.into(); group.len()]);
        for (verification, reply) in group.iter().zip(replies) {
            let answered = self.conclude(verification, reply);
            self.channel.send_report(&Report::Answered(answered))?;
        }
        Ok(())
    }

    fn conclude(&mut self, verification: &Verification, reply: Reply) -> Answered {
        let Verification { question, upgrade, .. } = verification;
        match (&question.method, reply) {
            (Method::Verify { hash: None, .. }, _) => Answer::Mismatch.into(),
            (_, Reply::Match { .. }) => self.renew(upgrade.as_ref(), &question.password),
            (_, Reply::Unavailable(why)) => Answer::Unavailable(why).into(),
            _ => Answer::Mismatch.into(),
        }
    }

    /// The answer for a match. The match stands even if the new hash cannot be made.
    fn renew(&mut self, upgrade: Option<&Scheme>, password: &[u8]) -> Answered {
        let renew = |scheme| self.hash(&self.keyring.policy.prepare_new(scheme)?, password);
        match upgrade.map(renew).transpose() {
            Ok(new_hash) => Answer::Match { new_hash }.into(),
            Err(why) => Answered {
                note: format!("a password matched, but its hash cannot be renewed: {why}"),
                ..Answer::Match { new_hash: None }.into()
            },
        }
    }
}
