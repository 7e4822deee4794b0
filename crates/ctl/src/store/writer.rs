//! Changing /var/lib/yescrypt. One command at a time does so, and no secret is overwritten.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use nix::fcntl::{Flock, FlockArg};
use yescrypt_core::Result;
use yescrypt_core::accounts::lock::{AccountLock, LOCK_WAIT};
use yescrypt_core::fields::Record;
use yescrypt_core::files::{self, io_fault};
use yescrypt_core::secrets::{FOLDER, FileKind, Name, Recipe, Secrets, key_hint, sealed};

use super::inventory::Inventory;
use super::records::{recipe_fields, seed_record};
use super::removed::{self, Files, Item};
use super::secret::{SecretRecord, Text};
use super::vault::{self, Sealing};
use crate::system::process::need_root;
use crate::system::{folders, running};
use crate::ui::output;

pub fn microseconds_now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as u64)
}

fn with_format(fields: &str) -> Text {
    [&format!("format = {}\n", Record::FORMAT), fields].concat().into()
}

/// The site's ROMs and keys, and unless it is read-only, the right to change them and the policy.
pub struct Store {
    lock: Option<Flock<File>>,
    /// What was read since the last change.
    secrets: RefCell<Option<Rc<Secrets>>>,
}

/// Says which command is in the way.
fn announce_wait() {
    let Some(holder) = running::holder_of(FOLDER.as_ref()) else {
        return output::progress("Waiting for another yescryptctl to finish.");
    };
    let (command, pid) = (holder.command_line().replace(char::is_control, "?"), holder.pid);
    output::progress(format_args!("Waiting for `{command}`, process {pid}, to finish its change."));
    if holder.is_stopped() {
        output::progress(format_args!(
            "That process is stopped. Let it go on with `kill -CONT {pid}`, or end it with `kill \
             -KILL {pid}`."
        ));
    }
}

impl Store {
    /// Waits for any other command to finish.
    pub fn lock() -> Result<Self> {
        need_root()?;
        let path = Path::new(FOLDER);
        folders::make_private(path)?;
        let folder = File::open(path).map_err(|error| io_fault("open", path, &error))?;
        let lock = Flock::lock(folder, FlockArg::LockExclusiveNonblock).or_else(|(folder, _)| {
            announce_wait();
            Flock::lock(folder, FlockArg::LockExclusive)
        });
        let lock = lock.map_err(|(_, errno)| io_fault("lock", path, &errno.into()))?;
        // A command that was killed may have left a secret there. Looking once, here, keeps the
        // writing of many files linear.
        for file in folders::list(path).chain(folders::list(removed::folder())) {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with('.') && name.contains(files::UNFINISHED) {
                let _ = fs::remove_file(&file);
            }
        }
        Ok(Self { lock: Some(lock), secrets: RefCell::default() })
    }

    /// Takes no lock and makes no folder.
    pub fn read_only() -> Result<Self> {
        need_root()?;
        Ok(Self { lock: None, secrets: RefCell::default() })
    }

    /// A host that has just these secrets, on which a test can make plans without root.
    #[cfg(test)]
    pub fn holding(secrets: Secrets) -> Self {
        Self { lock: None, secrets: RefCell::new(Some(secrets.into())) }
    }

    /// Waits for password changes that are under way, and holds off new ones.
    pub fn lock_accounts(&self) -> Result<Option<AccountLock>> {
        self.lock.as_ref().map(|_| AccountLock::take(LOCK_WAIT)).transpose()
    }

    /// The site's secrets as they are now.
    pub fn secrets(&self) -> Rc<Secrets> {
        self.secrets.borrow_mut().get_or_insert_with(|| Secrets::read().into()).clone()
    }

    /// Forgets what was read, after a change.
    pub fn changed(&self) {
        self.secrets.take();
    }

    /// Whether this host keeps its secrets off the disk.
    pub fn is_sealed(&self) -> bool {
        Sealing::path().exists()
    }

    pub fn set_sealing(&self, sealing: &Sealing) -> Result<()> {
        match sealing.fields() {
            Some(fields) => self.write_record(&Sealing::path(), &fields),
            None => self.destroy([Sealing::path()]),
        }
    }

    /// Stores a key or a seed.
    pub fn add_secret(
        &self,
        kind: FileKind,
        name: &Name,
        record: &SecretRecord,
        sealing: &Sealing,
    ) -> Result<()> {
        vault::add(sealing, std::slice::from_ref(&record.secret))?;
        let fields = if *sealing == Sealing::Plain { record.plain() } else { record.sealed() };
        self.add_file(kind, name, &fields)
    }

    pub fn add_recipe(&self, recipe: &Recipe) -> Result<()> {
        self.add_file(FileKind::Rom, &recipe.name, &recipe_fields(recipe))
    }

    /// Stores a ROM's seed, and then its recipe, which makes it exist.
    pub fn add_rom(&self, recipe: &Recipe, seed: &[u8], sealing: &Sealing) -> Result<()> {
        let seed = seed_record(seed);
        // If sealing fails, nothing must have been set aside.
        vault::add(sealing, std::slice::from_ref(&seed.secret))?;
        self.set_aside(Item::Rom, &recipe.name)?;
        self.add_secret(FileKind::Seed, &recipe.name, &seed, sealing)?;
        self.add_recipe(recipe)
    }

    /// Whatever had the file's name, even a damaged file, is set aside first.
    fn add_file(&self, kind: FileKind, name: &Name, fields: &str) -> Result<()> {
        if kind.path(name).exists() {
            self.move_aside(&[kind], name)?;
        }
        self.changed();
        files::install(&kind.path(name), None, with_format(fields).as_bytes(), 0o600)
    }

    /// Rewrites the recipe of a ROM that stays the same.
    pub fn update_recipe(&self, recipe: &Recipe) -> Result<()> {
        self.write_record(&FileKind::Rom.path(&recipe.name), &recipe_fields(recipe))
    }

    /// Rewrites the file of a key that stays the same. The file is never missing meanwhile.
    pub fn update_key(&self, name: &Name, record: &SecretRecord) -> Result<()> {
        let is_sealed = sealed::slot(&FileKind::Key.text(name)?).is_some();
        let fields = if is_sealed { record.sealed() } else { record.plain() };
        self.write_record(&FileKind::Key.path(name), &fields)
    }

    /// Writes or replaces a file of fields.
    pub fn write_record(&self, path: &Path, fields: &str) -> Result<()> {
        self.changed();
        files::replace(path, with_format(fields).as_bytes(), 0o600)
    }

    /// Moves a ROM's or a key's files to `removed/`, and gives their new place.
    pub fn set_aside(&self, item: Item, name: &Name) -> Result<Files> {
        Ok(Files::set_aside(item, name, self.move_aside(item.kinds(), name)?))
    }

    /// Gives the time that is now in the files' names.
    fn move_aside(&self, kinds: &[FileKind], name: &Name) -> Result<u64> {
        self.changed();
        // It must be later than all the others, even if the clock has been set back.
        let time = microseconds_now().max(removed::latest_time() + 1);
        for kind in kinds.iter().filter(|kind| kind.path(name).exists()) {
            folders::make_private(&removed::folder())?;
            let to = removed::folder().join(format!("{name}@{time}{}", kind.suffix()));
            folders::rename(&kind.path(name), &to)?;
        }
        Ok(time)
    }

    pub fn destroy(&self, paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        self.changed();
        paths.into_iter().try_for_each(folders::remove)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // `rom watch` goes on running, and must not keep the seeds.
        vault::forget();
        if self.lock.is_some() {
            refresh_hints(&Secrets::read());
        }
    }
}

/// Keeps a link from each key's id to its name. Logins work without them, so errors are ignored.
fn refresh_hints(secrets: &Secrets) {
    // In reverse, so that of a key's several names the first one wins.
    let keys = secrets.keys().into_iter().rev();
    let mut wanted: BTreeMap<PathBuf, PathBuf> =
        keys.map(|(name, key)| (key_hint(key.id()), name.to_string().into())).collect();
    let folder = Path::new(FOLDER).join(".ids");
    for link in folders::list(&folder) {
        if fs::read_link(&link).is_ok_and(|name| wanted.get(&link) == Some(&name)) {
            wanted.remove(&link);
        } else {
            let _ = fs::remove_file(link);
        }
    }
    for (link, name) in wanted {
        let _ = folders::make_private(&folder).map(|()| symlink(name, link));
    }
}
