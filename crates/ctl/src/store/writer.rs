//! Writing /var/lib/yescrypt. One command at a time does so, and nothing is overwritten.

use std::cell::{Cell, RefCell};
use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use nix::fcntl::{Flock, FlockArg};
use yescrypt_core::Result;
use yescrypt_core::accounts::lock::{AccountLock, LOCK_WAIT};
use yescrypt_core::fields::Record;
use yescrypt_core::files::{self, io_fault};
use yescrypt_core::secrets::{FOLDER, FileKind, Name, Recipe, Secrets, key_hint, sealed};
use zeroize::Zeroizing;

use super::inventory::Inventory;
use super::sealed::method::Method;
use super::sealed::{keeping, secret};
use super::{records, removed};
use crate::system::process::need_root;
use crate::ui::{Steps, note};

/// A ROM's files, and a key's. The last one makes the thing exist, so it is written last.
pub const ROM_FILES: &[FileKind] = &[FileKind::Seed, FileKind::Rom];
pub const KEY_FILES: &[FileKind] = &[FileKind::Key];

pub fn microseconds_now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as u64)
}

/// The right to change the site's ROMs, keys and policy.
pub struct Store {
    lock: Option<Flock<File>>,
    /// Kept until we write.
    secrets: RefCell<Option<Rc<Secrets>>>,
    memory_only: Cell<bool>,
}

pub type SecretsWriter = Store;

pub fn make_private_folder(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    let private = |()| match fs::metadata(path)?.permissions().mode() & 0o077 {
        0 => Ok(()),
        _ => fs::set_permissions(path, Permissions::from_mode(0o700)),
    };
    made.and_then(private).map_err(|error| io_fault("make", path, &error))
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    let sync = |path: &Path| File::open(path.parent().unwrap_or(path))?.sync_all();
    let moved = fs::rename(from, to).and_then(|()| sync(to)).and_then(|()| sync(from));
    moved.map_err(|error| io_fault("move", from, &error))
}

impl Drop for Store {
    /// `rom watch` stays, and must not keep the seeds.
    fn drop(&mut self) {
        keeping::forget();
    }
}

impl Store {
    /// Waits for any other command to finish. A dry run takes no lock and makes no folder.
    pub fn open(steps: Steps) -> Result<Self> {
        Self::open_for(steps.dry_run)
    }

    pub fn open_for(reading_only: bool) -> Result<Self> {
        need_root()?;
        if reading_only {
            return Ok(Self {
                lock: None,
                secrets: RefCell::default(),
                memory_only: Cell::default(),
            });
        }
        let path = Path::new(FOLDER);
        make_private_folder(path)?;
        let folder = File::open(path).map_err(|error| io_fault("open", path, &error))?;
        let lock = Flock::lock(folder, FlockArg::LockExclusiveNonblock).or_else(|(folder, _)| {
            note!("Waiting for another yescryptctl to finish.");
            Flock::lock(folder, FlockArg::LockExclusive)
        });
        let lock = lock.map_err(|(_, errno)| io_fault("lock", path, &errno.into()))?;
        let writer =
            Self { lock: Some(lock), secrets: RefCell::default(), memory_only: Cell::default() };
        writer.refresh_hints();
        Ok(writer)
    }

    /// The site's secrets as they are now.
    pub fn secrets(&self) -> Rc<Secrets> {
        self.secrets.borrow_mut().get_or_insert_with(|| Secrets::read().into()).clone()
    }

    /// Forgets what was read, after a change.
    pub fn changed(&self) {
        self.secrets.take();
        self.refresh_hints();
    }

    /// Keeps a link from each key's id to its name. Logins work without them, so errors pass.
    fn refresh_hints(&self) {
        let secrets = self.secrets();
        let mut wanted: Vec<(PathBuf, PathBuf)> = Vec::new();
        for (name, key) in secrets.keys() {
            wanted.push((key_hint(key.id()), name.to_string().into()));
        }
        let folder = Path::new(FOLDER).join(".ids");
        for link in fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path())
        {
            if !fs::read_link(&link).is_ok_and(|to| wanted.contains(&(link.clone(), to))) {
                let _ = fs::remove_file(link);
            }
        }
        for (link, name) in wanted.iter().filter(|(link, _)| !link.is_symlink()) {
            let _ = make_private_folder(&folder).map(|()| symlink(name, link));
        }
    }

    /// Stores a ROM's seed, and then its recipe.
    pub fn write_rom(&self, recipe: &Recipe, seed: &[u8]) -> Result<()> {
        let seed = records::seed_fields(seed);
        // If sealing fails, nothing must have been set aside.
        if let Some(method) = self.sealing()? {
            keeping::add(&method, &secret::lines(&seed))?;
        }
        self.set_aside(ROM_FILES, &recipe.name)?;
        self.write(FileKind::Seed, &recipe.name, &seed)?;
        self.write(FileKind::Rom, &recipe.name, &records::recipe_fields(recipe))
    }

    /// Rewrites the recipe of a ROM that stays the same.
    pub fn update_recipe(&self, recipe: &Recipe) -> Result<()> {
        self.write_record(&FileKind::Rom.path(&recipe.name), &records::recipe_fields(recipe))
    }

    /// Waits for password changes that are under way, and holds off new ones.
    pub fn lock_accounts(&self) -> Result<Option<AccountLock>> {
        self.lock.as_ref().map(|_| AccountLock::take(LOCK_WAIT)).transpose()
    }

    /// Writes a file of fields. Whatever had its name, even a damaged file, is set aside first.
    pub fn write(&self, kind: FileKind, name: &Name, fields: &str) -> Result<()> {
        let sealing = self.sealing()?.filter(|_| kind != FileKind::Rom);
        if let Some(method) = &sealing {
            keeping::add(method, &secret::lines(fields))?;
        }
        self.set_aside(&[kind], name)?;
        let Some(method) = sealing else { return self.write_record(&kind.path(name), fields) };
        if method == Method::External && !self.memory_only.get() {
            note!(
                "Warning: {name}{} is in memory only, and the next boot will lack it. Give your \
                 secret manager a new export now.",
                kind.suffix()
            );
        }
        self.write_record(&kind.path(name), &secret::sealed_form(fields))
    }

    fn sealing(&self) -> Result<Option<Method>> {
        if self.memory_only.get() { Ok(Some(Method::External)) } else { Method::read() }
    }

    pub fn is_memory_only(&self) -> bool {
        self.memory_only.get()
    }

    /// Runs `work` so that new secrets go into memory alone, however the host is sealed.
    pub fn in_memory_only<T>(&self, work: impl FnOnce() -> T) -> T {
        self.memory_only.set(true);
        let result = work();
        self.memory_only.set(false);
        result
    }

    /// As [`Self::write`], for a secret that stays the same. Its file is never missing meanwhile.
    pub fn rewrite(&self, kind: FileKind, name: &Name, fields: &str) -> Result<()> {
        if sealed::slot(&kind.text(name)?).is_some() {
            return self.write_record(&kind.path(name), &secret::sealed_form(fields));
        }
        self.write_record(&kind.path(name), fields)
    }

    pub fn write_record(&self, path: &Path, fields: &str) -> Result<()> {
        let text = Zeroizing::new([&format!("format = {}\n", Record::FORMAT), fields].concat());
        files::replace(path, text.as_bytes(), 0o600).inspect(|()| self.changed())
    }

    /// Moves files to `removed/NAME@TIME.KIND`.
    pub fn set_aside(&self, kinds: &[FileKind], name: &Name) -> Result<()> {
        // Later than all the others, even if the clock has been set back.
        let time = microseconds_now().max(removed::latest_time() + 1);
        for kind in kinds.iter().rev().filter(|kind| kind.path(name).exists()) {
            make_private_folder(&removed::folder())?;
            rename(
                &kind.path(name),
                &removed::folder().join(format!("{name}@{time}{}", kind.suffix())),
            )?;
            self.changed();
        }
        Ok(())
    }

    pub fn destroy(&self, paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        for path in paths.into_iter().filter(|path| path.exists()) {
            fs::remove_file(&path).map_err(|error| io_fault("remove", &path, &error))?;
            self.changed();
        }
        Ok(())
    }
}
