//! Switching the PAM stacks, proving the result, and going back if need be.

use yescrypt_core::secrets::Secrets;
use yescrypt_core::{Fault, Result, fault};

pub use super::advice::by_hand;
use super::manager::Manager;
pub use super::manager::Undo;
use super::stacks::{Module, Rule, Stacks};
use super::{authselect, debian, proof, signals};
use crate::accounts::survey;
use crate::store::writer::SecretsWriter;
use crate::system::installation;
use crate::ui::{Steps, say};

const PROVE: &str = "prove that a wrong password and an unknown user are refused";

fn find_manager() -> Option<Box<dyn Manager>> {
    authselect::find().or_else(debian::find)
}

/// The lines in which pam_unix would still check passwords after `enable`, if there are any.
pub fn unix_beyond_reach() -> Result<Option<Fault>> {
    let (stacks, manager) = (Stacks::read()?, find_manager());
    let managed = |rule: &Rule| manager.as_ref().is_some_and(|manager| manager.manages(&rule.file));
    let left =
        stacks.naming(Module::Unix.file()).filter(|rule| rule.checks_passwords() && !managed(rule));
    Ok(left.clone().next().map(|_| by_hand(left, Module::Yescrypt)))
}

fn still_selected(manager: &dyn Manager) -> Fault {
    fault!(
        Refused,
        "{} still has pam_yescrypt selected, and will not overwrite your edits",
        manager.name()
    )
    .cure(
        "copy /etc/pam.d, select pam_unix by force (on Debian, `pam-auth-update \
             --force --enable unix --disable yescrypt`), and make your edits again",
    )
}

fn refuse_stranding(secrets: &Secrets, steps: Steps) -> Result<()> {
    let accounts = survey::everyone(secrets, steps)?;
    survey::named(&accounts, |hash| !hash.is_portable()).map_or(Ok(()), |users| {
        steps.refuse(format_args!(
            "these accounts need a ROM or key, which pam_unix lacks: {users}. Run `yescryptctl \
             key apply --none`; then set `rom = none` and `rehash = exact` in yescrypt.conf and \
             let them log in, or reset their passwords (`usermod -p '!' NAME` for one that stays \
             locked). A wrapped DES hash needs a reset, or `protect --undo`"
        ))
    })
}

/// Whether the manager would still write our module after a switch to pam_unix. A selection that
/// outlives the package gives a stack with no check at the next rewrite.
fn is_left_selected(manager: &dyn Manager, to: Module) -> bool {
    to == Module::Unix && manager.selects_ours()
}

/// The rules that the manager should have moved to `to`.
fn unswitched<'a>(stacks: &'a Stacks, manager: &dyn Manager, to: Module) -> Vec<&'a Rule> {
    stacks.naming(to.other().file()).filter(|rule| manager.manages(&rule.file)).collect()
}

/// Gives the advice that a switch would end in, if the manager knows that beforehand.
fn foresee(manager: &dyn Manager, to: Module) -> Result<()> {
    if manager.can_switch(to)? {
        return Ok(());
    }
    let (stacks, sources) = (Stacks::read()?, manager.sources(to.other()));
    let left = unswitched(&stacks, manager, to);
    if !left.is_empty() {
        return Err(by_hand(left.into_iter().chain(&sources), to));
    }
    if is_left_selected(manager, to) { Err(still_selected(manager)) } else { Ok(()) }
}

/// Fails with advice if the shared stacks must first be changed by hand.
pub fn foresee_enabling() -> Result<()> {
    let (to, Some(manager)) = (Module::Yescrypt, find_manager()) else { return Ok(()) };
    if unswitched(&Stacks::read()?, &*manager, to).is_empty() {
        return Ok(());
    }
    foresee(&*manager, to)
}

/// Makes the shared stacks use `to`, and proves that they work. On failure they are as before.
pub fn switch(writer: &SecretsWriter, to: Module, steps: Steps) -> Result<Undo> {
    let stacks = Stacks::read()?;
    match to {
        Module::Yescrypt => installation::check()?,
        Module::Unix => refuse_stranding(&writer.secrets(), steps)?,
    }
    proof::check_possible()?;
    if let Some(manager) = find_manager() {
        if to == Module::Yescrypt && manager.checks_nothing() {
            return repair(&*manager, writer, steps);
        }
        if is_left_selected(&*manager, to)
            || !unswitched(&stacks, &*manager, to).is_empty()
            || manager.is_unfinished(to)
        {
            return switch_with(&*manager, writer, to, steps);
        }
    }
    if to == Module::Unix && stacks.naming(Module::Yescrypt.file()).next().is_none() {
        say!("No PAM service uses pam_yescrypt.");
        // Whatever took it out may have left nothing in its place.
        let cure = "restore the stacks, on Debian with `pam-auth-update --enable unix`";
        steps.check(PROVE, || proof::prove(to, true).map_err(|why| why.cure(cure)))?;
    } else if stacks.authenticates_with(to) && !proof::is_shared(&stacks, to.other()) {
        prove(writer, to, steps)?;
    } else {
        return Err(by_hand(stacks.naming(to.other().file()), to));
    }
    Ok(Box::new(|| Ok(())))
}

/// Puts our module into a stack that may let anyone in. There is no going back to that.
fn repair(manager: &dyn Manager, writer: &SecretsWriter, steps: Steps) -> Result<Undo> {
    let to = Module::Yescrypt;
    let what = format!("put {} back in the shared stacks with {}", to.file(), manager.name());
    steps.run(what, || {
        manager.switch(writer, to)?;
        if manager.checks_nothing() {
            let cure = "copy /etc/pam.d, run `pam-auth-update --force --enable unix`, make your \
                        edits again, and run this again";
            return Err(fault!(
                Refused,
                "the shared stack checks no local password, and has edits"
            )
            .cure(cure));
        }
        Ok(())
    })?;
    prove(writer, to, steps)?;
    Ok(Box::new(|| Ok(())))
}

fn switch_with(
    manager: &dyn Manager,
    writer: &SecretsWriter,
    to: Module,
    steps: Steps,
) -> Result<Undo> {
    manager.protect_edits(steps)?;
    if steps.dry_run {
        foresee(manager, to)?;
    }
    let undo = manager.snapshot()?;
    // Half way, only some stacks are switched. The proof may be slow, so it can be stopped.
    let held = signals::Held::new()?;
    let what = format!("put {} in the shared stacks with {}", to.file(), manager.name());
    let mut result = steps.run(what, || rewrite(manager, writer, to));
    let is_switched = result.is_ok();
    if is_switched {
        drop(held);
        result = prove(writer, to, steps);
    }
    let Err(why) = result else { return Ok(undo) };
    if steps.dry_run {
        return Err(why);
    }
    let undone = if is_switched { steps.run("put the stacks back", undo) } else { undo() };
    match undone {
        Ok(()) => Err(Fault {
            cause: format!("the PAM stacks are as they were, because {}", why.cause),
            ..why
        }),
        Err(worse) => Err(fault!(System, "{why}; and going back failed: {worse}")
            .cure("keep this shell open and mend /etc/pam.d")),
    }
}

fn rewrite(manager: &dyn Manager, writer: &SecretsWriter, to: Module) -> Result<()> {
    let (before, sources) = (Stacks::read()?, manager.sources(to.other()));
    manager.switch(writer, to)?;
    if !unswitched(&Stacks::read()?, manager, to).is_empty() {
        // The advice is for the files as they will be after going back.
        return Err(by_hand(unswitched(&before, manager, to).into_iter().chain(&sources), to));
    }
    if is_left_selected(manager, to) {
        return Err(still_selected(manager));
    }
    Ok(())
}

fn prove(writer: &SecretsWriter, to: Module, steps: Steps) -> Result<()> {
    steps.check(PROVE, || proof::prove(to, steps.force))?;
    // A login may have moved a hash to the ROM while we worked.
    if to == Module::Unix && !steps.force {
        refuse_stranding(&writer.secrets(), steps)?;
    }
    Ok(())
}
