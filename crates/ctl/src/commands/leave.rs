//! `leave`: the way back to pam_unix. It can be run again and again, and destroys no secret.

use yescrypt_core::policy::Method;
use yescrypt_core::policy::config::{Config, Rehash};
use yescrypt_core::{Result, fault};

use super::args::Leave;
use super::{automatic, key_apply, protect};
use crate::accounts::copies;
use crate::accounts::description::Dependency;
use crate::accounts::survey::{self, Account};
use crate::convert::undo::no_original;
use crate::pam::stacks::{Module, Stacks};
use crate::pam::switch;
use crate::plan::Plan;
use crate::rom::load;
use crate::store::Store;
use crate::store::inventory::Inventory;
use crate::system::boot;
use crate::ui::output;
use crate::{application, conf, units};

pub fn plan<'a>(store: &'a Store, args: &'a Leave) -> Result<Plan<'a>> {
    let (old_copies, mut plan) = (&args.old_copies, Plan::new());
    old_copies.iter().try_for_each(|path| protect::text_of(path).map(drop))?;
    automatic::stop(&mut plan);
    if let Some(groups) = application::any_groups(&store.secrets())
        && Config::read().rom.is_some()
    {
        plan.warn(format_args!(
            "the applications of {groups} share the policy, so their hashes lose the ROM too. They \
             keep their keys"
        ));
    }
    set_policy(&mut plan)?;
    plan.then(move |plan| {
        let (survey, conversion) = protect::survey_undo(copies::usual(), old_copies)?;
        let obstacles = survey.left.iter().filter(|(why, _)| !why.contains(&no_original().cause));
        for (why, users) in obstacles {
            plan.say(format_args!("Not put back ({why}): {}", output::names(users.sorted())));
        }
        let put_back = survey.accounts_put_back.sorted().into_iter().map(Vec::from);
        let put_back: Vec<_> = put_back.collect();
        plan.join(conversion);
        plan.quietly(|outcome| {
            take_key_off(&[], outcome)?;
            outcome.then(|plan| finish(store, plan));
            Ok(())
        })
        .rehearsal(move |outcome| {
            take_key_off(&put_back, outcome)?;
            if name_the_rest(store, put_back, outcome)? {
                return Ok(());
            }
            // The accounts have not really moved, so `disable` itself would refuse.
            if is_in_use()? {
                outcome.step("put pam_unix back", |_| Ok(()));
            }
            units::disable(boot::CHECKER, outcome);
            free_the_host(store, outcome);
            Ok(())
        });
        Ok(())
    });
    Ok(plan)
}

/// New passwords get ordinary hashes from now on, and so does each account that logs in.
fn set_policy(plan: &mut Plan<'_>) -> Result<()> {
    let config = Config::read();
    config.check()?;
    let wanted = [
        ("rom", "none", config.rom.is_some()),
        ("key", "none", config.key.is_some()),
        ("rehash", "exact", config.rehash != Rehash::Exact),
    ];
    let changed = wanted.into_iter().filter(|(.., differs)| *differs);
    conf::change(&config, changed.map(|(key, value, _)| (key, value.into())).collect(), plan)
}

/// `put_back` are the accounts whose old hashes a dry run has not really put back.
fn take_key_off(put_back: &[Vec<u8>], plan: &mut Plan<'_>) -> Result<()> {
    let mut files = key_apply::account_files(None);
    let why = fault!(Refused, "its old hash is put back");
    files.spared.extend(put_back.iter().map(|user| (user.clone(), why.clone())));
    plan.join(files.survey("take the key off")?.1);
    Ok(())
}

/// What will give an account a hash that pam_unix can check.
fn way_out(account: &Account) -> Option<&'static str> {
    let hash = &account.hash;
    if hash.rom.is_none() && hash.wraps.is_none() && !hash.is_stranded() {
        return None;
    }
    Some(match hash.wraps {
        _ if hash.locked => "are locked; drop each one's hash with `usermod -p '!' NAME`",
        _ if hash.is_stranded() => "need a key or ROM that is not here, or a new password",
        _ if account.uid.is_none() => "need a new password, set where their records are kept",
        Some(name) if name == Method::Des.name() => "need a new password",
        _ => "need a login through sshd, login, su or sudo, or a new password",
    })
}

/// Names the accounts that pam_unix could not check, but for `put_back`. Gives whether any is left.
fn name_the_rest(store: &Store, put_back: Vec<Vec<u8>>, plan: &mut Plan<'_>) -> Result<bool> {
    let mut accounts = survey::at_risk(&store.secrets(), plan)?;
    accounts.retain(|it| put_back.binary_search_by(|name| name[..].cmp(&it.name)).is_err());
    let mut ways = Vec::from_iter(accounts.iter().filter_map(way_out));
    ways.sort_unstable();
    ways.dedup();
    for way in &ways {
        let chosen = accounts.iter().filter(|account| way_out(account) == Some(way));
        plan.say(format_args!(
            "These accounts {way}: {}",
            output::names(chosen.map(|it| &it.name[..]))
        ));
    }
    let rest = accounts.iter().filter(|account| way_out(account).is_some());
    plan.field("remaining", Vec::from_iter(rest.map(|it| String::from_utf8_lossy(&it.name))));
    for rom in store.secrets().recipes().into_iter().filter(|rom| !load::occupies_memory(rom)) {
        if accounts.iter().any(|account| Dependency::is(&account.hash.rom, &rom.name)) {
            let name = &rom.name;
            plan.warn(format_args!(
                "ROM {name} is not loaded, so first run `yescryptctl rom load`"
            ));
        }
    }
    if !ways.is_empty() {
        plan.say("Run `yescryptctl leave` again when those are done.");
        plan.answer_no();
    }
    Ok(!ways.is_empty())
}

fn finish<'a>(store: &'a Store, plan: &mut Plan<'a>) -> Result<()> {
    if name_the_rest(store, Vec::new(), plan)? {
        return Ok(());
    }
    plan.join(switch::disable(store)?);
    plan.then(|plan| {
        // Otherwise `disable` has named the service's own file that still needs the module.
        if !is_in_use()? {
            free_the_host(store, plan);
        }
        Ok(())
    });
    Ok(())
}

fn is_in_use() -> Result<bool> {
    Ok(Stacks::read()?.naming(Module::Yescrypt.file()).next().is_some())
}

/// Stops the units and unloads the ROMs, unless an application needs them.
fn free_the_host(store: &Store, plan: &mut Plan<'_>) {
    if let Some(groups) = application::any_groups(&store.secrets()) {
        plan.say(format_args!(
            "Logins no longer need pam_yescrypt. The ROM and the service stay for the \
             applications of {groups}: put their hashes back with `protect --stdin --undo`, set \
             their keys aside with `key remove`, and run `yescryptctl leave` again."
        ));
        plan.answer_no();
        return;
    }
    // `status` must know that the host has left, even where `disable` had nothing to switch.
    switch::mark(plan, Module::Unix, true);
    // The watcher goes before the ROM, or it would load the ROM again.
    for unit in [boot::WATCHER, boot::LOADER, boot::VARLINK, boot::SERVICE] {
        units::disable(unit, plan);
    }
    for recipe in store.secrets().recipes().into_iter().filter(|it| load::occupies_memory(it)) {
        let recipe = recipe.clone();
        plan.step(format!("unload ROM {}", recipe.name), move |_| load::release(&recipe));
    }
    let secrets = match store.is_sealed() {
        true => "The secrets are sealed, so keep their export",
        false => "The secrets stay in /var/lib/yescrypt",
    };
    plan.say(format_args!(
        "This host no longer needs pam_yescrypt, so its package can be removed. {secrets}, because \
         old backups may need them."
    ));
}
