//! Which ROMs and keys are known to be in an export.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use yescrypt_core::fields::{self, Record};
use yescrypt_core::files;
use yescrypt_core::secrets::{FOLDER, Secrets};

use super::export::Export;
use super::inventory::Inventory;
use super::records::is_proved;
use super::removed::{Files, Item};
use super::writer::Store;
use crate::plan::Plan;

fn path() -> PathBuf {
    Path::new(FOLDER).join(".exported")
}

fn known() -> BTreeSet<String> {
    let text = fields::text(&files::read(&path()).ok().flatten().unwrap_or_default());
    let ids = Record::parse(&text).and_then(|record| record.text("ids")).unwrap_or_default();
    ids.split_whitespace().map(String::from).collect()
}

pub fn lacks(files: &Files) -> bool {
    files.id().is_some_and(|id| !known().contains(&id))
}

/// The ROMs and keys that are in no known export.
pub fn missing(secrets: &Secrets) -> Vec<String> {
    let known = known();
    let roms =
        secrets.recipes().into_iter().map(|rom| ("ROM", &rom.name, rom.digest.id().to_string()));
    // A key that cannot be used just now, because it is still sealed, has its id in its file.
    let id = |name| secrets.key(name).map(|key| key.id().to_string()).ok();
    let id = |name| id(name).or_else(|| Files::live(Item::Key, name).id());
    let keys = secrets.key_files.keys().filter_map(|name| Some(("key", name, id(name)?)));
    let missing = roms.chain(keys).filter(|(.., id)| !known.contains(id));
    missing.map(|(what, name, _)| format!("{what} {name}")).collect()
}

impl Store {
    /// A plan to note an export that was written or read. If the note cannot be written, the
    /// export still exists, so that is only a warning.
    pub fn note_export(&self, export: &Export) -> Plan<'_> {
        let (mut plan, mut ids) = (Plan::new(), known());
        let before = ids.len();
        let roms = export.roms.iter().filter(|it| is_proved(&it.recipe, &it.seed) != Some(false));
        ids.extend(roms.map(|rom| rom.recipe.digest.id().to_string()));
        ids.extend(export.keys.iter().map(|entry| entry.key.id().to_string()));
        if ids.len() > before {
            let fields = format!("ids = {}\n", Vec::from_iter(ids).join(" "));
            plan.quietly(move |_| self.write_record(&path(), &fields))
                .on_failure(|why, outcome| outcome.warn(why));
        }
        plan
    }

    /// Refuses unless every ROM and key has been exported. `since` says why that matters now.
    pub fn require_export(&self, since: &str, plan: &mut Plan<'_>) {
        let missing = missing(&self.secrets()).join(", ");
        if !missing.is_empty() {
            plan.refuse(format_args!(
                "no export is known to hold {missing}, and {since}; run `yescryptctl export \
                 FILE`, and move that file off this machine"
            ));
        }
    }
}
