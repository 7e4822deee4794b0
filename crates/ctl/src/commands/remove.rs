//! `remove` and `restore`, for ROMs and for keys.

use yescrypt_core::secrets::records::parse_key;
use yescrypt_core::secrets::{FileKind, Name, Owner, Recipe, Secrets};
use yescrypt_core::{FaultKind, Result, fault};

use super::args::{Remove, Restore};
use super::import::LOAD_NEXT;
use super::merge::{self, Age};
use crate::accounts::description::{Dependency, Description};
use crate::accounts::survey::{self, Account};
use crate::conf;
use crate::plan::Plan;
use crate::rom::{load, users};
use crate::store::export::{Export, KeyEntry, RomEntry};
use crate::store::inventory::Inventory;
use crate::store::records::{parse_seed, read_seed};
use crate::store::removed::{self, Files, Item};
use crate::store::secret::{self, SecretFile};
use crate::store::vault::{self, Sealing};
use crate::store::{Store, exported};

pub fn remove<'a>(store: &'a Store, item: Item, args: &'a Remove) -> Result<Plan<'a>> {
    let (name, id, live) = (&args.name, args.id.as_deref(), Files::live(item, &args.name));
    let is_live = !live.existing().is_empty() && (id.is_none() || live.id().as_deref() == id);
    let target = match removed::find(item, name, id) {
        _ if is_live => live,
        Ok(set_aside) if args.purge => set_aside,
        _ if args.if_present => {
            return Ok(Plan::nothing(format!("There is no {item} named {name}.")));
        }
        _ => {
            let fault = fault!(Absent, "there is no {item} named {name}");
            return Err(fault.cure(format_args!("see `{} list`", item.command())));
        }
    };

    let mut plan = Plan::new();
    plan.hold(store.lock_accounts()?);
    let secrets = store.secrets();
    let accounts = survey::at_risk(&secrets, &mut plan)?;
    // The recipe of a ROM that leaves memory, and whether any account will miss it.
    let (mut unloaded, mut is_needed) = (None, false);
    if is_live && item == Item::Key {
        guard_key(&secrets, &accounts, name, &mut plan);
    } else if is_live && FileKind::Rom.path(name).exists() {
        users::refuse_if_in_policy(&[name], &mut plan);
        let recipe = secrets.recipe(name).ok();
        if !recipe.is_some_and(|recipe| users::has_whole_copy(&secrets, recipe)) {
            is_needed = users::refuse_if_needed(&secrets, &accounts, name, &mut plan);
            if let Some(users) = users::remembering(&secrets, name)? {
                plan.warn(format_args!(
                    "these accounts can reuse the old passwords that were hashed with ROM {name}: \
                     {users}"
                ));
            }
            unloaded = recipe.cloned();
        }
    }

    if args.purge {
        purge(store, &target, is_live, &accounts, &mut plan)?;
    } else {
        if Sealing::read()? == Sealing::External && exported::lacks(&target) {
            plan.refuse(format_args!(
                "{item} {name} is in no export, so the next boot would lose it; export it first, \
                 or use --purge"
            ));
        }
        let what =
            format!("set {item} {name} aside; `{} restore {name}` brings it back", item.command());
        plan.step(what, move |_| {
            let files = store.set_aside(item, name)?;
            if is_needed { store.write_record(&files.needed_note(), "") } else { Ok(()) }
        });
    }
    if let Some(recipe) = unloaded {
        plan.quietly(move |_| load::release(&recipe));
    }
    Ok(plan)
}

fn guard_key(secrets: &Secrets, accounts: &[Account], name: &Name, plan: &mut Plan<'_>) {
    let cure = "run `yescryptctl key apply` with another key or --none";
    if let Some(users) = survey::named(accounts, |hash| Dependency::is(&hash.key, name)) {
        plan.refuse(format_args!("these accounts need key {name} to log in: {users}; {cure}"));
    }
    if let Some(group) = secrets.group_of(name) {
        plan.refuse(format_args!(
            "this host cannot see whether group {group} still has hashes under key {name}; pipe \
             its table into `yescryptctl audit --stdin` to count them, and move them with \
             `yescryptctl key apply --stdin`"
        ));
    }
    if conf::read(plan).key.as_ref() == Some(name) {
        plan.refuse(format_args!("new hashes use key {name}; {cure}"));
    }
}

/// Plans to destroy `target`, and each copy of it that was set aside under any name.
fn purge<'a>(
    store: &'a Store,
    target: &Files,
    is_live: bool,
    accounts: &[Account],
    plan: &mut Plan<'a>,
) -> Result<()> {
    let Files { item, name, .. } = target;
    // What is damaged or set aside cannot be matched with the hashes that need it.
    if let Some(users) = survey::named(accounts, Description::is_stranded) {
        plan.refuse(format_args!(
            "these accounts lack a ROM or key, which may be this one: {users}"
        ));
    }
    let (copies, others): (Vec<_>, Vec<_>) =
        removed::all(*item).into_iter().partition(|other| other.is_copy_of(target));
    let doomed: Vec<_> = copies.iter().chain([target]).flat_map(Files::all_paths).collect();
    let which = if is_live { "" } else { "the set-aside " };
    plan.step(format!("destroy {which}{item} {name}"), move |_| {
        // The files go last, so that the command can be run again if the TPM fails.
        let files = SecretFile::all()?;
        vault::retain(&secret::slots(files.iter().filter(|file| !doomed.contains(&file.path))))?;
        store.destroy(doomed)
    });
    if Sealing::read()? == Sealing::External {
        plan.warn(format_args!(
            "the next `unlock` brings {item} {name} back, unless you give your secret manager a \
             new export"
        ));
    }
    for id in others.iter().filter(|other| other.name == *name).filter_map(Files::id) {
        plan.say(format_args!("Another {item} named {name}, with id {id}, is still set aside."));
    }
    Ok(())
}

pub fn restore<'a>(store: &'a Store, item: Item, args: &'a Restore) -> Result<Plan<'a>> {
    let name = &args.name;
    let files = match removed::find(item, name, args.id.as_deref()) {
        Ok(files) => files,
        Err(why) if args.id.is_some() || !Files::live(item, name).is_whole() => return Err(why),
        Err(_) if args.if_missing => {
            return Ok(Plan::nothing(format!("The {item} {name} is here already.")));
        }
        Err(_) => {
            let fault = fault!(Refused, "{item} {name} is here already, and none was set aside");
            return Err(fault.cure("give --if-missing if that will do"));
        }
    };
    check_none_is_locked(&store.secrets(), &files)?;
    let mut export = Export::default();
    if item == Item::Key {
        let key = files.read(FileKind::Key, parse_key)?.into();
        let owner = files.read(FileKind::Key, Owner::parse)?;
        export.keys.push(KeyEntry { name: name.clone(), key, owner });
    } else {
        let recipe = files.read(FileKind::Rom, |record| Recipe::parse(name.clone(), record))?;
        export.roms.push(RomEntry { recipe, seed: files.read(FileKind::Seed, parse_seed)? });
    }
    let age = if files.needed_note().exists() { Age::AsBefore } else { Age::Youngest };
    let mut plan = merge::plan(store, export, age, Sealing::read()?)?;
    let tidy = move |_: &mut Plan<'_>| store.destroy(files.all_paths());
    if plan.changes().is_empty() {
        plan.step(format!("destroy the set-aside copy of {item} {name}"), tidy);
    } else {
        plan.quietly(tidy);
    }
    if item == Item::Rom {
        plan.advise(LOAD_NEXT);
    }
    Ok(plan)
}

/// Fails if the same ROM or key is in use but still sealed, because the set-aside files, which a
/// restore destroys, may then be its only readable copy.
fn check_none_is_locked(secrets: &Secrets, files: &Files) -> Result<()> {
    let is_twin = |name: &&Name| Files::live(files.item, name).is_copy_of(files);
    let faults: Vec<_> = match files.item {
        Item::Key => {
            secrets.key_files.keys().filter(is_twin).map(|it| secrets.key(it).err()).collect()
        }
        Item::Rom => {
            let twins = secrets.recipes().into_iter().filter(|it| is_twin(&&it.name));
            twins.map(|twin| read_seed(twin).err()).collect()
        }
    };
    faults.into_iter().flatten().find(|why| why.kind == FaultKind::Sealed).map_or(Ok(()), Err)
}
