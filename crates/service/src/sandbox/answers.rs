//! Answering calls, within the RAM that the service has leased to this sandbox.

use std::io;
use std::time::Duration;

use nix::time::ClockId;
use yescrypt_core::policy::Prepared;
use yescrypt_core::requests::check::Check;
use yescrypt_core::{Bytes, Result};
use yescrypt_hashes::convert::outcome::NewHash;
use yescrypt_hashes::wrapping::Wrapping;
use yescrypt_protocol::Reply;
use yescrypt_rom::Hasher;

use super::channel::{Answered, Channel, Report};
use super::keyring::Keyring;
use super::member::{Member, Protected, Trial};
use super::stored::Renewal;
use crate::scheduling::ram::{Demand, Ram, can_pair};
use crate::varlink::answer::Answer;
use crate::varlink::question::{Message, Method, Question};

/// What is left to do for a call that has been parsed and allowed.
enum Work {
    Report(Report),
    Hash { prepared: Box<Prepared>, password: Bytes, slow: bool },
    Wrap(Box<NewHash>),
    Verify(Box<Verification>),
}

struct Verification {
    question: Question,
    trial: Trial,
}

pub struct Server<'a> {
    keyring: &'a Keyring,
    channel: &'a Channel,
    pub ram: Ram,
    /// The bytes that the service has leased to this sandbox.
    allowance: u64,
}

impl<'a> Server<'a> {
    pub fn new(keyring: &'a Keyring, channel: &'a Channel) -> Self {
        Self { keyring, channel, ram: Ram::new(), allowance: 0 }
    }

    #[inline(never)]
    pub fn serve_next(&mut self) -> io::Result<()> {
        let (allowance, calls) = self.channel.receive_calls()?;
        self.allowance = allowance;
        let works: Vec<Work> =
            calls.iter().map(|call| self.begin(call).unwrap_or_else(Work::Report)).collect();
        if let [Work::Verify(first), Work::Verify(second)] = &works[..]
            && first.trial.wrapping.is_none()
            && second.trial.wrapping.is_none()
            && can_pair(&first.trial.check, &second.trial.check)
            && Demand::of([&first.trial.check, &second.trial.check]).total() <= allowance
        {
            return self.verify_pair([first, second]);
        }
        for work in works {
            let report = match work {
                Work::Report(report) => report,
                Work::Verify(one) => Report::Answered(self.verify(&one)),
                Work::Wrap(new) => self.wrap(&new).map_or_else(Answer::from, Answer::Hash).into(),
                Work::Hash { prepared, password, slow } => {
                    let answer =
                        self.hash(&prepared, &password).map_or_else(Answer::from, Answer::Hash);
                    Report::Answered(Answered {
                        is_for_unknown_user: slow,
                        password_length: password.len() as u16,
                        ..answer.into()
                    })
                }
            };
            self.channel.send_report(&report)?;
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
            &Method::Hash { slow } => {
                Work::Hash { prepared: member.hash()?.into(), password: question.password, slow }
            }
            Method::Verify { hash, rehash } => {
                let trial = member.verify(hash.as_deref(), *rehash)?;
                Work::Verify(Verification { question, trial }.into())
            }
            Method::Protect { hash } => match member.protect(hash)? {
                Protected::Done(field) => Work::Report(Answer::Hash(field).into()),
                Protected::Needs(new) => Work::Wrap(new),
            },
            Method::NeedsRehash { hash } => {
                Work::Report(Answer::NeedsRehash(member.needs_rehash(hash)?).into())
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

    fn wrap(&mut self, new: &NewHash) -> Result<String> {
        let policy = &self.keyring.policy;
        let prepared = policy.prepare(new.setting.clone(), &policy.scheme_of(&new.setting)?)?;
        let demand = Demand { in_hasher: new.setting.params().memory(), elsewhere: 0 };
        let hash = self.with_ram(demand, |hasher| prepared.hash_outer(hasher, &new.password))??;
        Ok(String::from_utf8_lossy(&new.frame.around(&hash)).into())
    }

    /// Checks two hashes that wrap nothing, side by side.
    fn verify_pair(&mut self, pair: [&Verification; 2]) -> io::Result<()> {
        let demand = Demand::of(pair.map(|one| &one.trial.check));
        let checks = pair.map(|one| (&one.trial.check, &one.question.password[..]));
        let replies = self.with_ram(demand, |hasher| Check::run_together(hasher, &checks));
        let replies = replies.unwrap_or_else(|too_large| vec![too_large.into(); 2]);
        for (one, reply) in pair.into_iter().zip(replies) {
            let answered = self.conclude(one, reply, &one.question.password);
            self.channel.send_report(&Report::Answered(answered))?;
        }
        Ok(())
    }

    fn verify(&mut self, one: &Verification) -> Answered {
        let (Trial { check, wrapping, .. }, typed) = (&one.trial, &one.question.password);
        let mut demand = Demand::of([check]);
        demand.elsewhere += wrapping.as_ref().map_or(0, Wrapping::memory);
        let start = wrapping.as_ref().map(|_| processor_time());
        let checked = self.with_ram(demand, |hasher| -> Result<_> {
            let password =
                wrapping.as_ref().map_or(Ok(typed.clone()), |old| old.password(typed))?;
            Ok((Check::run_together(hasher, &[(check, &password)]).remove(0), password))
        });
        let wrapped_time = start.map(|start| processor_time() - start).unwrap_or_default();
        match checked {
            Ok(Ok((reply, password))) => Answered {
                wrapped_time,
                slows_with_length: wrapping.as_ref().is_some_and(Wrapping::slows_with_length),
                ..self.conclude(one, reply, &password)
            },
            Ok(Err(why)) | Err(why) => Answer::from(why).into(),
        }
    }

    /// `password` is what the check was given, which for a wrapped hash is not what was typed.
    fn conclude(&mut self, one: &Verification, reply: Reply, password: &[u8]) -> Answered {
        let password_length = one.question.password.len() as u16;
        Answered { password_length, ..self.verdict(one, reply, password) }
    }

    fn verdict(&mut self, one: &Verification, reply: Reply, password: &[u8]) -> Answered {
        if one.trial.is_decoy {
            let is_for_unknown_user =
                matches!(one.question.method, Method::Verify { hash: None, .. });
            return Answered { is_for_unknown_user, ..Answer::Mismatch.into() };
        }
        match reply {
            Reply::Match { .. } => (),
            Reply::Unavailable(why) => return Answer::Unavailable(why).into(),
            _ => return Answer::Mismatch.into(),
        }
        // The match stands even if the new hash cannot be made.
        let renew = |renewal| self.renew(one, renewal, password);
        match one.trial.renewal.as_ref().map(renew).transpose() {
            Ok(new_hash) => Answer::Match { new_hash }.into(),
            Err(why) => Answered {
                note: format!("a password matched, but its hash cannot be renewed: {why}"),
                ..Answer::Match { new_hash: None }.into()
            },
        }
    }

    fn renew(&mut self, one: &Verification, renewal: &Renewal, password: &[u8]) -> Result<String> {
        let (policy, scheme) = (&self.keyring.policy, &renewal.scheme);
        let Some(old) = one.trial.wrapping.as_ref().filter(|_| renewal.stays_wrapped) else {
            return self.hash(&policy.prepare_new(scheme)?, &one.question.password);
        };
        let key = scheme.key.as_ref().map(|name| policy.secrets.key(name)).transpose()?;
        let setting = old.new_setting(scheme, key.map(AsRef::as_ref))?;
        self.hash(&policy.prepare(setting, scheme)?, password)
    }
}

/// Unlike the time that passes, this does not grow when other work shares the core.
fn processor_time() -> Duration {
    ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map(Duration::from).unwrap_or_default()
}
