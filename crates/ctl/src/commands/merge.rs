//! Adding ROMs and keys to this host's, for `import`, `unlock` and `restore`.

use std::collections::{BTreeMap, BTreeSet};

use yescrypt_core::fields::Record;
use yescrypt_core::secrets::records::parse_key;
use yescrypt_core::secrets::{FileKind, Name, Recipe, Secrets, sealed};
use yescrypt_core::{Bytes, Fault, FaultKind, Result, fault};

use crate::plan::Plan;
use crate::rom::{build, shm_keys};
use crate::store::Store;
use crate::store::export::{Export, KeyEntry, RomEntry};
use crate::store::inventory::Inventory;
use crate::store::records::{is_proved, parse_seed, seed_check, seed_record};
use crate::store::removed::{Files, Item};
use crate::store::vault::{self, Sealing};

/// Where added ROMs stand among the others. A hash with no mark uses the oldest of its size.
#[derive(Clone, Copy, PartialEq)]
pub enum Age {
    /// After all that are here, so that each such hash goes on using the same ROM.
    Youngest,
    /// Where it stood before, since accounts have been missing it.
    AsBefore,
}

/// What must be written for one ROM.
enum Addition {
    Whole(Recipe, Bytes),
    Recipe(Recipe),
    Seed(Name, Bytes),
}

/// Plans to add what the site lacks, and to mend what is damaged. A clash of names is an error.
pub fn plan(store: &Store, export: Export, age: Age, sealing: Sealing) -> Result<Plan<'_>> {
    let (secrets, mut plan) = (store.secrets(), Plan::new());
    let roms = new_roms(&secrets, export.roms, age, &mut plan)?;
    let keys = new_keys(&secrets, export.keys, &mut plan)?;
    if keys.len() > 1 {
        // Sealing them one by one would take the TPM a turn for each.
        let all: Vec<_> = keys.iter().map(|entry| entry.record().secret).collect();
        let sealing = sealing.clone();
        plan.quietly(move |_| vault::add(&sealing, &all));
    }
    for entry in keys {
        let sealing = sealing.clone();
        plan.step(format!("add key {}", entry.name), move |_| {
            store.add_secret(FileKind::Key, &entry.name, &entry.record(), &sealing)
        });
    }
    for addition in roms {
        let sealing = sealing.clone();
        let (Addition::Whole(Recipe { name, .. }, _)
        | Addition::Recipe(Recipe { name, .. })
        | Addition::Seed(name, _)) = &addition;
        plan.step(format!("add ROM {name}"), move |_| match addition {
            Addition::Whole(recipe, seed) => store.add_rom(&recipe, &seed, &sealing),
            Addition::Recipe(recipe) => store.add_recipe(&recipe),
            Addition::Seed(name, seed) => {
                store.add_secret(FileKind::Seed, &name, &seed_record(&seed), &sealing)
            }
        });
    }
    Ok(plan)
}

fn here_already(item: Item, name: &Name, twin: &Name) -> String {
    let alias = if twin == name { String::new() } else { format!(", as {twin}") };
    format!("The {item} {name} is here already{alias}.")
}

fn clash(item: Item, name: &Name) -> Fault {
    fault!(Refused, "this host has a different {item} named {name}, so nothing was added")
        .cure("`yescryptctl import --prefix TEXT FILE` adds it from an export under another name")
}

fn new_keys(secrets: &Secrets, keys: Vec<KeyEntry>, plan: &mut Plan<'_>) -> Result<Vec<KeyEntry>> {
    let slots: BTreeMap<String, _> =
        keys.iter().map(|entry| (entry.key.id().to_string(), entry.record().secret.slot)).collect();
    let (mut ids, mut names) = (BTreeMap::new(), BTreeSet::new());
    for name in secrets.key_files.keys() {
        // A sealed key counts even while it is not in memory. A damaged one gets replaced.
        let files = Files::live(Item::Key, name);
        let has_its_slot = |id: &String| {
            let slot = files.field::<String>(FileKind::Key, "sealed");
            slots.get(id).is_none_or(|right| slot.as_deref() == Some(right.as_str()))
        };
        let id = match secrets.key(name) {
            Ok(key) => Some(key.id().to_string()),
            Err(why) if why.kind == FaultKind::Sealed => files.id().filter(has_its_slot),
            // Another key that only has a wrong owner or mode is not damaged.
            Err(_) => {
                let id = files.read(FileKind::Key, parse_key).ok().map(|key| key.id().to_string());
                id.filter(|id| !slots.contains_key(id))
            }
        };
        if let Some(id) = id {
            ids.entry(id).or_insert(name.clone());
            names.insert(name.clone());
        }
    }
    let mut new = Vec::new();
    for entry in keys {
        let id = entry.key.id().to_string();
        if let Some(twin) = ids.get(&id) {
            plan.say(here_already(Item::Key, &entry.name, twin));
        } else if names.insert(entry.name.clone()) {
            ids.insert(id, entry.name.clone());
            new.push(entry);
        } else {
            return Err(clash(Item::Key, &entry.name));
        }
    }
    Ok(new)
}

fn new_roms(
    secrets: &Secrets,
    mut offered: Vec<RomEntry>,
    age: Age,
    plan: &mut Plan<'_>,
) -> Result<Vec<Addition>> {
    let mut here: Vec<Recipe> = secrets.recipes().into_iter().cloned().collect();
    let mut additions = Vec::new();
    offered.sort_by_key(|rom| rom.recipe.created);
    for RomEntry { mut recipe, seed } in offered {
        let twins: Vec<&Recipe> =
            here.iter().filter(|other| other.digest.id() == recipe.digest.id()).collect();
        for twin in &twins {
            let proved_seed = twin.proved_seed.clone().or(recipe.proved_seed.clone());
            if is_better_seed(&Recipe { proved_seed, ..(*twin).clone() }, &seed, plan)? {
                additions.push(Addition::Seed(twin.name.clone(), seed.clone()));
            } else {
                plan.say(here_already(Item::Rom, &recipe.name, &twin.name));
            }
        }
        if !twins.is_empty() {
            continue;
        }
        if here.iter().any(|other| other.name == recipe.name) {
            return Err(clash(Item::Rom, &recipe.name));
        }
        let needs_seed = is_better_seed(&recipe, &seed, plan)?;
        // If its seed or its damaged recipe is still here, it only takes its old place.
        let was_here = !needs_seed || FileKind::Rom.path(&recipe.name).exists();
        if age == Age::Youngest && !was_here {
            recipe.created =
                here.iter().map(|other| other.created + 1).fold(recipe.created, u64::max);
        }
        recipe.shm_key = shm_keys::free(Some(recipe.shm_key), &here);
        here.push(recipe.clone());
        additions.push(match needs_seed {
            true => Addition::Whole(recipe, seed),
            false => Addition::Recipe(recipe),
        });
    }
    Ok(additions)
}

/// Whether the ROM's seed file is sealed, and stands for this very seed.
fn stands_for(name: &Name, seed: &[u8]) -> bool {
    let Ok(text) = FileKind::Seed.text(name) else { return false };
    sealed::slot(&text) == Some(seed_record(seed).secret.slot.as_str())
        && Record::parse(&text).and_then(|record| record.get("seed_check")) == Ok(seed_check(seed))
}

/// Whether `offered` should become the ROM's seed here. Only a proved one replaces another.
fn is_better_seed(recipe: &Recipe, offered: &Bytes, plan: &mut Plan<'_>) -> Result<bool> {
    let name = &recipe.name;
    let ours = match stands_for(name, offered) {
        true => Some(offered.clone()),
        false => FileKind::Seed.read(name, vault::line, parse_seed).ok(),
    };
    let ours = ours.filter(|ours| is_proved(recipe, ours) != Some(false));
    let is_right = match (is_proved(recipe, offered), &ours) {
        (_, Some(ours)) if ours == offered => return Ok(false),
        (Some(verdict), _) => verdict,
        (None, None) => true,
        (None, Some(_)) => build::second_copy(recipe, offered)?.is_some(),
    };
    if !is_right {
        let wrong = fault!(Damaged, "the seed that came with ROM {name} is another ROM's");
        if ours.is_none() {
            return Err(wrong.cure("nothing was added, so use another export"));
        }
        plan.warn(wrong.cure("this host keeps its own"));
    }
    Ok(is_right)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Export {
        let mut export =
            Export::decode(include_bytes!("../../../../tests/formats/2/export")).unwrap();
        export.keys.truncate(2);
        export
    }

    fn changes(export: Export) -> Result<String> {
        Ok(plan(&Store::holding(Secrets::default()), export, Age::Youngest, Sealing::Plain)?
            .changes()
            .join(", "))
    }

    #[test]
    fn a_key_is_added_once_whatever_its_names() {
        let mut export = sample();
        export.keys.push(KeyEntry { name: "twin".parse().unwrap(), ..export.keys[0].clone() });
        assert_eq!(changes(export).unwrap(), "add key main, add key retired, add ROM main");
    }

    #[test]
    fn a_key_that_is_here_is_not_added_again_and_never_replaced() {
        let store = Store::holding(crate::convert::tests::site::policy().secrets);
        let offer = |name: &str, byte| {
            let key = yescrypt_rom::Key::new(&[byte; 32]).unwrap().into();
            let keys = vec![KeyEntry { name: name.parse().unwrap(), key, owner: None }];
            plan(&store, Export { roms: Vec::new(), keys }, Age::Youngest, Sealing::Plain)
        };
        assert!(offer("renamed", 1).unwrap().changes().is_empty());
        assert_eq!(offer("new", 9).unwrap().changes(), ["add key new"]);
        assert!(offer("main", 9).is_err_and(|why| why.kind == FaultKind::Refused));
    }

    #[test]
    fn a_clash_of_names_or_another_roms_seed_gives_no_plan() {
        let (mut clash, mut wrong_seed) = (sample(), sample());
        clash.keys[1].name = clash.keys[0].name.clone();
        assert!(changes(clash).unwrap_err().cause.contains("different key named main"));
        wrong_seed.roms[0].seed[0] ^= 1;
        assert!(changes(wrong_seed).unwrap_err().cause.contains("another ROM's"));
    }
}
