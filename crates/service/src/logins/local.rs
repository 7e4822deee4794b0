//! Telling which requests need only local files, and so cannot hang in a directory.

use std::collections::HashMap;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, PoisonError};

use yescrypt_core::accounts::shadow::{self, PASSWD};
use yescrypt_core::files;
use yescrypt_core::policy::config::Config;
use yescrypt_protocol::{Action, Request};

use super::request::Login;

/// The uid of each name in passwd. It only picks a thread, so it decides nothing if it is stale.
#[derive(Default)]
pub struct LocalNames {
    hasher: RandomState,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// The file's inode, size and time.
    version: Option<(u64, u64, i64, i64)>,
    uids: HashMap<u64, u32>,
}

impl LocalNames {
    pub fn suffice_for(&self, login: &Login, config: &Config) -> bool {
        let user = match login.request() {
            Err(_) | Ok(Request { action: Action::Statistics, .. }) => return true,
            Ok(request) => request.user,
        };
        let Some(uid) = self.uid_of(user) else { return false };
        let caller = &login.connection.caller;
        uid == caller.uid || caller.local_role(config).is_some()
    }

    fn uid_of(&self, user: &[u8]) -> Option<u32> {
        let file = fs::metadata(PASSWD).ok()?;
        let version = Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if known.version != version {
            let text = files::read(PASSWD.as_ref()).ok()??;
            let lines = shadow::passwd_lines(&text, None);
            let uids = lines.map(|line| (self.hasher.hash_one(line.name), line.uid)).collect();
            *known = Known { version, uids };
        }
        known.uids.get(&self.hasher.hash_one(user)).copied()
    }
}
