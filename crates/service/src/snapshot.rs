//! The policy and the groups, read once for a burst of applications' calls.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use yescrypt_core::accounts::groups::{self, GROUP};
use yescrypt_core::policy::{Policy, Scheme, config};
use yescrypt_core::secrets::{FOLDER, sealed};
use yescrypt_core::{Fault, Result, files};

/// A change that the files' times do not show is seen after this long.
const FRESH: Duration = Duration::from_millis(100);

pub struct Snapshot {
    pub policy: Policy,
    /// The cost and the ROM of new hashes.
    pub scheme: Result<Scheme>,
    /// The groups that have keys, each with its gid.
    pub groups: Vec<(String, u32)>,
    /// Why `groups`, or a group's keys, may be incomplete.
    pub doubt: Option<Fault>,
}

impl Snapshot {
    fn read() -> Self {
        let policy = Policy::read();
        let (secrets, text) = (&policy.secrets, files::read(GROUP.as_ref()));
        let mut doubt = secrets.unlisted.clone().or(text.as_ref().err().cloned());
        let (text, mut groups) = (text.ok().flatten().unwrap_or_default(), Vec::new());
        for name in secrets.key_files.keys() {
            doubt = doubt.or(secrets.key(name).err());
            let Some(owner) = secrets.owner(name) else { continue };
            groups.extend(groups::gid(&text, &owner.group).map(|gid| (owner.group.clone(), gid)));
        }
        groups.sort();
        groups.dedup();
        Self { scheme: policy.scheme_for(None, None), policy, groups, doubt }
    }
}

/// The inode and time of each file that a [`Snapshot`] comes from.
type Version = [Option<(u64, i64, i64)>; 5];

#[derive(Default)]
pub struct LatestSnapshot(Mutex<Option<(Instant, Version, Arc<Snapshot>)>>);

impl LatestSnapshot {
    fn lock(&self) -> MutexGuard<'_, Option<(Instant, Version, Arc<Snapshot>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn current(&self) -> Arc<Snapshot> {
        let version = [config::PATH, config::DROP_INS, FOLDER, sealed::MEMORY, GROUP].map(|path| {
            fs::metadata(path).ok().map(|file| (file.ino(), file.ctime(), file.ctime_nsec()))
        });
        if let Some((read, known, snapshot)) = &*self.lock()
            && read.elapsed() < FRESH
            && *known == version
        {
            return snapshot.clone();
        }
        let (read, snapshot) = (Instant::now(), Arc::new(Snapshot::read()));
        *self.lock() = Some((read, version, snapshot.clone()));
        snapshot
    }

    /// Lets go of the keys.
    pub fn forget(&self) {
        self.lock().take();
    }
}
