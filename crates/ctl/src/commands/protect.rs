//! `protect`, and its `--undo`, on the account files and on a table.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use yescrypt_core::files::{self, io_fault};
use yescrypt_core::policy::{Policy, Scheme};
use yescrypt_core::secrets::{Name, Secrets};
use yescrypt_core::{Bytes, Context, Result, fault};

use super::args::Protect;
use super::{automatic, table};
use crate::accounts::exposure::{Exposure, Leftover};
use crate::accounts::{copies, rescue};
use crate::convert::account_files::{AccountFiles, Survey};
use crate::convert::converter::{Converter, Goal};
use crate::convert::field::Place;
use crate::convert::protect::Protection;
use crate::convert::table::reader::Reader;
use crate::convert::undo::Originals;
use crate::pam::bypass;
use crate::pam::lockers::{self, Locker};
use crate::pam::stacks::Stacks;
use crate::plan::Plan;
use crate::store::{Store, exported};
use crate::system::process::need_root;
use crate::ui::output;
use crate::{application, conf};

pub fn plan<'a>(store: &'a Store, args: &'a Protect) -> Result<Plan<'a>> {
    let mut paths = copies::usual();
    for path in &args.files {
        check_is_account_file(path, &text_of(path)?)?;
        if !paths.contains(path) {
            paths.push(path.clone());
        }
    }
    match &args.undo {
        Some(old) => undo(paths, old),
        None => {
            let mut plan = protect(store, Policy::read(), paths.clone(), args.wrap_all, None)?;
            automatic::start(&mut plan);
            let strays = copies::strays().into_iter().filter(|stray| !paths.contains(stray));
            for Leftover { path, cure, .. } in Exposure::in_files(&Policy::read(), strays)? {
                let path = output::path(&path);
                plan.say(format_args!("The copy {path} can still be guessed; {cure}."));
            }
            Ok(plan)
        }
    }
}

/// What systemd runs. It does nothing on a host that is leaving, or that has left.
pub fn plan_automatic<'a>(store: &'a Store, (): &()) -> Result<Plan<'a>> {
    let policy = Policy::read();
    policy.config.check()?;
    let has_secrets = policy.config.rom.is_some() || policy.config.key.is_some();
    if !automatic::is_on() || !has_secrets || policy.config.disabled {
        return Ok(Plan::nothing("Automatic protection is off."));
    }
    // One user's screen locker must not hold up the others. The failure makes systemd try again.
    let lockers = lockers::waiting();
    let mut plan = protect(store, policy, copies::usual(), false, Some(&lockers))?;
    lockers.into_iter().for_each(|locker| plan.fail(locker.why));
    Ok(plan)
}

/// A named file's text. A mistyped name or a compressed copy must not pass for one with no hashes.
pub fn text_of(path: &Path) -> Result<Bytes> {
    let shown = output::path(path);
    let text = files::read(path)?.ok_or(fault!(Absent, "{shown} does not exist"))?;
    if text.contains(&0) {
        return Err(fault!(Invalid, "{shown} is not text").cure("unpack it first, or delete it"));
    }
    Ok(text)
}

/// Fails for text whose hashes stand where they would be missed, or under a scheme's name.
fn check_is_account_file(path: &Path, text: &[u8]) -> Result<()> {
    let fields: HashSet<_> = copies::hashes_in(path, text).map(|(_, it)| it.as_ptr()).collect();
    for hash in copies::hashes_anywhere(text) {
        let before = &text[..hash.as_ptr().addr() - text.as_ptr().addr()];
        if !fields.contains(&hash.as_ptr()) || before.ends_with(b"}") {
            let shown = output::path(path);
            let fault = fault!(Invalid, "{shown} is no copy of shadow, passwd or opasswd");
            return Err(fault.cure("pass it through `yescryptctl protect --stdin`"));
        }
    }
    Ok(())
}

/// Passes over the users of the `spared` lockers. With `None`, any locker is a refusal.
fn protect<'a>(
    store: &Store,
    policy: Policy,
    paths: Vec<PathBuf>,
    wrap_all: bool,
    spared: Option<&[Locker]>,
) -> Result<Plan<'a>> {
    let mut plan = Plan::new();
    let scheme = policy.scheme_for(None, conf::rounds(&Stacks::read()?))?;
    let unexported = unexported(store, &scheme);
    let goal = Goal::Protect(Protection::new(&policy, scheme, wrap_all)?);
    let mut files = AccountFiles::new(Converter { policy, goal }, paths);
    let entry = |locker: &Locker| (locker.user.clone().into(), locker.why.clone());
    files.spared.extend(spared.into_iter().flatten().map(entry));
    let (survey, conversion) = files.survey("protect hashes")?;

    if survey.changes.is_empty() {
        let verb = if survey.left.is_empty() { "had to" } else { "could" };
        plan.say(format_args!("No hash {verb} be protected."));
    } else {
        match spared {
            Some(_) => bypass::refuse_for_everyone(&mut plan)?,
            None => bypass::refuse_lockouts(&mut plan)?,
        }
        if !unexported.is_empty() {
            plan.refuse(format_args!(
                "no export is known to hold {unexported}, and without it these passwords could be \
                 lost for good; {}",
                exported::cure()
            ));
        }
        rescue::warn_if_no_rescuer(&Policy::read(), &mut plan)?;
        if survey.accounts_to_wrap > 0 {
            plan.say(format_args!(
                "The hashes of {} account(s) get wrapped. To go back with `yescryptctl leave`, \
                 each will need\na login or a new password. If you keep a copy of shadow from \
                 before now, off this machine,\nthat spares the accounts that do not log in \
                 meanwhile.",
                survey.accounts_to_wrap
            ));
        }
    }
    plan.join(conversion);
    survey.report("Left as they were", &mut plan);
    if !survey.left.is_empty() {
        plan.answer_no();
    }
    Ok(plan)
}

/// The scheme's secrets that are in no export. Another unexported key must not stop protection.
fn unexported(store: &Store, scheme: &Scheme) -> String {
    let rom = scheme.rom.as_ref().map(|rom| format!("ROM {}", rom.name));
    let needed = [rom, scheme.key.as_ref().map(|name| format!("key {name}"))];
    let mut missing = exported::missing(&store.secrets());
    missing.retain(|secret| needed.iter().flatten().any(|name| name == secret));
    missing.join(", ")
}

/// Finds the hashes in `paths` that can be put back from `old_copies`.
pub fn survey_undo<'a>(paths: Vec<PathBuf>, old_copies: &[PathBuf]) -> Result<(Survey, Plan<'a>)> {
    let (policy, mut originals) = (Policy::read(), Originals::default());
    for path in old_copies {
        for (user, old) in copies::hashes_in(path, &text_of(path)?) {
            originals.add(&policy, user, &copies::unescaped(old), Place::AccountFile);
        }
    }
    let converter = Converter { policy, goal: Goal::Undo(originals) };
    AccountFiles::new(converter, paths).survey("put back hashes")
}

fn undo<'a>(paths: Vec<PathBuf>, old_copy: &Path) -> Result<Plan<'a>> {
    let ((survey, conversion), mut plan) = (survey_undo(paths, &[old_copy.into()])?, Plan::new());
    if survey.changes.is_empty() {
        plan.say("No hash here can be put back from that copy.");
    } else {
        // It would protect them again at once.
        automatic::stop(&mut plan);
    }
    plan.join(conversion);
    survey.report("Not put back", &mut plan);
    Ok(plan)
}

/// `protect --stdin`.
pub fn plan_table(args: &Protect) -> Result<Plan<'static>> {
    need_root()?;
    let (policy, mut plan) = (Policy::read(), Plan::new());
    let options = table::options(&args.input, Some(&args.sql));
    let input = table::open(&options)?;
    let goal = match &args.undo {
        Some(path) => {
            let file = File::open(path).map_err(|error| io_fault("read", path, &error))?;
            let old = Reader::open(file, &options).and_then(|old| old.originals(&policy));
            Goal::Undo(old.context(format_args!("in {}", output::path(path)))?)
        }
        None => {
            let key = match &args.key {
                Some(name) => name.clone(),
                None => only_key(&policy.secrets, input.0.layout.is_shadow())?,
            };
            let scheme = Scheme { key: Some(key.clone()), ..policy.scheme_for(None, None)? };
            let protection = Protection::new(&policy, scheme, args.wrap_all)?;
            check_owner(&policy.secrets, &key, input.0.place(), &mut plan);
            Goal::Protect(protection)
        }
    };
    let missing = exported::missing(&policy.secrets).join(", ");
    if args.undo.is_none() && !missing.is_empty() {
        plan.warn(format_args!(
            "no export is known to hold {missing}. Make one before you delete the input"
        ));
    }
    plan.join(table::convert(Converter { policy, goal }, input, &args.input, &args.sql)?);
    Ok(plan)
}

/// The key that a table gets when none is named. An application can check only hashes under its
/// group's key, and must never be able to guess at the system's accounts.
fn only_key(secrets: &Secrets, is_shadow: bool) -> Result<Name> {
    let groups = Vec::from_iter(application::groups(secrets));
    let unclear = fault!(Invalid, "it is not clear who is to check these hashes")
        .cure("name the key with --key; see `yescryptctl key list`");
    match &groups[..] {
        [] => Err(fault!(Invalid, "no application has a key, so none could check the hashes").cure(
            "run `yescryptctl key create NAME --group GROUP`, or for a copy of shadow, name the \
             site's key with --key",
        )),
        [group] if !is_shadow => secrets.newest_key_of(group).cloned().ok_or(unclear),
        _ => Err(unclear),
    }
}

/// Refuses a site key for hashes that this host's logins do not read, and a group's retired key.
fn check_owner(secrets: &Secrets, key: &Name, place: Place, plan: &mut Plan<'_>) {
    if let Some(owner) = secrets.owner(key) {
        let newest = secrets.newest_key_of(&owner.group).filter(|_| owner.since.is_some());
        if let Some(newest) = newest.filter(|newest| *newest != key) {
            plan.refuse(format_args!(
                "key {newest} has taken the place of key {key}; name that one"
            ));
        }
        return;
    }
    let why = format!(
        "key {key} belongs to no group, so only pam_yescrypt can check these hashes, and no \
         application or directory can; see `yescryptctl key list`"
    );
    match place {
        Place::Directory(_) => plan.refuse(why),
        _ => plan.warn(why),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::convert::tests::site::{name, policy};

    #[test]
    fn a_retired_key_is_refused_and_so_is_the_site_key_for_a_directory() {
        let refusals = |key, place| {
            let mut plan = Plan::new();
            check_owner(&policy().secrets, &name(key), place, &mut plan);
            plan.refusals().len()
        };
        let (table, directory) = (Place::Table(None), Place::Directory(None));
        assert_eq!([refusals("web", table), refusals("web2", table)], [1, 0]);
        assert_eq!([refusals("main", directory), refusals("main", table)], [1, 0]);
    }
}
