//! Questions about the site's settings, keys and loaded ROMs.

use std::sync::PoisonError;

use crate::policy::config::{Config, PATH};
use crate::secrets::rom::{Attached, LOADED};
use crate::secrets::{Name, Secrets};
use crate::sys::shm::{Mapping, Segment};

/// Set in a segment's mode once it is removed but still attached somewhere.
const DESTROYED: u32 = 0o1000;

impl Config {
    /// Understands the main file's bytes, as [`Config::read`] would.
    pub fn parse(bytes: &[u8]) -> Self {
        let mut config = Self::default();
        if config.apply(PATH.as_ref(), bytes) {
            config.verify_groups.clear();
        }
        config
    }
}

impl Secrets {
    /// The key that makes a group's new hashes.
    pub fn newest_key_of(&self, group: &str) -> Option<&Name> {
        let since = |name| self.owner(name).filter(|owner| owner.group == group)?.since;
        Some(self.key_files.keys().filter_map(|name| Some((since(name)?, name))).max()?.1)
    }
}

impl Mapping {
    /// For the loader, which alone writes to a ROM.
    pub fn start(&self) -> *mut u8 {
        self.start
    }
}

impl Attached {
    pub fn is_unloaded(&self) -> bool {
        Segment::with_id(self.0.id).ok().is_none_or(|segment| segment.mode & DESTROYED != 0)
    }
}

/// Lets go of unloaded ROMs, whose memory is freed only then.
pub fn release_unloaded() {
    LOADED.lock().unwrap_or_else(PoisonError::into_inner).retain(|rom| !rom.attached.is_unloaded());
}
