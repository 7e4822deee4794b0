//! Adding an export's secrets to this host's.

use yescrypt_core::secrets::{FileKind, Name, Recipe, Secrets};
use yescrypt_core::{Bytes, Result, fault};

use crate::rom::scratch;
use crate::rom::shm_keys;
use crate::store::export::Export;
use crate::store::inventory::Inventory;
use crate::store::records::{self, is_proved, parse_seed};
use crate::store::sealed::keeping;
use crate::store::writer::SecretsWriter;
use crate::ui::{Steps, note, say};

/// Where added ROMs stand among the others. A hash with no mark uses the oldest of its size.
#[derive(Clone, Copy, PartialEq)]
pub enum Age {
    /// After all that are here, so that no verdict changes.
    Youngest,
    /// Where it stood before, since accounts have been missing it.
    AsBefore,
}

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
        .cure("give `--prefix TEXT` to import it under another name")),
        false => Ok(true),
    }
}

/// Whether `offered` should become the ROM's seed here. Only a proved one replaces another.
fn is_better_seed(recipe: &Recipe, offered: &Bytes) -> Result<bool> {
    let name = &recipe.name;
    let ours = FileKind::Seed.read(name, keeping::fetch, parse_seed).ok();
    let ours = ours.filter(|ours| is_proved(recipe, ours) != Some(false));
    let is_right = match (is_proved(recipe, offered), &ours) {
        (_, Some(ours)) if ours == offered => return Ok(false),
        (Some(verdict), _) => verdict,
        (None, None) => true,
        (None, Some(_)) => scratch::rebuild(recipe, offered)?.is_some(),
    };
    if !is_right && ours.is_none() {
        let fault = fault!(Damaged, "the seed that came with ROM {name} is another ROM's");
        return Err(fault.cure("nothing was added, so use another export"));
    }
    if !is_right {
        note!(
            "Warning: the seed that came with ROM {name} is another ROM's; this host keeps its own."
        );
    }
    Ok(is_right)
}

/// The writes that one ROM needs.
struct Addition {
    recipe: Recipe,
    is_new: bool,
    seed: Option<Bytes>,
}

fn plan_roms(
    secrets: &Secrets,
    mut offered: Vec<(Recipe, Bytes)>,
    age: Age,
) -> Result<Vec<Addition>> {
    let mut here: Vec<Recipe> = secrets.recipes().into_iter().cloned().collect();
    let mut additions = Vec::new();
    offered.sort_by_key(|(recipe, _)| recipe.created);
    for (mut recipe, seed) in offered {
        let same = |other: &Recipe| other.digest.id() == recipe.digest.id();
        let before = additions.len();
        for twin in here.iter().filter(|other| same(other)) {
            let proved_seed = twin.proved_seed.clone().or(recipe.proved_seed.clone());
            let twin = Recipe { proved_seed, ..twin.clone() };
            if is_better_seed(&twin, &seed)? {
                additions.push(Addition { recipe: twin, is_new: false, seed: Some(seed.clone()) });
            }
        }
        let names = here.iter().map(|other| (&other.name, same(other)));
        if additions.len() > before || !is_wanted("ROM", &recipe.name, names)? {
            continue;
        }
        let is_better = is_better_seed(&recipe, &seed)?;
        // If its seed or its damaged recipe is still here, it only takes its old place.
        let was_here = !is_better || FileKind::Rom.path(&recipe.name).exists();
        if age == Age::Youngest && !was_here {
            recipe.created =
                here.iter().map(|other| other.created + 1).fold(recipe.created, u64::max);
        }
        recipe.shm_key = shm_keys::free(Some(recipe.shm_key), &here);
        here.push(recipe.clone());
        additions.push(Addition { recipe, is_new: true, seed: is_better.then_some(seed) });
    }
    Ok(additions)
}

/// Adds what the site lacks, and mends what is damaged. A clash of names changes nothing.
pub fn merge(writer: &SecretsWriter, export: Export, age: Age, steps: Steps) -> Result<()> {
    let secrets = writer.secrets();
    let roms = plan_roms(&secrets, export.roms, age)?;
    let mut keys: Vec<_> =
        secrets.keys().iter().map(|&(name, key)| (name.clone(), key.id())).collect();
    let mut new_keys = Vec::new();
    for (name, key, owner) in export.keys {
        if is_wanted("key", &name, keys.iter().map(|(other, id)| (other, *id == key.id())))? {
            keys.push((name.clone(), key.id()));
            new_keys.push((name, key, owner));
        }
    }

    for (name, key, owner) in &new_keys {
        steps.run(format_args!("add key {name}"), || {
            writer.write(FileKind::Key, name, &records::key_fields(key, owner.as_ref()))
        })?;
    }
    for Addition { recipe, is_new, seed } in &roms {
        let name = &recipe.name;
        steps.run(format_args!("add ROM {name}"), || match (is_new, seed) {
            (true, Some(seed)) => writer.write_rom(recipe, seed),
            (false, Some(seed)) => writer.write(FileKind::Seed, name, &records::seed_fields(seed)),
            (_, None) => writer.write(FileKind::Rom, name, &records::recipe_fields(recipe)),
        })?;
    }
    if !roms.is_empty() && !steps.dry_run && !writer.is_memory_only() {
        say!("Now run `yescryptctl rom load`, then `yescryptctl status`.");
    }
    Ok(())
}
