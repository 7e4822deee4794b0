//! The export format: a site's ROMs and keys as text, under a checksum.
//!
//! The checksum covers the fields and not their layout, so the file survives a password manager's
//! or a mail program's treatment of white space.

use std::sync::Arc;

use yescrypt_core::fields::{self, Record};
use yescrypt_core::secrets::records::parse_key;
use yescrypt_core::secrets::{Name, Owner, Recipe};
use yescrypt_core::{Bytes, Context, Result, fault};
use yescrypt_rom::{Key, sha256, to_hex};

use super::records;
use super::secret::{Secret, SecretRecord, Slot, Text};

/// What an export holds.
#[derive(Clone, Default)]
pub struct Export {
    pub(crate) roms: Vec<RomEntry>,
    pub(crate) keys: Vec<KeyEntry>,
}

#[derive(Clone)]
pub(crate) struct RomEntry {
    pub recipe: Recipe,
    pub seed: Bytes,
}

#[derive(Clone)]
pub(crate) struct KeyEntry {
    pub name: Name,
    pub key: Arc<Key>,
    pub owner: Option<Owner>,
}

impl KeyEntry {
    pub fn record(&self) -> SecretRecord {
        records::key_record(&self.key, self.owner.as_ref())
    }
}

const MAX_LINES: usize = 100_000;

/// The fields in one spelling, each on its line.
fn canonical<'a>(lines: impl Iterator<Item = &'a fields::Line<'a>>) -> Text {
    let parts: Vec<&str> =
        lines.flat_map(|line| [&line.key, " = ", line.value.unwrap_or("?"), "\n"]).collect();
    parts.concat().into()
}

fn checksum(lines: &[fields::Line<'_>]) -> String {
    let mut hex = String::new();
    to_hex(&sha256(canonical(lines.iter()).as_bytes()), &mut hex);
    hex
}

impl Export {
    pub(crate) fn secrets(&self) -> Vec<Secret> {
        let seeds = self.roms.iter().map(|rom| records::seed_record(&rom.seed));
        seeds.chain(self.keys.iter().map(KeyEntry::record)).map(|record| record.secret).collect()
    }

    /// Keeps only the ROMs and keys whose secret has a slot that `stays` accepts.
    pub(crate) fn retain(&mut self, stays: impl Fn(&Slot) -> bool) {
        self.roms.retain(|rom| stays(&records::seed_record(&rom.seed).secret.slot));
        self.keys.retain(|entry| stays(&entry.record().secret.slot));
    }

    /// The text of an export.
    pub fn encode(&self) -> Text {
        let head = "# The ROMs and keys of a pam_yescrypt site. Keep this file secret, and apart\n\
                    # from any copy of /etc/shadow. `yescryptctl import` reads it.\n";
        let mut parts: Vec<Text> = vec![format!("{head}format = {}\n", Record::FORMAT).into()];
        for RomEntry { recipe, seed } in &self.roms {
            parts.push(
                format!("\nrom_name = {}\n{}", recipe.name, records::recipe_fields(recipe)).into(),
            );
            parts.push(records::seed_record(seed).plain());
        }
        for entry in &self.keys {
            parts.push(format!("\nkey_name = {}\n", entry.name).into());
            parts.push(entry.record().plain());
        }
        let joined = |parts: &[Text]| {
            Text::from(parts.iter().map(|part| part.as_str()).collect::<Vec<_>>().concat())
        };
        let sum = checksum(&fields::lines(&joined(&parts)).collect::<Vec<_>>());
        parts.push(format!("\nexport_checksum = {sum}\n").into());
        joined(&parts)
    }

    /// Reads an export, whole or not at all.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let text = fields::text(bytes);
        let lines: Vec<_> = fields::lines(&text).take(MAX_LINES + 1).collect();
        if lines.len() > MAX_LINES {
            return Err(fault!(Refused, "the file is over an export's limit of {MAX_LINES} lines"));
        }
        Record::parse(&text).context("this file is no export, or has lost its beginning")?;
        let Some((last, body)) =
            lines.split_last().filter(|(last, _)| last.key == "export_checksum")
        else {
            return Err(fault!(
                Damaged,
                "the export does not end in its checksum, so it is incomplete"
            )
            .cure("use another copy"));
        };
        if !last.value.is_some_and(|sum| sum.eq_ignore_ascii_case(&checksum(body))) {
            return Err(fault!(Damaged, "the export is damaged: its checksum does not match")
                .cure("use another copy"));
        }

        let mut export = Self::default();
        for section in body.chunk_by(|_, next| !next.key.ends_with("_name")).skip(1) {
            let text = canonical(body.iter().take(1).chain(section));
            let record = Record::parse(&text)?;
            match section[0].key.as_str() {
                "rom_name" => {
                    let recipe = Recipe::parse(record.get("rom_name")?, &record)?;
                    export.roms.push(RomEntry { recipe, seed: records::parse_seed(&record)? });
                }
                "key_name" => {
                    let (key, owner) = (parse_key(&record)?.into(), Owner::parse(&record)?);
                    export.keys.push(KeyEntry { name: record.get("key_name")?, key, owner });
                }
                _ => {
                    return Err(fault!(
                        Damaged,
                        "line {} starts an unknown kind of section",
                        section[0].number
                    ));
                }
            }
        }
        Ok(export)
    }
}
