//! What a command has changed: for one line in the log, and for `--json`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};
use yescrypt_core::{Fault, Result, log};
use yescrypt_protocol::Escaped;

use super::output;

struct Journal {
    steps: Vec<String>,
    dry_run: bool,
    forced: bool,
    fields: Vec<(&'static str, Value)>,
}

static JOURNAL: Mutex<Journal> =
    Mutex::new(Journal { steps: Vec::new(), dry_run: false, forced: false, fields: Vec::new() });

fn journal() -> MutexGuard<'static, Journal> {
    JOURNAL.lock().unwrap_or_else(PoisonError::into_inner)
}

static AS_JSON: AtomicBool = AtomicBool::new(false);

/// Keeps standard output for the JSON at the end.
pub fn want_json() {
    AS_JSON.store(true, Ordering::Relaxed);
    output::say_aside();
}

pub fn wants_json() -> bool {
    AS_JSON.load(Ordering::Relaxed)
}

pub fn add(step: String, dry_run: bool) {
    let mut journal = journal();
    journal.steps.push(step);
    journal.dry_run = dry_run;
}

static JSON_ASIDE: AtomicBool = AtomicBool::new(false);

/// Sends the JSON to standard error.
pub fn json_aside() {
    JSON_ASIDE.store(true, Ordering::Relaxed);
}

pub fn add_field(name: &'static str, value: Value) {
    journal().fields.push((name, value));
}

pub fn add_force() {
    journal().forced = true;
}

/// Whether anything was changed, or in a dry run, would be.
pub fn has_changes() -> bool {
    !journal().steps.is_empty()
}

/// Who runs this. The kernel's login id survives sudo and su, and SUDO_USER is only a claim.
fn who() -> String {
    let mut who = format!("uid={}", nix::unistd::getuid());
    let login = yescrypt_machine::number("/proc/self/loginuid".as_ref());
    if let Some(login) = login.filter(|uid| *uid != u64::from(u32::MAX)) {
        who += &format!(" loginuid={login}");
    }
    if let Some(user) = std::env::var_os("SUDO_USER") {
        who += &format!(" sudo_user={}", Escaped(user.as_encoded_bytes()));
    }
    who
}

/// Logs the command's changes, and prints them if JSON is wanted.
pub fn finish(failure: Option<&Fault>) -> Result<()> {
    let Journal { steps, dry_run, forced, fields } = &*journal();
    if !steps.is_empty() && !dry_run {
        let forced = if *forced { " forced" } else { "" };
        let failed = if failure.is_some() { " failed" } else { "" };
        log::notice(format_args!("{}{forced}{failed}: {}", who(), steps.join("; ")));
    }
    if !wants_json() {
        return Ok(());
    }
    let error = failure.map(|why| json!({ "cause": why.cause, "cure": why.cure }));
    let mut result = json!({ "changed": !steps.is_empty(), "steps": steps, "error": error });
    fields.iter().for_each(|(name, value)| result[name] = value.clone());
    if JSON_ASIDE.load(Ordering::Relaxed) {
        output::note!("{result:#}");
        return Ok(());
    }
    output::json(&result)
}
