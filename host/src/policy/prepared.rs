//! A hash that waits only for its password.

use std::sync::Arc;

use yescrypt_rom::{Hash, Hasher, Job, Key, Setting};

use crate::Result;
use crate::secrets::rom::Attached;

/// All that one hash needs but the password. Using it takes no file and no privilege.
pub struct Prepared {
    pub setting: Setting,
    pub rom: Option<Arc<Attached>>,
    pub key: Option<Arc<Key>>,
}

impl Prepared {
    /// The hash of `password`, as a job for [`Hasher::hash_many`].
    pub fn job<'a>(&'a self, password: &'a [u8]) -> Job<'a> {
        let rom = self.rom.as_deref().and_then(Attached::rom);
        Job { password, setting: &self.setting, rom, key: self.key.as_deref() }
    }

    pub fn hash(&self, hasher: &mut Hasher, password: &[u8]) -> Result<Hash> {
        Ok(hasher.hash_many(&[self.job(password)]).remove(0)?)
    }
}
