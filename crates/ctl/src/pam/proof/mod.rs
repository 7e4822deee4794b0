//! Trying the real PAM stacks, with accounts that exist only in a private mount namespace.
//!
//! The trials run in a child, `yescryptctl prove`, which keeps its mounts and PAM modules to
//! itself. It prints what it found as one line of JSON.

mod private;
#[allow(unsafe_code)]
mod transaction;

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;
use yescrypt_core::policy::{Policy, Scheme};
use yescrypt_core::sys::{self, process::die_after};
use yescrypt_core::{Context, Fault, FaultKind, Result, fault};
use yescrypt_rom::{Hasher, Params};

use super::debian;
use super::stacks::{self, Module, Shared, Stacks};
use crate::plan::Plan;
use crate::system::process::{self, Run, need_root};
use transaction::{Step, Trial};

const THIS_PROGRAM: &str = "/proc/self/exe";

/// What the trials can find: a stack that lets someone in wrongly, one that refuses a right
/// password, a host that allows no full trial, and any other failure.
const KINDS: [FaultKind; 4] =
    [FaultKind::Damaged, FaultKind::Refused, FaultKind::Absent, FaultKind::System];

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// To see whether the stacks work as they are.
    Status,
    /// To prove a switch to this module, which covers a change of password too.
    Switch(Module),
}

pub fn check_possible() -> Result<()> {
    if Path::new(THIS_PROGRAM).exists() {
        return Ok(());
    }
    Err(fault!(Absent, "the PAM stacks cannot be tried, because /proc is not mounted")
        .cure("run `mount -t proc proc /proc`"))
}

/// Proves stacks that were just switched to `module`. Nothing overrides a stack that lets a wrong
/// password in, but a second factor may rightly refuse an invented account.
pub fn prove(module: Module, outcome: &mut Plan<'_>) -> Result<()> {
    let flags: &[&str] = if module == Module::Unix { &["--portable"] } else { &[] };
    for why in in_child(flags).context("the proof failed")? {
        match why.kind {
            FaultKind::Refused => outcome.refuse(why),
            FaultKind::Absent => outcome.warn(why),
            _ => return Err(why.within("the proof failed")),
        }
    }
    Ok(())
}

/// Tries each shared stack as it is, and changes no password. See [`KINDS`] for what it finds.
pub fn try_stacks() -> Result<Vec<Fault>> {
    let with_cure =
        |why: Fault| if lets_someone_in(&why) { why.cure(restoring_cure()) } else { why };
    Ok(in_child(&["--as-is"])?.into_iter().map(with_cure).collect())
}

pub fn lets_someone_in(why: &Fault) -> bool {
    why.kind == FaultKind::Damaged
}

/// Says how to get stacks as the distribution writes them.
pub fn restoring_cure() -> &'static str {
    if !debian::is_in_charge() {
        return "restore the stacks in /etc/pam.d, as with `authselect apply-changes`";
    }
    if Stacks::read().is_ok_and(|stacks| debian::checks_nothing(&stacks)) {
        return "run `yescryptctl enable`; or for pam_unix, `pam-auth-update --enable unix`";
    }
    // Without its closing comment, pam-auth-update also drops the rules outside its own block.
    "mend your edits in /etc/pam.d; or give them up with `sed -i '/^# end of pam-auth/d' \
     /etc/pam.d/common-auth /etc/pam.d/common-account && pam-auth-update --force --enable unix`"
}

fn in_child(flags: &[&str]) -> Result<Vec<Fault>> {
    check_possible()?;
    let how = Run { interruptible: true, ..Run::default() };
    let ended = process::run(Command::new(THIS_PROGRAM).arg("prove").args(flags), how)?;
    if ended.status.signal() == Some(libc::SIGALRM) {
        return Err(too_slow("the trial"));
    }
    let last = String::from_utf8_lossy(&ended.stdout).lines().last().map(serde_json::from_str);
    let Some(Ok::<Vec<(usize, String, Option<String>)>, _>(found)) = last else {
        return Err(fault!(System, "the trial ended with {}", ended.status));
    };
    Ok(found.into_iter().map(|(at, cause, cure)| Fault { kind: KINDS[at], cause, cure }).collect())
}

/// The child's half. It gives the line to print, and whether all was well.
pub fn prove_here(purpose: Purpose) -> (String, bool) {
    let failed = |why| vec![Fault { kind: FaultKind::System, ..why }];
    let found = run_trials(purpose).unwrap_or_else(failed);
    let entry =
        |why: &Fault| json!([KINDS.iter().position(|kind| *kind == why.kind), why.cause, why.cure]);
    (json!(found.iter().map(entry).collect::<Vec<_>>()).to_string(), found.is_empty())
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
        let Shared { auth, account, password: change } = self.shared;
        let steps = match self.case {
            Case::Wrong => vec![(auth, Step::Authenticate, other)],
            Case::Unknown => vec![(auth, Step::Authenticate, password)],
            Case::Right => vec![(auth, Step::Authenticate, password), (account, Step::Account, "")],
            Case::Change => vec![(change, Step::Change, other), (auth, Step::Authenticate, other)],
        };
        Trial::start(&self.user, &steps)
    }

    fn judge(&self, outcome: Option<Result<(), String>>) -> Option<Fault> {
        let Shared { auth, password: change, .. } = self.shared;
        Some(match (self.case, outcome) {
            (_, None) => too_slow(auth),
            (Case::Wrong, Some(Ok(()))) => fault!(Damaged, "{auth} lets in a wrong password"),
            (Case::Unknown, Some(Ok(()))) => fault!(Damaged, "{auth} lets in an unknown user"),
            (Case::Right, Some(Err(why))) => {
                fault!(Refused, "{auth} refuses a right password: {why}")
            }
            (Case::Change, Some(Err(why))) => fault!(
                Refused,
                "{change} cannot change a password: {why}. The disk is read-only during this \
                 trial, which a hook such as pam_exec may not bear"
            ),
            _ => return None,
        })
    }
}

fn too_slow(what: &str) -> Fault {
    fault!(System, "{what} gave no answer in time")
        .cure("look for a directory server or another module that hangs")
}

/// Invents a password that passes strict quality rules: long, of four classes, and with no runs.
fn invent_password() -> Result<String> {
    let classes: [&[u8]; 4] = [b"BCDFGHJKLMNPQRST", b"bcdfghjklmnpqrst", b"23456789", b"+-=_.,@%"];
    let random = sys::random::<32>()?;
    let pick = |(byte, class): (&u8, &&[u8])| char::from(class[usize::from(*byte) % class.len()]);
    Ok(random.iter().zip(classes.iter().cycle()).map(pick).collect())
}

fn hash_for(module: Module, password: &str) -> Result<String> {
    let policy = Policy::read();
    let scheme = match module {
        Module::Unix => Scheme { params: Params::for_cost(1)?, rom: None, key: None },
        Module::Yescrypt => policy.scheme_for(None, None)?,
    };
    Ok(policy.prepare_new(&scheme)?.hash(&mut Hasher::new(), password.as_bytes())?.to_string())
}

fn attempts(stacks: &Stacks, purpose: Purpose) -> Vec<Attempt> {
    let mut attempts = Vec::new();
    // A stack that lets anyone in is the worst news, so it comes first.
    for case in [Case::Wrong, Case::Unknown, Case::Right, Case::Change] {
        for shared in stacks::shared() {
            let changes = stacks.of(shared.password, "password");
            let is_local = changes.iter().any(|it| it.is(Module::Unix) || it.is(Module::Yescrypt));
            if case != Case::Change || purpose != Purpose::Status && is_local {
                let user = format!("yescryptctl-proof{}", attempts.len());
                attempts.push(Attempt { case, shared, user });
            }
        }
    }
    attempts
}

/// Runs in the child process, whose mounts and rights it changes for good.
fn run_trials(purpose: Purpose) -> Result<Vec<Fault>> {
    need_root()?;
    let patience = Duration::from_secs(if purpose == Purpose::Status { 10 } else { 60 });
    die_after(patience * 2);
    let (stacks, password, other) = (Stacks::read()?, invent_password()?, invent_password()?);
    let module = match purpose {
        Purpose::Switch(module) => module,
        // A stack that still has pam_unix is reported by reading it, so it gets a plain hash here.
        _ if stacks.share(Module::Yescrypt) && !stacks.share(Module::Unix) => Module::Yescrypt,
        _ => Module::Unix,
    };
    let (hash, mut attempts) = (hash_for(module, &password)?, attempts(&stacks, purpose));
    let known = attempts.iter().filter(|attempt| attempt.case != Case::Unknown);
    let accounts: Vec<_> = known.map(|attempt| (attempt.user.clone(), hash.clone())).collect();
    let unseen = private::enter(&stacks, &accounts).err().map(|why| {
        attempts.retain(|attempt| attempt.case == Case::Unknown);
        fault!(Absent, "no password can be tried without a mount namespace ({why})")
            .cure("try a right and a wrong one before you log out")
    });
    transaction::silence();

    let deadline = Instant::now() + patience;
    let trials = attempts.iter().map(|attempt| attempt.start(&password, &other));
    let trials = trials.collect::<Result<Vec<_>>>()?;
    let judged =
        attempts.iter().zip(trials).filter_map(|(it, trial)| it.judge(trial.finish(deadline)));
    let mut found: Vec<Fault> = judged.chain(unseen).collect();
    found.dedup();
    Ok(found)
}
