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
use super::vault::Sealing;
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
    outside(&known(), secrets)
}

/// The ROMs and keys that are not in this export.
pub fn missing_from(export: &Export, secrets: &Secrets) -> Vec<String> {
    outside(&ids_in(export), secrets)
}

fn ids_in(export: &Export) -> BTreeSet<String> {
    let roms = export.roms.iter().filter(|it| is_proved(&it.recipe, &it.seed) != Some(false));
    let keys = export.keys.iter().map(|entry| entry.key.id().to_string());
    roms.map(|rom| rom.recipe.digest.id().to_string()).chain(keys).collect()
}

fn outside(known: &BTreeSet<String>, secrets: &Secrets) -> Vec<String> {
    let roms =
        secrets.recipes().into_iter().map(|rom| ("ROM", &rom.name, rom.digest.id().to_string()));
    // A key that cannot be used just now, because it is still sealed, has its id in its file.
    let id = |name| secrets.key(name).map(|key| key.id().to_string()).ok();
    let id = |name| id(name).or_else(|| Files::live(Item::Key, name).id());
    let keys = secrets.key_files.keys().filter_map(|name| Some(("key", name, id(name)?)));
    let missing = roms.chain(keys).filter(|(.., id)| !known.contains(id));
    missing.map(|(what, name, _)| format!("{what} {name}")).collect()
}

/// Whether something else supplies the secrets at boot. Its copy is then the one that matters, so
/// an export counts only once it has come back in.
pub fn must_come_back() -> bool {
    Sealing::read().is_ok_and(|sealing| sealing == Sealing::External)
}

/// What makes an export known.
pub fn cure() -> &'static str {
    if must_come_back() {
        return "give your secret manager a new export, and then pipe its copy into `yescryptctl \
                unlock`";
    }
    "run `yescryptctl export FILE`, and move that file off this machine"
}

impl Store {
    /// A plan to note an export that was written or read. If the note cannot be written, the
    /// export still exists, so that is only a warning.
    pub fn note_export(&self, export: &Export) -> Plan<'_> {
        let (mut plan, mut ids) = (Plan::new(), known());
        let before = ids.len();
        ids.extend(ids_in(export));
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
            let cure = cure();
            plan.refuse(format_args!("no export is known to hold {missing}, and {since}; {cure}"));
        }
    }
}
