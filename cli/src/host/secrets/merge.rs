//! Adding an export's secrets to this host's.

use yescrypt_host::secrets::{FileKind, Name, Recipe};
use yescrypt_host::{Result, fault};

use super::export::Export;
use super::inventory::Inventory;
use super::records;
use super::writer::SecretsWriter;
use crate::host::shm_keys;
use crate::ui::{Steps, say};

/// Whether something must be written. `here` has each name of its kind, and whether it is the same.
fn is_wanted<'a>(
    what: &str,
    name: &Name,
    here: impl Iterator<Item = (&'a Name, bool)> + Clone,
) -> Result<bool> {
    if let Some((twin, _)) = here.clone().find(|(_, same)| *same) {
        say!(
            "{what} {name} is here already{}.",
            if twin == name { String::new() } else { format!(", as {twin}") }
        );
        return Ok(false);
    }
    match here.into_iter().any(|(other, _)| other == name) {
        true => Err(fault!(
            Refused,
            "this host has a different {what} named {name}, so nothing was added"
        )
        .cure("import with --prefix")),
        false => Ok(true),
    }
}

/// Adds what the site lacks, and mends what is damaged. A clash of names changes nothing.
pub fn merge(writer: &SecretsWriter, export: Export, steps: Steps) -> Result<()> {
    let secrets = writer.secrets();
    let mut recipes: Vec<Recipe> = secrets.recipes().into_iter().cloned().collect();
    let mut keys: Vec<_> =
        secrets.keys().iter().map(|&(name, key)| (name.clone(), key.id())).collect();
    let (mut new_roms, mut new_keys) = (Vec::new(), Vec::new());
    for (recipe, seed) in export.roms {
        let same = |other: &Recipe| other.digest.id() == recipe.digest.id();
        let seed_is_bad =
            |twin: &Recipe| !records::read_seed(&twin.name).is_ok_and(|old| old == seed);
        if let Some(twin) = recipes.iter().find(|other| same(other) && seed_is_bad(other)) {
            new_roms.push((twin.clone(), seed));
        } else if is_wanted(
            "ROM",
            &recipe.name,
            recipes.iter().map(|other| (&other.name, same(other))),
        )? {
            let recipe =
                Recipe { shm_key: shm_keys::free(Some(recipe.shm_key), &recipes), ..recipe };
            recipes.push(recipe.clone());
            new_roms.push((recipe, seed));
        }
    }
    for (name, key) in export.keys {
        let here = keys.iter().map(|(other, id)| (other, *id == key.id()));
        if is_wanted("key", &name, here)? {
            keys.push((name.clone(), key.id()));
            new_keys.push((name, key));
        }
    }

    for (name, key) in &new_keys {
        steps.run(format_args!("add key {name}"), || {
            writer.write(FileKind::Key, name, &records::key_fields(key))
        })?;
    }
    for (recipe, seed) in &new_roms {
        steps.run(format_args!("add ROM {}", recipe.name), || writer.write_rom(recipe, seed))?;
    }
    if !new_roms.is_empty() && !steps.dry_run {
        say!("Now run `yescryptctl rom load`, then `yescryptctl status`.");
    }
    Ok(())
}
