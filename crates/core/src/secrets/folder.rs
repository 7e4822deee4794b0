//! Reading /var/lib/yescrypt, which holds `NAME.rom`, `NAME.seed` and `NAME.key` files.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use yescrypt_rom::{Key, KeyId, RomId};
use zeroize::Zeroizing;

use super::Name;
use super::records::{Owner, Recipe, parse_key};
use super::rom::{self, Loaded};
use super::sealed::{self, Source, from_memory};
use crate::fields::{self, Record};
use crate::{Fault, FaultKind, Result, fault, files};

pub const FOLDER: &str = "/var/lib/yescrypt";
const MAX_FILE: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Rom,
    Seed,
    Key,
}

impl FileKind {
    /// What follows the name, dot included.
    pub fn suffix(self) -> &'static str {
        [".rom", ".seed", ".key"][self as usize]
    }

    pub fn path(self, name: &Name) -> PathBuf {
        Path::new(FOLDER).join(format!("{name}{}", self.suffix()))
    }

    /// The file's text as it is on the disk.
    pub fn text(self, name: &Name) -> Result<Zeroizing<String>> {
        let bytes = files::read_trusted(&self.path(name), MAX_FILE)?;
        Ok(fields::text(&bytes.ok_or_else(|| self.absent(name))?))
    }

    /// Reads the file. If it is sealed, its secret comes from `source`.
    pub fn read<T>(
        self,
        name: &Name,
        source: Source,
        parse: impl FnOnce(&Record<'_>) -> Result<T>,
    ) -> Result<T> {
        let text = sealed::completed(self.text(name)?, source);
        text.and_then(|text| parse(&Record::parse(&text)?)).map_err(|why| {
            let kind = if why.kind == FaultKind::Sealed { why.kind } else { FaultKind::Damaged };
            let cure = why.cure.or(Some("restore it with `yescryptctl import FILE`".into()));
            Fault { kind, cure, cause: why.cause }
                .within(format_args!("cannot use {}", self.path(name).display()))
        })
    }

    fn absent(self, name: &Name) -> Fault {
        fault!(Absent, "{} does not exist", self.path(name).display())
            .cure("check the name, or restore it with `yescryptctl import FILE`")
    }

    fn name_in(self, file: &str) -> Option<Name> {
        let stem = file.strip_suffix(self.suffix())?;
        stem.parse().ok().filter(|name: &Name| name.to_string() == stem)
    }
}

/// A link whose text is the name of the key with this id. It only saves opening the other keys.
pub fn key_hint(id: KeyId) -> PathBuf {
    Path::new(FOLDER).join(".ids").join(format!("key-{id}").replace('/', "_"))
}

/// What this machine has of a secret that a hash names.
pub enum Lookup<T> {
    Present(T),
    /// It may be in a file that cannot be read.
    Damaged(Fault),
    /// It is here under this name, but not in memory.
    Sealed(Name, Fault),
    Absent,
}

/// The files of one kind, each of which is opened when it is first needed.
type Files<T> = BTreeMap<Name, OnceLock<Result<T>>>;

/// The site's recipes and keys. A damaged file stops only the accounts that may need it.
#[derive(Default)]
pub struct Secrets {
    /// The recipes, whole or not.
    pub recipe_files: Files<Recipe>,
    /// The keys, whole or not.
    pub key_files: Files<(Arc<Key>, Option<Owner>)>,
    /// Why the folder cannot be listed, if it cannot.
    pub unlisted: Option<Fault>,
    /// The ROMs that a process attached in advance, because its sandbox lets it attach none.
    pub preloaded: BTreeMap<Name, Result<Loaded>>,
}

impl Secrets {
    /// Lists the folder.
    pub fn read() -> Self {
        let mut secrets = Self::default();
        if let Err(error) = secrets.list()
            && error.kind() != ErrorKind::NotFound
        {
            secrets.unlisted = Some(files::io_fault("read", FOLDER.as_ref(), &error));
        }
        secrets
    }

    fn list(&mut self) -> io::Result<()> {
        for entry in fs::read_dir(FOLDER)? {
            let file = entry?.file_name().into_string().unwrap_or_default();
            self.recipe_files
                .extend(FileKind::Rom.name_in(&file).map(|name| (name, OnceLock::new())));
            self.key_files.extend(FileKind::Key.name_in(&file).map(|name| (name, OnceLock::new())));
        }
        Ok(())
    }

    fn not_listed(&self, kind: FileKind, name: &Name) -> Fault {
        self.unlisted.clone().unwrap_or_else(|| kind.absent(name))
    }

    pub fn recipe(&self, name: &Name) -> Result<&Recipe> {
        let file =
            self.recipe_files.get(name).ok_or_else(|| self.not_listed(FileKind::Rom, name))?;
        let read =
            || FileKind::Rom.read(name, from_memory, |record| Recipe::parse(name.clone(), record));
        file.get_or_init(read).as_ref().map_err(Fault::clone)
    }

    pub fn loaded(&self, recipe: &Recipe) -> Result<Loaded> {
        let attach = || rom::attach(recipe).map_err(|absence| absence.fault(recipe));
        self.preloaded.get(&recipe.name).cloned().unwrap_or_else(attach)
    }

    pub fn key(&self, name: &Name) -> Result<&Arc<Key>> {
        Ok(&self.key_file(name)?.0)
    }

    /// Whose the key is, if it is an application's and can be read.
    pub fn owner(&self, name: &Name) -> Option<&Owner> {
        self.key_file(name).ok()?.1.as_ref()
    }

    /// Fails for an application's key: its group could guess at any account under it.
    pub fn check_site_key(&self, name: &Name) -> Result<()> {
        self.owner(name).map_or(Ok(()), |owner| Err(no_site_key(name, &owner.group)))
    }

    fn key_file(&self, name: &Name) -> Result<&(Arc<Key>, Option<Owner>)> {
        let file = self.key_files.get(name).ok_or_else(|| self.not_listed(FileKind::Key, name))?;
        let parse = |record: &Record<'_>| Ok((parse_key(record)?.into(), Owner::parse(record)?));
        let read = || FileKind::Key.read(name, from_memory, parse);
        file.get_or_init(read).as_ref().map_err(Fault::clone)
    }

    /// The key with this id, and its name.
    pub fn find_key(&self, id: KeyId) -> Lookup<(&Name, &Arc<Key>)> {
        let files = self.key_files.iter();
        let opened =
            files.filter(|(_, file)| matches!(file.get(), Some(Ok(it)) if it.0.id() == id));
        let hinted = std::iter::once_with(|| {
            let name = fs::read_link(key_hint(id)).ok()?.to_str()?.parse().ok()?;
            self.key_files.get_key_value(&name)
        });
        let mut damage = self.unlisted.clone();
        for (name, _) in opened.chain(hinted.flatten()).chain(&self.key_files) {
            match self.key(name) {
                Ok(key) if key.id() == id => return Lookup::Present((name, key)),
                Ok(_) => (),
                Err(fault) if fault.kind == FaultKind::Sealed => {
                    let named = |text: Zeroizing<String>| Record::parse(&text)?.get::<KeyId>("id");
                    if FileKind::Key.text(name).and_then(named) == Ok(id) {
                        return Lookup::Sealed(name.clone(), fault);
                    }
                }
                Err(fault) => _ = damage.get_or_insert(fault),
            }
        }
        damage.map_or(Lookup::Absent, Lookup::Damaged)
    }

    /// The ROM of this size that has this id, or for a hash with no mark, the oldest of this size.
    pub fn find_rom(&self, id: Option<RomId>, bytes: u64) -> Lookup<&Recipe> {
        let (mut fitting, mut damage) = (Vec::new(), self.unlisted.clone());
        for name in self.recipe_files.keys() {
            match self.recipe(name) {
                Ok(rom) if id.is_some_and(|id| id != rom.digest.id()) => (),
                Ok(rom) if rom.shape.bytes() != bytes => (),
                Ok(rom) => fitting.push(rom),
                Err(fault) => _ = damage.get_or_insert(fault),
            }
        }
        match (fitting.into_iter().min_by_key(|rom| rom.created), damage) {
            (Some(rom), None) => Lookup::Present(rom),
            (Some(rom), Some(_)) if id.is_some() => Lookup::Present(rom),
            // A damaged recipe might be the oldest, and the wrong ROM looks like a wrong password.
            (_, Some(fault)) => Lookup::Damaged(fault),
            (None, None) => Lookup::Absent,
        }
    }
}

pub fn no_site_key(name: &Name, group: &str) -> Fault {
    fault!(Refused, "key {name} belongs to group {group}, so it is no site key")
        .cure("name a key that was made without --group")
}
