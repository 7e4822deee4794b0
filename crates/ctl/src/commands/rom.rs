//! `rom create`, `rom unload`, `rom check` and `rom list`.

use serde_json::{Value, json};
use yescrypt_core::policy::Policy;
use yescrypt_core::secrets::pages::damage_fault;
use yescrypt_core::secrets::rom::Attached;
use yescrypt_core::secrets::{FileKind, Name, Recipe, Secrets};
use yescrypt_core::size::Size;
use yescrypt_core::{Fault, Result, fault};

use super::args::{Format, RomCreate};
use super::key::note_unseen_hashes;
use crate::accounts::description::Dependency;
use crate::accounts::survey;
use crate::application;
use crate::plan::Plan;
use crate::rom::build::checksum;
use crate::rom::create::{self, NewRom};
use crate::rom::segment::Pages;
use crate::rom::{load, memory, users};
use crate::store::Store;
use crate::store::inventory::Inventory;
use crate::store::records::{MAX_SEED, read_seed};
use crate::system::process::need_root;
use crate::ui::{input, note, output, say};

/// The named ROM or all of them, and why any recipe cannot be read.
pub fn chosen<'a>(
    secrets: &'a Secrets,
    name: Option<&Name>,
) -> Result<(Vec<&'a Recipe>, Vec<Fault>)> {
    let Some(name) = name else { return Ok((secrets.recipes(), secrets.recipe_faults())) };
    if !FileKind::Rom.path(name).exists() {
        let fault = fault!(Absent, "there is no ROM named {name}");
        return Err(fault.cure("see `yescryptctl rom list`"));
    }
    Ok((vec![secrets.recipe(name)?], Vec::new()))
}

pub fn create<'a>(store: &'a Store, args: &'a RomCreate) -> Result<Plan<'a>> {
    let RomCreate { ref name, size, lanes, shm_key, .. } = *args;
    let seed =
        args.seed_file.as_deref().map(|path| input::read(Some(path), MAX_SEED)).transpose()?;
    let mut plan = create::plan(store, NewRom { name: name.clone(), size, seed, lanes, shm_key })?;
    if !FileKind::Rom.path(name).exists() {
        plan.advise(format_args!(
            "To use it, set `rom = {name}` in yescrypt.conf. Back it up with `yescryptctl export \
             FILE`."
        ));
    }
    Ok(plan)
}

pub fn unload<'a>(store: &'a Store, name: &'a Option<Name>) -> Result<Plan<'a>> {
    let mut plan = Plan::new();
    plan.hold(store.lock_accounts()?);
    let secrets = store.secrets();
    let accounts = survey::at_risk(&secrets, &mut plan)?;
    for recipe in chosen(&secrets, name.as_ref())?.0.into_iter().cloned() {
        let name = &recipe.name;
        if !load::occupies_memory(&recipe) {
            plan.say(format_args!("ROM {name} is not loaded."));
            continue;
        }
        users::refuse_if_needed(&secrets, &accounts, name, &mut plan);
        // A password change fails for want of an unloaded ROM, but skips one that was removed.
        if let Some(users) = users::remembering(&secrets, name)? {
            plan.refuse(format_args!(
                "these accounts need ROM {name} to change passwords, as their history uses it: \
                 {users}; to give it up, run `yescryptctl rom remove {name}`"
            ));
        }
        users::refuse_if_in_policy(&users::names_of(&secrets, name), &mut plan);
        plan.step(format!("unload ROM {name}"), move |_| load::release(&recipe));
    }
    Ok(plan)
}

fn examine(recipe: &Recipe) -> Result<()> {
    let attached = Attached::new(recipe).map_err(|absence| absence.fault(recipe))?;
    if checksum(attached.bytes()) != recipe.checksum {
        return Err(damage_fault(recipe));
    }
    read_seed(recipe).map(drop)
}

pub fn check(name: Option<&Name>, format: Format) -> Result<bool> {
    need_root()?;
    let secrets = Secrets::read();
    let (recipes, faults) = chosen(&secrets, name)?;
    let mut results: Vec<_> =
        recipes.iter().map(|it| (Some(it.name.to_string()), examine(it).err())).collect();
    results.extend(faults.into_iter().map(|fault| (None, Some(fault))));
    let all_whole = results.iter().all(|(_, fault)| fault.is_none());
    if format.json {
        let entries = results.into_iter().map(|(name, fault)| {
            json!({ "name": name, "ok": fault.is_none(), "fault": fault.map(|it| it.to_string()) })
        });
        return output::json(&json!({ "roms": entries.collect::<Value>() })).map(|()| all_whole);
    }
    if results.is_empty() {
        say!("There is no ROM to check.");
    }
    for (name, fault) in results {
        match fault {
            Some(why) => say!("{why}"),
            None => say!("ROM {} is loaded and whole.", name.unwrap_or_default()),
        }
    }
    Ok(all_whole)
}

pub fn list(format: Format) -> Result<()> {
    need_root()?;
    let Policy { config, secrets } = Policy::read();
    secrets.recipe_faults().iter().for_each(|why| note!("Warning: {why}"));
    let (accounts, has_applications) =
        (survey::survey(&secrets)?, application::any_groups(&secrets).is_some());
    // An application's hashes may need any ROM, so a count of none would be a guess.
    let users = |recipe: &Recipe| {
        let count = accounts.iter().filter(|it| Dependency::is(&it.hash.rom, &recipe.name)).count();
        Some(count).filter(|&count| count > 0 || !has_applications)
    };
    let pages = |recipe: &Recipe| {
        let pages = memory::pages_under(Attached::new(recipe).ok()?.bytes());
        Some(if pages == Pages::Small { "small" } else { "huge" })
    };
    let recipes = secrets.recipes().into_iter();
    if format.json {
        let entry = |recipe: &Recipe| {
            json!({
                "name": recipe.name.to_string(),
                "id": recipe.digest.id().to_string(),
                "digest": recipe.digest.to_string(),
                "bytes": recipe.shape.bytes(),
                "r": recipe.shape.r(),
                "nrom": recipe.shape.nrom(),
                "lanes": recipe.lanes,
                "shm_key": format!("{:#010x}", recipe.shm_key),
                "loaded": pages(recipe).is_some(),
                "pages": pages(recipe),
                "accounts": users(recipe),
                "in_policy": config.rom.as_ref() == Some(&recipe.name),
            })
        };
        return output::json(&json!({ "roms": recipes.map(entry).collect::<Value>() }));
    }
    let row = |recipe: &Recipe| {
        let or_more = if has_applications { "+" } else { "" };
        [
            recipe.name.to_string(),
            recipe.digest.id().to_string(),
            Size(recipe.shape.bytes()).to_string(),
            format!("{:#010x}", recipe.shm_key),
            pages(recipe).map_or("not loaded".into(), |pages| format!("loaded, {pages} pages")),
            users(recipe).map_or("unknown".into(), |count| format!("{count}{or_more}")),
            if config.rom.as_ref() == Some(&recipe.name) { "yes" } else { "no" }.into(),
        ]
    };
    let head = ["NAME", "ID", "SIZE", "SEGMENT", "STATE", "ACCOUNTS", "NEW HASHES"];
    output::table(head, recipes.map(row))?;
    note_unseen_hashes(&secrets);
    Ok(())
}
