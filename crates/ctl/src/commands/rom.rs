//! The `rom` commands.

use serde_json::{Value, json};
use yescrypt_core::policy::Policy;
use yescrypt_core::secrets::pages::damage_fault;
use yescrypt_core::secrets::rom::Attached;
use yescrypt_core::secrets::{FileKind, Name, Recipe, Secrets};
use yescrypt_core::size::Size;
use yescrypt_core::{Fault, Result, fault, log};

use super::args::{Format, Remove, Restore, RomCreate};
use crate::accounts::description::Dependency;
use crate::accounts::survey;
use crate::application;
use crate::conf;
use crate::custody::merge::{Age, merge};
use crate::custody::sealing::supply;
use crate::rom::build::checksum;
use crate::rom::create::{self, NewRom};
use crate::rom::keeper;
use crate::rom::load::{self, release, state};
use crate::rom::segment::Pages;
use crate::rom::users::{is_outlived, needing, remembering};
use crate::rom::watch::{TICK, Watcher};
use crate::store::export::Export;
use crate::store::inventory::Inventory;
use crate::store::records::{MAX_SEED, parse_seed, read_seed};
use crate::store::removed::{self, NEEDED};
use crate::store::writer::{ROM_FILES, SecretsWriter};
use crate::system::boot;
use crate::system::process::need_root;
use crate::ui::{Steps, input, note, output, say};

/// The named ROM or all of them, and why any recipe cannot be read.
fn chosen(secrets: &Secrets, name: Option<Name>) -> Result<(Vec<&Recipe>, Vec<Fault>)> {
    need_root()?;
    let Some(name) = name else { return Ok((secrets.recipes(), secrets.recipe_faults())) };
    if !FileKind::Rom.path(&name).exists() {
        return Err(
            fault!(Absent, "there is no ROM named {name}").cure("see `yescryptctl rom list`")
        );
    }
    Ok((vec![secrets.recipe(&name)?], Vec::new()))
}

pub fn create(args: &RomCreate) -> Result<()> {
    let (name, steps) = (&args.name, args.dry_run.steps());
    let writer = SecretsWriter::open(steps)?;
    let seed =
        args.seed_file.as_deref().map(|path| input::read(Some(path), MAX_SEED)).transpose()?;
    let RomCreate { size, lanes, shm_key, .. } = *args;
    let new = NewRom { name: name.clone(), size, seed, lanes, shm_key };
    if create::create(&writer, &new, steps)? && !steps.dry_run {
        say!(
            "To use it, set `rom = {name}` in yescrypt.conf. Back it up with `yescryptctl export \
             FILE`."
        );
    }
    Ok(())
}

pub fn load(name: Option<Name>, steps: Steps) -> Result<()> {
    // At boot nobody is watching.
    load_with(&SecretsWriter::open(steps)?, name, steps).inspect_err(|why| log::error(why))
}

pub fn load_with(writer: &SecretsWriter, name: Option<Name>, steps: Steps) -> Result<()> {
    let unsealed = [supply::from_credential(writer, steps), supply::unseal_keys(writer, steps)];
    let secrets = writer.secrets();
    let (recipes, mut faults) = chosen(&secrets, name)?;
    faults.extend(unsealed.into_iter().filter_map(Result::err));
    if recipes.is_empty() && faults.is_empty() {
        say!("This host has no ROM to load.");
    }
    // One ROM's failure must not keep the others' users out.
    for listed in recipes {
        // Loading one may have moved another's key.
        let now = writer.secrets();
        let loaded =
            now.recipe(&listed.name).and_then(|recipe| load::load_for_good(writer, recipe, steps));
        faults.extend(loaded.err());
    }
    let Some(last) = faults.pop() else { return Ok(()) };
    faults.iter().for_each(|why| note!("yescryptctl: {why}"));
    Err(last)
}

fn refuse_lockout(name: &Name, users: &str, steps: Steps) -> Result<()> {
    steps.refuse(format_args!(
        "these accounts need ROM {name} to log in: {users}; set another `rom` in yescrypt.conf and \
         let them log in, or reset their passwords"
    ))
}

fn refuse_if_applications(name: &Name, secrets: &Secrets, steps: Steps) -> Result<()> {
    let Some(groups) = application::any_groups(secrets) else { return Ok(()) };
    steps.refuse(format_args!(
        "this host cannot see whether the applications of {groups} have hashes that need ROM \
         {name}; such a hash keeps its ROM until it is made anew"
    ))
}

fn refuse_if_in_policy(name: &Name, steps: Steps) -> Result<()> {
    if conf::trusted(steps)?.rom.as_ref() == Some(name) {
        steps.refuse(format_args!(
            "new hashes use ROM {name}; change `rom` in yescrypt.conf first"
        ))?;
    }
    Ok(())
}

pub fn unload(name: Option<Name>, steps: Steps) -> Result<()> {
    let writer = SecretsWriter::open(steps)?;
    let (secrets, _lock) = (writer.secrets(), writer.lock_accounts()?);
    let (loaded, absent): (Vec<_>, Vec<_>) =
        chosen(&secrets, name)?.0.into_iter().partition(|recipe| load::occupies_memory(recipe));
    absent.iter().for_each(|recipe| say!("ROM {} is not loaded.", recipe.name));
    let accounts = survey::everyone(&secrets, steps)?;
    for Recipe { name, digest, .. } in &loaded {
        if let Some(users) = needing(&secrets, &accounts, name) {
            refuse_lockout(name, &users, steps)?;
        }
        // A change fails for want of an unloaded ROM, but skips one that was removed.
        if let Some(users) = remembering(&secrets, name)? {
            steps.refuse(format_args!(
                "these accounts need ROM {name} to change passwords, as their history uses it: \
                 {users}; to give it up, run `yescryptctl rom remove {name}`"
            ))?;
        }
        for same in secrets.recipes().iter().filter(|other| other.digest == *digest) {
            refuse_if_in_policy(&same.name, steps)?;
        }
        refuse_if_applications(name, &secrets, steps)?;
    }
    for recipe in loaded {
        steps.run(format_args!("unload ROM {}", recipe.name), || release(recipe))?;
    }
    Ok(())
}

pub fn remove(args: &Remove) -> Result<()> {
    let (name, steps, removal) = (&args.name, args.caution.steps(), args.removal("ROM", ROM_FILES));
    let writer = SecretsWriter::open(steps)?;
    if args.if_present && !removal.exists() {
        say!("There is no ROM named {name}.");
        return Ok(());
    }
    let (secrets, _lock) = (writer.secrets(), writer.lock_accounts()?);
    let accounts = survey::everyone(&secrets, steps)?;
    if !removal.is_live() || !FileKind::Rom.path(name).exists() {
        return removal.run(&writer, &accounts, steps);
    }
    let recipe = secrets.recipe(name).ok();
    if recipe.is_some_and(|recipe| is_outlived(&secrets, recipe)) {
        refuse_if_in_policy(name, steps)?;
        return removal.run(&writer, &accounts, steps);
    }
    let users = needing(&secrets, &accounts, name);
    if let Some(users) = &users {
        refuse_lockout(name, users, steps)?;
    }
    refuse_if_in_policy(name, steps)?;
    refuse_if_applications(name, &secrets, steps)?;
    if let Some(users) = remembering(&secrets, name)? {
        note!(
            "Warning: these accounts can reuse the old passwords that were hashed with ROM \
             {name}: {users}."
        );
    }
    removal.run(&writer, &accounts, steps)?;
    if steps.dry_run {
        return Ok(());
    }
    if users.is_some() && !args.purge {
        writer.write_record(&removed::find(ROM_FILES, name, None)?.with_suffix(NEEDED), "")?;
    }
    recipe.map_or(Ok(()), release)
}

pub fn restore(args: &Restore) -> Result<()> {
    let steps = args.dry_run.steps();
    let writer = SecretsWriter::open(steps)?;
    let Some(files) = args.set_aside("ROM", ROM_FILES)? else { return Ok(()) };
    let recipe = files.read(FileKind::Rom, |record| Recipe::parse(args.name.clone(), record))?;
    let roms = vec![(recipe, files.read(FileKind::Seed, parse_seed)?)];
    let age = if files.with_suffix(NEEDED).exists() { Age::AsBefore } else { Age::Youngest };
    merge(&writer, Export { roms, keys: Vec::new() }, age, steps)?;
    if steps.dry_run {
        return Ok(());
    }
    writer.destroy(files.existing(ROM_FILES).into_iter().chain([files.with_suffix(NEEDED)]))
}

pub fn watch() -> Result<()> {
    need_root()?;
    let _lock = keeper::become_keeper()?;
    let mut watcher = Watcher::start();
    boot::tell_ready();
    loop {
        watcher.tick();
        std::thread::sleep(TICK);
    }
}

pub fn check(name: Option<Name>, format: Format) -> Result<bool> {
    let secrets = Secrets::read();
    let (items, faults) = chosen(&secrets, name)?;
    let examine = |recipe: &Recipe| {
        let attached = Attached::new(recipe).map_err(|absence| absence.fault(recipe))?;
        if checksum(attached.bytes()) != recipe.checksum {
            return Err(damage_fault(recipe));
        }
        read_seed(recipe).map(drop)
    };
    let results = items.iter().map(|recipe| (Some(recipe.name.to_string()), examine(recipe).err()));
    let results: Vec<_> =
        results.chain(faults.into_iter().map(|fault| (None, Some(fault)))).collect();
    if format.json {
        let entries = results.iter().map(|(name, fault)| {
            json!({
                "name": name,
                "ok": fault.is_none(),
                "fault": fault.as_ref().map(Fault::to_string),
            })
        });
        output::json(&json!({ "roms": entries.collect::<Value>() }))?;
    } else if results.is_empty() {
        say!("There is no ROM to check.");
    } else {
        for (name, fault) in &results {
            say!(
                "{}",
                fault.as_ref().map_or(
                    format!("ROM {} is loaded and whole.", name.as_deref().unwrap_or("")),
                    Fault::to_string
                )
            );
        }
    }
    Ok(results.iter().all(|(_, fault)| fault.is_none()))
}

pub fn list(format: Format) -> Result<()> {
    need_root()?;
    let Policy { config, secrets } = Policy::read();
    secrets.recipe_faults().iter().for_each(|why| note!("Warning: {why}"));
    let accounts = survey::survey(&secrets)?;
    let users = |recipe: &Recipe| {
        accounts.iter().filter(|account| Dependency::is(&account.hash.rom, &recipe.name)).count()
    };
    let pages = |recipe: &Recipe| {
        state(recipe).ok().map(|pages| if pages == Pages::Small { "small" } else { "huge" })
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
        [
            recipe.name.to_string(),
            recipe.digest.id().to_string(),
            Size(recipe.shape.bytes()).to_string(),
            format!("{:#010x}", recipe.shm_key),
            pages(recipe).map_or("not loaded".into(), |pages| format!("loaded, {pages} pages")),
            users(recipe).to_string(),
            if config.rom.as_ref() == Some(&recipe.name) { "yes" } else { "no" }.into(),
        ]
    };
    output::table(
        ["NAME", "ID", "SIZE", "SYSV KEY", "STATE", "ACCOUNTS", "NEW HASHES"],
        recipes.map(row),
    )
}
