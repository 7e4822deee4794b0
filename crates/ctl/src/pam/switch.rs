//! The plans of `enable` and `disable`: switch the shared stacks, and prove the result.

use std::path::Path;

use yescrypt_core::accounts::lock::{AccountLock, LOCK_WAIT};
use yescrypt_core::accounts::shadow::{self, SHADOW};
use yescrypt_core::policy::config::{Config, DISABLED};
use yescrypt_core::{Fault, Result, fault, files};

use super::advice::by_hand;
use super::authselect::Selection;
use super::findings::{beyond_reach, nothing_checks};
use super::stacks::{Module, Rule, Stacks};
use super::{bypass, debian, findings, lockers, proof};
use crate::accounts::survey;
use crate::plan::Plan;
use crate::store::Store;
use crate::system::boot::{self, CHECKER};
use crate::system::{folders, installation, lines};
use crate::ui::output;
use crate::units::{self, Need};

const PROVE: &str = "prove that a wrong password and an unknown user are refused";

/// Puts our module in pam_unix's place. If anything fails afterwards, the stacks are put back.
pub fn enable<'a>() -> Result<Plan<'a>> {
    installation::check()?;
    let (stacks, to) = (Stacks::read()?, Module::Yescrypt);
    let (mut plan, switch) = (Plan::new(), switch(&stacks, to)?);
    let is_switching = !switch.changes().is_empty();
    if !is_switching && (!stacks.authenticates_with(to) || stacks.share(Module::Unix)) {
        return Err(left_to_change(&stacks, to).unwrap_or(nothing_checks()));
    }
    if !stacks.share(to) {
        ageing_suffixes()?.inspect(|why| plan.refuse(why));
    }
    mark(&mut plan, to, is_switching);
    plan.join(switch);
    plan.check(PROVE, move |outcome| prove(to, outcome));
    units::enable(CHECKER, "watch the stacks", Need::Useful, &mut plan);
    Ok(plan)
}

/// Puts pam_unix back. It refuses while accounts need a ROM or key.
pub fn disable(store: &Store) -> Result<Plan<'_>> {
    let (stacks, config, to) = (Stacks::read()?, Config::read(), Module::Unix);
    let (mut plan, switch) = (Plan::new(), switch(&stacks, to)?);
    let is_switching = !switch.changes().is_empty();
    let is_in_use = stacks.naming(Module::Yescrypt.file()).next().is_some();
    let stranded = stranding(store, &mut plan)?.inspect(|why| plan.refuse(why));
    if !is_switching && let Some(lines) = left_to_change(&stacks, to) {
        // Following the advice would lock those accounts out, so they are named first.
        return Err(match stranded {
            Some(why) => lines.within(format_args!("{why}. After that")),
            None => lines,
        });
    }
    if is_in_use || config.rom.is_some() || config.key.is_some() {
        mark(&mut plan, to, is_switching);
    }
    plan.join(switch);
    if !is_in_use {
        plan.say("No PAM service uses pam_yescrypt.");
    }
    plan.check(PROVE, move |outcome| {
        if !is_in_use {
            // Whatever took our module out may have left nothing in its place.
            let wrong = proof::try_stacks()?.into_iter().find(proof::lets_someone_in);
            return wrong.map_or(Ok(()), Err);
        }
        prove(to, outcome)?;
        // A login may have moved a hash to the ROM before the mark was set.
        let now = stranding(store, &mut Plan::new())?;
        now.filter(|why| stranded.as_ref() != Some(why)).inspect(|why| outcome.refuse(why));
        Ok(())
    });
    if boot::is_enabled(CHECKER) {
        let step = plan.step(format!("disable {CHECKER}"), |_| boot::disable(CHECKER));
        step.on_failure(|why, outcome| outcome.warn(why));
    }
    // The module must not be removed while a service's own file names it.
    let own = beyond_reach(stacks.naming(Module::Yescrypt.file()));
    if !own.is_empty() {
        plan.fail(by_hand(&own, to));
    }
    Ok(plan)
}

/// Adds a refusal for each program or module that would fail protected accounts after [`enable`].
pub fn refuse_beyond_reach(plan: &mut Plan<'_>) -> Result<()> {
    if let Some(lines) = unix_beyond_reach()? {
        plan.refuse(format_args!("pam_unix would lock protected accounts out, and {lines}"));
    }
    let stacks = Stacks::read()?;
    findings::history(&stacks).iter().for_each(|why| plan.refuse(why));
    bypass::refuse_servers(&stacks, plan);
    lockers::waiting().iter().for_each(|locker| plan.refuse(&locker.why));
    Ok(())
}

/// The advice for the lines in which pam_unix would still check passwords after [`enable`].
pub fn unix_beyond_reach() -> Result<Option<Fault>> {
    let stacks = Stacks::read()?;
    let left = beyond_reach(stacks.unix_checks().into_iter());
    Ok((!left.is_empty()).then(|| by_hand(&left, Module::Yescrypt)))
}

/// The steps that switch the stacks which a distribution's tool manages.
fn switch<'a>(stacks: &Stacks, to: Module) -> Result<Plan<'a>> {
    proof::check_possible()?;
    let mut plan = Plan::new();
    match Selection::current() {
        Some(selection) => selection.plan(&mut plan, stacks, to)?,
        None if debian::is_in_charge() => debian::plan(&mut plan, stacks, to)?,
        None => (),
    }
    Ok(plan)
}

fn left_to_change(stacks: &Stacks, to: Module) -> Option<Fault> {
    let rules: Vec<&Rule> = stacks.naming(to.other().file()).collect();
    (!rules.is_empty()).then(|| by_hand(&rules, to))
}

fn prove(to: Module, outcome: &mut Plan<'_>) -> Result<()> {
    let stacks = Stacks::read()?;
    if stacks.share(to.other()) {
        return left_to_change(&stacks, to).map_or(Ok(()), Err);
    }
    proof::prove(to, outcome)
}

/// Sets or clears the mark that stops the helper from storing ROM or keyed hashes. It is needed
/// because a prompt that is open during `disable` keeps our module.
pub fn mark(plan: &mut Plan<'_>, to: Module, is_switching: bool) {
    let disabled = to == Module::Unix;
    if Path::new(DISABLED).exists() == disabled {
        return;
    }
    let verbs = if disabled { ["stop storing", "allow"] } else { ["allow", "stop storing"] };
    let [what, opposite] = verbs.map(|verb| format!("{verb} new hashes that need a ROM or key"));
    let work = move |outcome: &mut Plan<'_>| {
        set_mark(disabled)?;
        outcome.undo(opposite, move || set_mark(!disabled));
        Ok(())
    };
    // The mark is reported only where it is the whole change.
    if is_switching {
        plan.quietly(work);
    } else {
        plan.step(what, work);
    }
}

fn set_mark(disabled: bool) -> Result<()> {
    if !disabled {
        return folders::remove(DISABLED);
    }
    // The lock waits for changes that are under way. The file is empty, so a full disk has room.
    let _lock = AccountLock::take(LOCK_WAIT)?;
    files::install(DISABLED.as_ref(), None, b"", 0o600)
}

/// Names the accounts that pam_unix could not check, if there are any.
fn stranding(store: &Store, plan: &mut Plan<'_>) -> Result<Option<String>> {
    let accounts = survey::at_risk(&store.secrets(), plan)?;
    Ok(survey::named(&accounts, |hash| !hash.is_portable()).map(|users| {
        format!(
            "these accounts need a ROM or key, which pam_unix lacks: {users}. Run `yescryptctl \
             leave`, which says what each of them needs"
        )
    }))
}

/// Names the accounts with a DES hash and a System V ageing suffix, which only pam_unix accepts.
fn ageing_suffixes() -> Result<Option<Fault>> {
    let mut users: Vec<Vec<u8>> = Vec::new();
    lines::in_parts(SHADOW.as_ref(), |text| {
        for fields in shadow::records(text, None) {
            let hash = shadow::unlocked(fields.get(1).unwrap_or(&&b""[..]));
            if hash.get(13) == Some(&b',') && !hash.starts_with(b"$") {
                users.push(fields[0].into());
            }
        }
    })?;
    Ok(output::any_names(users.iter().map(Vec::as_slice)).map(|users| {
        fault!(Refused, "these accounts would be locked out by a System V ageing suffix: {users}")
            .cure("run `vipw -s`, and delete the comma in each hash and what follows it")
    }))
}
