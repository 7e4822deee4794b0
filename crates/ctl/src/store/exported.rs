//! Which ROMs and keys are known to be in an export.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use yescrypt_core::fields::{self, Record};
use yescrypt_core::secrets::{FOLDER, FileKind, Secrets};
use yescrypt_core::{Result, files};

use super::export::Export;
use super::inventory::Inventory;
use super::removed;
use super::writer::SecretsWriter;
use crate::ui::{Steps, note};

fn path() -> PathBuf {
    Path::new(FOLDER).join(".exported")
}

fn known() -> BTreeSet<String> {
    let text = fields::text(&files::read(&path()).ok().flatten().unwrap_or_default());
    let ids = Record::parse(&text).and_then(|record| record.text("ids")).unwrap_or_default();
    ids.split_whitespace().map(String::from).collect()
}

pub fn has(id: &str) -> bool {
    known().contains(id)
}

pub fn ids(export: &Export) -> Vec<String> {
    let roms = export.roms.iter().map(|(recipe, _)| recipe.digest.id().to_string());
    roms.chain(export.keys.iter().map(|(_, key, _)| key.id().to_string())).collect()
}

/// Notes an export that was written or read. It has been made even if this fails.
pub fn note_down(writer: &SecretsWriter, ids: Vec<String>) {
    let before = known();
    let all: Vec<String> = before.union(&ids.into_iter().collect()).cloned().collect();
    if all.len() > before.len()
        && let Err(why) = writer.write_record(&path(), &format!("ids = {}\n", all.join(" ")))
    {
        note!("Warning: {why}.");
    }
}

/// The ROMs and keys that are in no known export.
pub fn missing(secrets: &Secrets) -> Vec<String> {
    let known = known();
    let roms =
        secrets.recipes().into_iter().map(|rom| ("ROM", &rom.name, rom.digest.id().to_string()));
    let keys = secrets.keys().into_iter().map(|(name, key)| ("key", name, key.id().to_string()));
    let missing = roms.chain(keys).filter(|(.., id)| !known.contains(id));
    missing.map(|(what, name, _)| format!("{what} {name}")).collect()
}

/// Refuses unless every ROM and key has been exported. `since` says why that matters now.
pub fn require(writer: &SecretsWriter, since: &str, steps: Steps) -> Result<()> {
    let missing = missing(&writer.secrets());
    if missing.is_empty() {
        return Ok(());
    }
    steps.refuse(format_args!(
        "no export is known to hold {}, and {since}; run `yescryptctl export FILE`, and move \
         that file off this machine",
        missing.join(", ")
    ))
}

/// Refuses if a ROM or key that was set aside is in no export.
pub fn require_set_aside(steps: Steps) -> Result<()> {
    let known = known();
    for (kind, what) in [(FileKind::Rom, "rom"), (FileKind::Key, "key")] {
        for files in removed::all(&[kind]) {
            if files.id(kind).is_some_and(|id| !known.contains(&id)) {
                steps.refuse(format_args!(
                    "{what} {0} was set aside and never exported, so a reboot would lose it; \
                     restore and export it, or run `yescryptctl {what} remove {0} --purge`",
                    files.name
                ))?;
            }
        }
    }
    Ok(())
}

impl super::Store {
    /// Refuses unless every ROM and key has been exported. `since` says why that matters now.
    #[allow(dead_code)]
    pub fn require_export(&self, since: &str, plan: &mut crate::plan::Plan<'_>) {
        let missing = missing(&self.secrets()).join(", ");
        if !missing.is_empty() {
            plan.refuse(format_args!(
                "no export is known to hold {missing}, and {since}; run `yescryptctl export \
                 FILE`, and move that file off this machine"
            ));
        }
    }

    /// Whether this host keeps its secrets off the disk.
    #[allow(dead_code)]
    pub fn is_sealed(&self) -> bool {
        super::sealed::method::path().exists()
    }
}
