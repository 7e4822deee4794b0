//! The files of one ROM or key: in use, or set aside as `removed/NAME@TIME.KIND`.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::fs;
use std::path::{Path, PathBuf};

use yescrypt_core::fields::{self, Record};
use yescrypt_core::secrets::{FOLDER, FileKind, Name, sealed};
use yescrypt_core::{Context, Result, fault, files};
use yescrypt_rom::RomDigest;

use super::secret::Text;
use super::vault;

/// What an administrator creates, removes and restores as a whole.
#[derive(Clone, Copy, PartialEq)]
pub enum Item {
    Rom,
    Key,
}

impl Item {
    /// Its files. A ROM exists as long as its recipe does, so the recipe is taken away first.
    pub fn kinds(self) -> &'static [FileKind] {
        match self {
            Self::Rom => &[FileKind::Rom, FileKind::Seed],
            Self::Key => &[FileKind::Key],
        }
    }

    pub fn command(self) -> &'static str {
        if self == Self::Rom { "yescryptctl rom" } else { "yescryptctl key" }
    }
}

impl Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Rom { "ROM" } else { "key" })
    }
}

pub fn folder() -> PathBuf {
    Path::new(FOLDER).join("removed")
}

/// The files of one ROM or key: the live ones, or those that were set aside at one moment.
pub struct Files {
    pub item: Item,
    pub name: Name,
    /// Their path without its suffix.
    stem: PathBuf,
}

impl Files {
    pub fn live(item: Item, name: &Name) -> Self {
        Self { item, name: name.clone(), stem: Path::new(FOLDER).join(name.to_string()) }
    }

    pub fn set_aside(item: Item, name: &Name, time: u64) -> Self {
        Self { item, name: name.clone(), stem: folder().join(format!("{name}@{time}")) }
    }

    fn path(&self, suffix: &str) -> PathBuf {
        format!("{}{suffix}", self.stem.display()).into()
    }

    /// The note that accounts still needed a ROM when it was set aside.
    pub fn needed_note(&self) -> PathBuf {
        self.path(".needed")
    }

    pub fn existing(&self) -> Vec<PathBuf> {
        let paths = self.item.kinds().iter().map(|kind| self.path(kind.suffix()));
        paths.filter(|path| path.exists()).collect()
    }

    pub fn is_whole(&self) -> bool {
        self.existing().len() == self.item.kinds().len()
    }

    /// All that must go when it is destroyed.
    pub fn all_paths(&self) -> Vec<PathBuf> {
        let note = (self.item == Item::Rom).then(|| self.needed_note());
        self.existing().into_iter().chain(note).collect()
    }

    fn text(&self, kind: FileKind) -> Result<Text> {
        Ok(fields::text(&files::read(&self.path(kind.suffix()))?.unwrap_or_default()))
    }

    pub fn read<T>(&self, kind: FileKind, parse: impl Fn(&Record<'_>) -> Result<T>) -> Result<T> {
        let text = sealed::completed(self.text(kind)?, vault::line);
        let parsed = text.and_then(|text| parse(&Record::parse(&text)?));
        parsed.context(self.path(kind.suffix()).display())
    }

    /// A public field, which can be read while the secret is sealed.
    pub fn field<T: std::str::FromStr>(&self, kind: FileKind, name: &str) -> Option<T> {
        Record::parse(&self.text(kind).ok()?).ok()?.get(name).ok()
    }

    /// The id of the ROM or key.
    pub fn id(&self) -> Option<String> {
        match self.item {
            Item::Rom => Some(self.field::<RomDigest>(FileKind::Rom, "digest")?.id().to_string()),
            Item::Key => self.field(FileKind::Key, "id"),
        }
    }

    /// Whether these files hold what `other` holds.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        if let Some(id) = self.id() {
            return other.id() == Some(id);
        }
        // One seed may serve ROMs of several sizes, so it decides only where there is no recipe.
        let check = |files: &Self| files.field::<String>(FileKind::Seed, "seed_check");
        self.item == Item::Rom && check(self).is_some() && check(self) == check(other)
    }
}

/// Each time at which something was set aside, with its name, oldest first.
fn history() -> BTreeSet<(u64, Name)> {
    let parse = |file: &str| {
        let (name, time) = file.rsplit_once('.')?.0.split_once('@')?;
        Some((time.parse().ok()?, name.parse().ok()?))
    };
    let entries = fs::read_dir(folder()).into_iter().flatten().flatten();
    entries.filter_map(|entry| parse(entry.file_name().to_str()?)).collect()
}

pub fn latest_time() -> u64 {
    history().last().map_or(0, |(time, _)| *time)
}

/// All the ROMs or all the keys that were set aside, oldest first.
pub fn all(item: Item) -> Vec<Files> {
    let all = history().into_iter().map(|(time, name)| Files::set_aside(item, &name, time));
    all.filter(|files| !files.existing().is_empty()).collect()
}

/// The latest that was set aside under `name`, with this id if one is given. A whole set of files
/// is preferred to a later part of one.
pub fn find(item: Item, name: &Name, id: Option<&str>) -> Result<Files> {
    let mut found = all(item);
    found.retain(|files| files.name == *name && (id.is_none() || files.id().as_deref() == id));
    found.into_iter().max_by_key(Files::is_whole).ok_or_else(|| {
        let id = id.map(|id| format!(" with id {id}")).unwrap_or_default();
        fault!(Absent, "no {item} named {name}{id} was set aside in {}", folder().display())
            .cure("import it from an export")
    })
}
