//! What the proof tries, and what must come of it.

use std::time::{Duration, Instant};

use yescrypt_host::policy::{Policy, Scheme};
use yescrypt_host::sys::{self, process};
use yescrypt_host::{Result, fault};
use yescrypt_rom::{Hasher, Params};

use super::transaction::{Step, Trial};
use super::{confine, private};
use crate::host::pam::stacks::{Module, Stacks};
use crate::host::process::need_root;
use crate::ui::{Steps, note};

pub const LETS_IN: &str = "lets in";
pub const REFUSES_RIGHT: &str = "refuses a right password";
pub const TOO_SLOW: &str = "gave no answer in time";
pub const NO_NAMESPACE: &str = "no password can be tried without a mount namespace";

const NOBODY: &str = "yescryptctl-unknown";

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// To see whether the stacks work as they are.
    Status,
    /// To prove a switch, which covers a change of password too.
    Switch { portable: bool, force: bool },
}

/// The services that hold one set of shared stacks.
#[derive(Clone, Copy)]
pub struct Shared([&'static str; 3]);

impl Shared {
    pub fn service(self, stack: &str) -> &'static str {
        let [auth, account, password] = self.0;
        match stack {
            "auth" => auth,
            "account" => account,
            _ => password,
        }
    }
}

/// Debian's and SUSE's, and Fedora's and Arch's; or else `login`.
pub fn shared() -> Vec<Shared> {
    let debian = ["common-auth", "common-account", "common-password"];
    let mut all = [debian, ["system-auth"; 3], ["password-auth"; 3]].map(Shared).to_vec();
    all.retain(|shared| Stacks::has_service(shared.service("auth")));
    if all.is_empty() { vec![Shared(["login", "login", "passwd"])] } else { all }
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

    fn judge(&self, outcome: Result<(), String>, purpose: Purpose) -> Result<()> {
        let [auth, _, change] = self.shared.0;
        let complaint = match (self.case, outcome) {
            (Case::Wrong, Ok(())) => {
                return Err(fault!(System, "{auth} {LETS_IN} a wrong password"));
            }
            (Case::Unknown, Ok(())) => {
                return Err(fault!(System, "{auth} {LETS_IN} an unknown user"));
            }
            (Case::Right, Err(why)) => format!("{auth} {REFUSES_RIGHT}: {why}"),
            (Case::Change, Err(why)) => format!(
                "{change} cannot change a password: {why}. The disk is read-only during this \
                 trial, which a hook such as pam_exec may not bear"
            ),
            _ => return Ok(()),
        };
        match purpose {
            Purpose::Status => Err(fault!(System, "{complaint}")),
            Purpose::Switch { force, .. } => Steps { dry_run: false, force }.refuse(complaint),
        }
    }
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
pub fn run(purpose: Purpose) -> Result<()> {
    need_root()?;
    let patience = Duration::from_secs(if purpose == Purpose::Status { 10 } else { 60 });
    process::die_after(patience * 2);
    let (stacks, password, other) = (Stacks::read()?, invent_password()?, invent_password()?);
    let mut attempts = attempts(&stacks, purpose);
    let accounts = accounts(&attempts, &stacks, purpose, &password)?;
    if let Err(why) = private::enter(&stacks, &accounts) {
        note!("Warning: {NO_NAMESPACE} ({why}). Try a right and a wrong one before you log out.");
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
            Some(outcome) => attempt.judge(outcome, purpose)?,
            None => silent = Some(attempt.shared.service("auth")),
        }
    }
    silent.map_or(Ok(()), |service| Err(fault!(Busy, "{service} {TOO_SLOW}")))
}
