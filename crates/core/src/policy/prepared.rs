//! A hash that waits only for its password.

use std::sync::Arc;

use yescrypt_rom::{Hash, Hasher, Job, Kernel, Key, Params, RomReads, Setting};

use super::wrapped::Wrapped;
use crate::secrets::Recipe;
use crate::secrets::pages::{PageSums, damage_fault};
use crate::secrets::rom::{Attached, Loaded};
use crate::{Result, fault};

/// A ROM for one hash, with what it takes to tell afterwards whether that hash read damage.
pub struct CheckedRom {
    pub recipe: Recipe,
    pub attached: Arc<Attached>,
    pub sums: Option<Arc<PageSums>>,
    reads: RomReads,
}

impl CheckedRom {
    pub fn new(recipe: &Recipe, Loaded { attached, sums }: Loaded, params: Params) -> Self {
        Self { recipe: recipe.clone(), attached, sums, reads: RomReads::new(params) }
    }

    /// Fails unless every page that the hash has read is known to be whole.
    pub fn check_reads(&self) -> Result<()> {
        let Some(sums) = &self.sums else {
            let name = &self.recipe.name;
            let fault = fault!(Absent, "ROM {name} has no checksums, so damage would not show");
            return Err(fault.cure(format_args!("run `yescryptctl rom load {name}`")));
        };
        if !sums.are_whole(self.attached.bytes(), self.reads.ranges()) {
            return Err(damage_fault(&self.recipe));
        }
        Ok(())
    }
}

/// All that one hash needs but the password. Using it opens no file and takes no privilege.
pub struct Prepared {
    pub setting: Setting,
    pub rom: Option<CheckedRom>,
    pub key: Option<Arc<Key>>,
    pub kernel: Kernel,
}

impl Prepared {
    pub fn wrapped(&self) -> Option<Wrapped> {
        Wrapped::of(&self.setting, self.key.as_deref())
    }

    /// The outer hash alone, as a job for [`Hasher::hash_many`].
    pub fn job<'a>(&'a self, password: &'a [u8]) -> Job<'a> {
        let rom = self.rom.as_ref().and_then(|rom| Some(rom.attached.rom()?.noting(&rom.reads)));
        Job { password, setting: &self.setting, rom, key: self.key.as_deref() }
    }

    /// The hash of `password`, fit to be stored.
    pub fn hash(&self, hasher: &mut Hasher, password: &[u8]) -> Result<Hash> {
        let outer = self.wrapped().map(|wrapped| wrapped.password(password)).transpose()?;
        self.hash_outer(hasher, outer.as_ref().map_or(password, |outer| outer))
    }

    /// As [`Self::hash`], for a caller that has a wrapped hash's outer password already.
    pub fn hash_outer(&self, hasher: &mut Hasher, password: &[u8]) -> Result<Hash> {
        hasher.set_kernel(self.kernel);
        let hash = hasher.hash_many(&[self.job(password)]).remove(0)?;
        self.rom.as_ref().map_or(Ok(()), CheckedRom::check_reads)?;
        Ok(hash)
    }
}
