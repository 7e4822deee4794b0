//! Limiting the log lines that one user can cause, wherever in the code they are written.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use yescrypt_core::log;
use yescrypt_core::requests::throttle::PACE;

/// A user may cause this many lines at once. After that the rate is that of an ordinary user's
/// wrong guesses, so that each of those is logged.
const BURST: u32 = 30;
/// Further users share one allowance, since one person may have many uids.
const USERS: usize = 16;
/// How often the log says how many lines were left out.
const SUMMARY: Duration = Duration::from_secs(10);

struct Allowance {
    /// When the whole burst will be available again.
    restored: Instant,
    left_out: u64,
    summarised: Instant,
}

/// `None` stands for all further users.
static ALLOWANCES: Mutex<BTreeMap<Option<u32>, Allowance>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The user for whom this thread is working.
    static USER: Cell<Option<u32>> = const { Cell::new(None) };
}

pub fn install() {
    let _ = log::GATE.set(|| USER.get().is_none_or(allows));
}

/// Runs `work`, and counts whatever it logs against `user`.
pub fn on_behalf_of<T>(user: u32, work: impl FnOnce() -> T) -> T {
    let outer = USER.replace(Some(user));
    let result = work();
    USER.set(outer);
    result
}

/// Lets this thread log without a limit from now on.
pub fn lift() {
    USER.set(None);
}

fn allows(user: u32) -> bool {
    let (mut all, now) =
        (ALLOWANCES.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
    let owner = Some(user).filter(|_| all.len() < USERS || all.contains_key(&Some(user)));
    let own = all.entry(owner).or_insert(Allowance { restored: now, left_out: 0, summarised: now });
    if own.restored >= now + PACE * BURST {
        own.left_out += 1;
        return false;
    }
    own.restored = own.restored.max(now) + PACE;
    true
}

/// Logs how many lines were left out, and forgets the users who have gone quiet.
pub fn summarise() {
    let mut lines = Vec::new();
    ALLOWANCES.lock().unwrap_or_else(PoisonError::into_inner).retain(|user, own| {
        if own.left_out > 0 && own.summarised.elapsed() >= SUMMARY {
            let who = user.map_or("further users".into(), |uid| format!("uid {uid}"));
            lines.push(format!("left out {} more log lines that {who} caused", own.left_out));
            (own.left_out, own.summarised) = (0, Instant::now());
        }
        own.left_out > 0 || own.restored > Instant::now()
    });
    lines.iter().for_each(log::notice);
}
