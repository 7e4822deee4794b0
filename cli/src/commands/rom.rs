//! The `rom` commands.

use serde_json::{Value, json};
use yescrypt_host::fields::{self, Record};
use yescrypt_host::policy::Policy;
use yescrypt_host::secrets::rom::{Absence, Attached};
use yescrypt_host::secrets::{FileKind, Name, Recipe, Secrets};
use yescrypt_host::size::Size;
use yescrypt_host::{Fault, Result, fault};

use super::args::{Format, Remove, RomCreate};
use crate::host::description::Dependency;
use crate::host::process::need_root;
use crate::host::rom::build::checksum;
use crate::host::rom::load::{self, NewRom, release, state};
use crate::host::rom::segment::Pages;
use crate::host::rom::users::{is_outlived, refuse_if_needed, remembering};
use crate::host::secrets::export::Export;
use crate::host::secrets::inventory::Inventory;
use crate::host::secrets::merge::merge;
use crate::host::secrets::records::{MAX_SEED, parse_seed, read_seed};
use crate::host::secrets::writer::{ROM_FILES, SecretsWriter};
use crate::host::{accounts, conf};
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
    if load::create(&writer, &new, steps)? && !steps.dry_run {
        say!(
            "To use it, set `rom = {name}` in yescrypt.conf. Back it up with `yescryptctl export \
             FILE`."
        );
    }
    Ok(())
}

pub fn load(name: Option<Name>, steps: Steps) -> Result<()> {
    let writer = SecretsWriter::open(steps)?;
    let secrets = writer.secrets();
    let (recipes, mut faults) = chosen(&secrets, name)?;
    if recipes.is_empty() && faults.is_empty() {
        say!("There is no ROM to load; `yescryptctl rom create` makes one.");
    }
    // One ROM's failure must not keep the others' users out.
    for listed in recipes {
        // Loading one may have moved another's key.
        let now = writer.secrets();
        let loaded = now.recipe(&listed.name).and_then(|recipe| load::load(&writer, recipe, steps));
        faults.extend(loaded.err());
    }
    let Some(last) = faults.pop() else { return Ok(()) };
    faults.iter().for_each(|why| note!("yescryptctl: {why}"));
    Err(last)
}

pub fn unload(name: Option<Name>, steps: Steps) -> Result<()> {
    let writer = SecretsWriter::open(steps)?;
    let secrets = writer.secrets();
    let (loaded, absent): (Vec<_>, Vec<_>) = chosen(&secrets, name)?
        .0
        .into_iter()
        .partition(|recipe| !matches!(state(recipe), Err(Absence::NotLoaded | Absence::Another)));
    absent.iter().for_each(|recipe| say!("ROM {} is not loaded.", recipe.name));
    for Recipe { name, .. } in &loaded {
        refuse_if_needed(&secrets, name, steps)?;
        // A change fails for want of an unloaded ROM, but skips one that was removed.
        if let Some(users) = remembering(&secrets, name)? {
            steps.refuse(format_args!(
                "these accounts need ROM {name} to change passwords, as their history uses it: \
                 {users}; to give it up, run `yescryptctl rom remove {name}`"
            ))?;
        }
    }
    loaded.iter().try_for_each(|recipe| {
        steps.run(format_args!("unload ROM {}", recipe.name), || release(recipe))
    })
}

pub fn remove(args: &Remove) -> Result<()> {
    let (name, steps) = (&args.name, args.caution.steps());
    let writer = SecretsWriter::open(steps)?;
    let secrets = writer.secrets();
    let recipe = secrets.recipe(name).ok();
    let outlived = recipe.is_some_and(|recipe| is_outlived(&secrets, recipe));
    if FileKind::Rom.path(name).exists() {
        if !outlived {
            refuse_if_needed(&secrets, name, steps)?;
        }
        if conf::trusted(steps)?.rom.as_ref() == Some(name) {
            steps.refuse(format_args!(
                "new hashes use ROM {name}; change `rom` in yescrypt.conf first"
            ))?;
        }
        if !outlived && let Some(users) = remembering(&secrets, name)? {
            note!(
                "Warning: these accounts can reuse the old passwords that were hashed with ROM \
                 {name}: {users}."
            );
        }
    }
    writer.remove("ROM", ROM_FILES, name, args.purge, steps)?;
    match recipe {
        Some(recipe) if !outlived && !steps.dry_run => release(recipe),
        _ => Ok(()),
    }
}

pub fn restore(name: &Name, steps: Steps) -> Result<()> {
    let writer = SecretsWriter::open(steps)?;
    let paths = writer.latest_set_aside(ROM_FILES, name)?;
    let read =
        |index: usize| input::read(Some(&paths[index]), 1 << 20).map(|bytes| fields::text(&bytes));
    let seed = parse_seed(&Record::parse(&read(0)?)?)?;
    let recipe = Recipe::parse(name.clone(), &Record::parse(&read(1)?)?)?;
    merge(&writer, Export { roms: vec![(recipe, seed)], keys: Vec::new() }, steps)?;
    if steps.dry_run { Ok(()) } else { writer.destroy(paths) }
}

pub fn check(name: Option<Name>, format: Format) -> Result<bool> {
    let secrets = Secrets::read();
    let (items, faults) = chosen(&secrets, name)?;
    let examine = |recipe: &Recipe| {
        let attached = Attached::new(recipe).map_err(|absence| absence.fault(recipe))?;
        if attached.rom().map(|rom| checksum(rom.bytes())) != Some(recipe.checksum) {
            let name = &recipe.name;
            return Err(fault!(Damaged, "ROM {name} is damaged in memory").cure(format_args!(
                "run `yescryptctl rom unload --force {name}`, then `rom load`"
            )));
        }
        read_seed(&recipe.name).map(drop)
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
    let accounts = accounts::survey(&secrets)?;
    let users = |recipe: &Recipe| {
        accounts.iter().filter(|account| Dependency::is(&account.hash.rom, &recipe.name)).count()
    };
    let pages = |recipe: &Recipe| {
        state(recipe).ok().map(|pages| if pages == Pages::Huge { "huge" } else { "small" })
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
