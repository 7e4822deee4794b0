//! What the proof tries, and what must come of it.

use std::time::{Duration, Instant};

use yescrypt_core::policy::{Policy, Scheme};
use yescrypt_core::sys::{self, process};
use yescrypt_core::{Fault, FaultKind, Result, fault};
use yescrypt_rom::{Hasher, Params};

use super::shared::{Shared, gatekeeper, shared};
use super::transaction::{Step, Trial};
use super::{confine, private};
use crate::pam::stacks::{Module, Stacks};
use crate::system::process::need_root;
use crate::ui::{Steps, note};

const NOBODY: &str = "yescryptctl-unknown";

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// To see whether the stacks work as they are.
    Status,
    /// To prove a switch, which covers a change of password too.
    Switch { portable: bool, force: bool },
}

/// One that passes strict quality rules: long, of four classes, and with no run of any.
fn invent_password() -> Result<String> {
    let classes: [&[u8]; 4] = [b"BCDFGHJKLMNPQRST", b"bcdfghjklmnpqrst", b"23456789", b"+-=_.,@%"];
    let random = sys::random::<32>()?;
    let pick = |(byte, class): (&u8, &&[u8])| char::from(class[usize::from(*byte) % class.len()]);
    Ok(random.iter().zip(classes.iter().cycle()).map(pick).collect())
}

fn hash(password: &str, portable: bool) -> Result<String> {
    let policy = Policy::read();
    let scheme = match portable {
        true => Scheme { params: Params::for_cost(1)?, rom: None, key: None },
        false => policy.scheme_for(None, None)?,
    };
    Ok(policy.prepare_new(&scheme)?.hash(&mut Hasher::new(), password.as_bytes())?.to_string())
}

#[derive(Clone, Copy, PartialEq)]
enum Case {
    Wrong,
    Unknown,
    Right,
    Change,
}

/// One transaction to make. Each has an account of its own, so that all can run at once.
struct Attempt {
    case: Case,
    shared: Shared,
    user: String,
}

impl Attempt {
    fn start(&self, password: &str, other: &str) -> Result<Trial> {
        let [auth, account, change] = self.shared.0;
        let steps = match self.case {
            Case::Wrong => vec![(auth, Step::Authenticate, other)],
            Case::Unknown => vec![(auth, Step::Authenticate, password)],
            Case::Right => vec![(auth, Step::Authenticate, password), (account, Step::Account, "")],
            Case::Change => vec![(change, Step::Change, other), (auth, Step::Authenticate, other)],
        };
        Trial::start(&self.user, &steps)
    }

    fn judge(&self, outcome: Result<(), String>, purpose: Purpose, stacks: &Stacks) -> Result<()> {
        let [auth, _, change] = self.shared.0;
        let complaint = match (self.case, outcome) {
            (Case::Wrong, Ok(())) => return Err(lets_in(auth, "a wrong password", purpose)),
            (Case::Unknown, Ok(())) => return Err(lets_in(auth, "an unknown user", purpose)),
            (Case::Right, Err(why)) => format!("{auth} refuses a right password: {why}"),
            (Case::Change, Err(why)) => format!(
                "{change} cannot change a password: {why}. The disk is read-only during this \
                 trial, which a hook such as pam_exec may not bear"
            ),
            _ => return Ok(()),
        };
        if let Purpose::Switch { force, .. } = purpose {
            return Steps { dry_run: false, force }.refuse(complaint);
        }
        Err(match gatekeeper(stacks) {
            Some(module) => fault!(Refused, "{complaint}")
                .cure(format_args!("{module} may refuse an invented account, so try a real one")),
            None => fault!(Damaged, "{complaint}")
                .cure("try a login, and read the cause in the system log"),
        })
    }
}

fn lets_in(service: &str, what: &str, purpose: Purpose) -> Fault {
    let fault = fault!(Damaged, "{service} lets in {what}");
    if purpose != Purpose::Status {
        return fault;
    }
    fault.cure("run `yescryptctl enable`, or mend that file in /etc/pam.d")
}

pub fn too_slow(what: &str) -> Fault {
    fault!(Busy, "{what} gave no answer in time")
        .cure("look for a directory server or another module that hangs")
}

fn attempts(stacks: &Stacks, purpose: Purpose) -> Vec<Attempt> {
    let mut attempts = Vec::new();
    // A stack that lets anyone in is the worst news, so it comes first.
    for case in [Case::Wrong, Case::Unknown, Case::Right, Case::Change] {
        for shared in shared() {
            let changes = stacks.of(shared.service("password"), "password");
            let is_local = changes.iter().any(|it| it.is(Module::Unix) || it.is(Module::Yescrypt));
            let user = match case {
                Case::Change if purpose == Purpose::Status || !is_local => continue,
                Case::Unknown => NOBODY.into(),
                _ => format!("yescryptctl-proof{}", attempts.len()),
            };
            attempts.push(Attempt { case, shared, user });
        }
    }
    attempts
}

/// The name and hash of each account that the attempts need.
fn accounts(
    attempts: &[Attempt],
    stacks: &Stacks,
    purpose: Purpose,
    password: &str,
) -> Result<Vec<(String, String)>> {
    let (mut accounts, mut hashes) = (Vec::new(), [None, None]);
    for attempt in attempts.iter().filter(|attempt| attempt.case != Case::Unknown) {
        let rules = stacks.of(attempt.shared.service("auth"), "auth");
        let portable = match purpose {
            Purpose::Status => !rules.iter().any(|rule| rule.is(Module::Yescrypt)),
            Purpose::Switch { portable, .. } => portable,
        };
        let known: &mut Option<String> = &mut hashes[usize::from(portable)];
        let hash = known.take().map_or_else(|| hash(password, portable), Ok)?;
        accounts.push((attempt.user.clone(), known.insert(hash).clone()));
    }
    Ok(accounts)
}

/// Runs in the child process, whose mounts and rights it changes for good.
///
/// The fault's kind is `Damaged` only if a stack is wrong.
pub fn run(purpose: Purpose) -> Result<()> {
    need_root()?;
    let patience = Duration::from_secs(if purpose == Purpose::Status { 10 } else { 60 });
    process::die_after(patience * 2);
    let (stacks, password, other) = (Stacks::read()?, invent_password()?, invent_password()?);
    let mut attempts = attempts(&stacks, purpose);
    let accounts = accounts(&attempts, &stacks, purpose, &password)
        .map_err(|why| Fault { kind: FaultKind::System, ..why })?;
    let unseen = private::enter(&stacks, &accounts)
        .err()
        .map(|why| fault!(Refused, "no password can be tried without a mount namespace ({why})"));
    if let Some(why) = &unseen {
        if purpose != Purpose::Status {
            note!("Warning: {why}. Try a right and a wrong one before you log out.");
        }
        attempts.retain(|attempt| attempt.case == Case::Unknown);
    }
    confine::silence();

    let deadline = Instant::now() + patience;
    let trials = attempts.iter().map(|attempt| attempt.start(&password, &other));
    let trials = trials.collect::<Result<Vec<_>>>()?;
    let outcomes: Vec<_> = trials.into_iter().map(|trial| trial.finish(deadline)).collect();
    let mut silent = None;
    for (attempt, outcome) in attempts.iter().zip(outcomes) {
        match outcome {
            Some(outcome) => attempt.judge(outcome, purpose, &stacks)?,
            None => silent = Some(attempt.shared.service("auth")),
        }
    }
    match (silent, unseen) {
        (Some(service), _) => Err(too_slow(service)),
        (None, Some(why)) if purpose == Purpose::Status => {
            Err(why.cure("try a right and a wrong one"))
        }
        _ => Ok(()),
    }
}
