//! Root's private folders, and their locks.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use yescrypt_core::Result;
use yescrypt_core::files::io_fault;

pub fn make_private(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    let private = |()| match fs::metadata(path)?.permissions().mode() & 0o077 {
        0 => Ok(()),
        _ => fs::set_permissions(path, Permissions::from_mode(0o700)),
    };
    made.and_then(private).map_err(|error| io_fault("make", path, &error))
}

/// Where [`create`] writes a file before it gives it its name.
pub const UNNAMED: &str = ".new";

/// Makes a private file, whole or not at all. The caller holds the store's lock.
///
/// Unlike `files::install`, it does not list the folder, so many files take linear time.
pub fn create(path: &Path, contents: &[u8]) -> Result<()> {
    let unnamed = path.with_file_name(UNNAMED);
    let write = || {
        let _ = fs::remove_file(&unnamed);
        let mut file =
            OpenOptions::new().write(true).create_new(true).mode(0o600).open(&unnamed)?;
        file.write_all(contents)?;
        file.sync_all()?;
        fs::rename(&unnamed, path)?;
        sync_folder_of(path)
    };
    write().map_err(|error| {
        let _ = fs::remove_file(&unnamed);
        io_fault("write", path, &error)
    })
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    let moved = fs::rename(from, to).and_then(|()| sync_folder_of(to));
    moved.and_then(|()| sync_folder_of(from)).map_err(|error| io_fault("move", from, &error))
}

fn sync_folder_of(path: &Path) -> std::io::Result<()> {
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

/// The yescryptctl that holds a lock.
pub struct Holder {
    pub pid: String,
    /// Its folder in /proc.
    folder: PathBuf,
}

impl Holder {
    /// `None` if the lock is free, or its holder cannot be seen from here.
    pub fn of(locked: &Path) -> Option<Self> {
        let locked = locked.canonicalize().ok()?;
        let mut all = fs::read_dir("/proc").ok()?.flatten().map(|entry| Self {
            pid: entry.file_name().to_string_lossy().into(),
            folder: entry.path(),
        });
        all.find(|process| process.read("comm") == "yescryptctl\n" && process.holds(&locked))
    }

    fn read(&self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join(file)).unwrap_or_default()).into()
    }

    fn holds(&self, locked: &Path) -> bool {
        fs::read_dir(self.folder.join("fd")).into_iter().flatten().flatten().any(|fd| {
            fs::read_link(fd.path()).is_ok_and(|path| path == locked)
                && self.read(&format!("fdinfo/{}", fd.file_name().display())).contains(" WRITE ")
        })
    }

    pub fn command(&self) -> String {
        let line = self.read("cmdline");
        let words: Vec<&str> = line.split('\0').skip(1).filter(|word| !word.is_empty()).collect();
        format!("yescryptctl {}", words.join(" ")).replace(char::is_control, "?")
    }

    /// Whether a signal has stopped it, or its cgroup is frozen.
    pub fn is_stopped(&self) -> bool {
        let cgroups = self.read("cgroup");
        let cgroup = cgroups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or("");
        let events = fs::read_to_string(format!("/sys/fs/cgroup{cgroup}/cgroup.events"));
        self.read("status").contains("State:\tT") || events.is_ok_and(|it| it.contains("frozen 1"))
    }
}
