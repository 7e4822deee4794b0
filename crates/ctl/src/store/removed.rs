//! What has been set aside, in `removed/NAME@TIME.KIND`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use yescrypt_core::fields::{self, Record};
use yescrypt_core::secrets::{FOLDER, FileKind, Name, sealed};
use yescrypt_core::{Result, fault, files};
use yescrypt_rom::RomDigest;

use super::sealed::keeping;
use super::sealed::secret::Text;

/// The suffix of a note that accounts still needed a ROM when it was set aside.
pub const NEEDED: &str = ".needed";

pub fn folder() -> PathBuf {
    Path::new(FOLDER).join("removed")
}

/// The files of one ROM or key: the live ones, or those that were set aside at one moment.
pub struct Files {
    pub name: Name,
    /// Their path, but for the suffix.
    stem: PathBuf,
}

impl Files {
    pub fn live(name: &Name) -> Self {
        Self { name: name.clone(), stem: Path::new(FOLDER).join(name.to_string()) }
    }

    pub fn with_suffix(&self, suffix: &str) -> PathBuf {
        format!("{}{suffix}", self.stem.display()).into()
    }

    pub fn existing(&self, kinds: &[FileKind]) -> Vec<PathBuf> {
        let paths = kinds.iter().rev().map(|kind| self.with_suffix(kind.suffix()));
        paths.filter(|path| path.exists()).collect()
    }

    fn text(&self, kind: FileKind) -> Result<Text> {
        Ok(fields::text(&files::read(&self.with_suffix(kind.suffix()))?.unwrap_or_default()))
    }

    pub fn read<T>(
        &self,
        kind: FileKind,
        parse: impl FnOnce(&Record<'_>) -> Result<T>,
    ) -> Result<T> {
        let text = sealed::completed(self.text(kind)?, keeping::fetch);
        let parsed = text.and_then(|text| parse(&Record::parse(&text)?));
        parsed.map_err(|why| why.within(self.with_suffix(kind.suffix()).display()))
    }

    /// What a file says it holds: the id of a ROM or key, or a seed's check.
    pub fn id(&self, kind: FileKind) -> Option<String> {
        let text = self.text(kind).ok()?;
        let record = Record::parse(&text).ok()?;
        match kind {
            FileKind::Rom => Some(record.get::<RomDigest>("digest").ok()?.id().to_string()),
            FileKind::Seed => record.get("seed_check").ok(),
            FileKind::Key => record.get("id").ok(),
        }
    }
}

fn by_time() -> BTreeMap<(u64, Name), Files> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(folder()).into_iter().flatten().flatten() {
        let file = entry.file_name().into_string().unwrap_or_default();
        let Some((stem, _suffix)) = file.rsplit_once('.') else { continue };
        let Some((name, time)) = stem.split_once('@') else { continue };
        let (Ok(name), Ok(time)) = (name.parse::<Name>(), time.parse()) else { continue };
        all.insert((time, name.clone()), Files { name, stem: folder().join(stem) });
    }
    all
}

pub fn latest_time() -> u64 {
    by_time().keys().last().map_or(0, |(time, _)| *time)
}

/// All of these kinds that was set aside, oldest first.
pub fn all(kinds: &[FileKind]) -> Vec<Files> {
    by_time().into_values().filter(|files| !files.existing(kinds).is_empty()).collect()
}

/// The latest that was set aside under `name`, with this id if one is given. A whole set of files
/// comes before a later part of one.
pub fn find(kinds: &[FileKind], name: &Name, id: Option<&str>) -> Result<Files> {
    let main = kinds[kinds.len() - 1];
    let mut found = all(kinds);
    found.retain(|files| files.name == *name && (id.is_none() || files.id(main).as_deref() == id));
    found.sort_by_key(|files| files.existing(kinds).len());
    found.pop().ok_or_else(|| {
        let (suffix, id) =
            (main.suffix(), id.map(|id| format!(" with id {id}")).unwrap_or_default());
        fault!(Absent, "no {name}{suffix}{id} was set aside in {}", folder().display())
            .cure("import it from an export")
    })
}
