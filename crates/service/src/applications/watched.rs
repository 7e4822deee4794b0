//! Telling cheaply whether files have changed since they were read.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Files' times are this coarse at most, so a second change within it may not show.
const COARSENESS: Duration = Duration::from_millis(20);

#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: SystemTime,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        let changed =
            UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
        Some(Self { inode: file.ino(), size: file.len(), changed })
    }
}

#[derive(Default)]
pub struct Watched {
    stamps: Vec<(PathBuf, Option<Stamp>)>,
    /// Whether a file had changed so lately that its stamp cannot be relied on.
    pub is_unsettled: bool,
}

impl Watched {
    /// Notes a file or folder, which need not exist. Call this before reading it.
    pub fn add(&mut self, path: impl Into<PathBuf>) {
        let path = path.into();
        let stamp = Stamp::of(&path);
        let age = stamp.as_ref().and_then(|stamp| stamp.changed.elapsed().ok());
        self.is_unsettled |= age.is_some_and(|age| age < COARSENESS);
        self.stamps.push((path, stamp));
    }

    /// Notes all that a folder holds.
    pub fn add_contents(&mut self, folder: &str) {
        fs::read_dir(folder).into_iter().flatten().flatten().for_each(|file| self.add(file.path()));
    }

    pub fn may_have_changed(&self) -> bool {
        self.is_unsettled || self.stamps.iter().any(|(path, stamp)| Stamp::of(path) != *stamp)
    }
}
