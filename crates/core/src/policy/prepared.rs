//! A hash that waits only for its password.

use std::sync::Arc;

use yescrypt_rom::{Hash, Hasher, Job, Kernel, Key, Params, RomReads, Setting, sha256};

use super::wrapped::Wrapped;
use crate::Result;
use crate::secrets::Recipe;
use crate::secrets::pages::{PageSums, damage_fault};
use crate::secrets::records::CHECKSUM_PIECE;
use crate::secrets::rom::{self, Attached};

/// A ROM for one hash, with what it takes to tell afterwards whether that hash read damage.
pub struct CheckedRom {
    pub recipe: Recipe,
    pub attached: Arc<Attached>,
    pub sums: Option<PageSums>,
    reads: RomReads,
}

impl CheckedRom {
    pub fn new(recipe: &Recipe, params: Params) -> Result<Self> {
        let attached = rom::attach(recipe).map_err(|absence| absence.fault(recipe))?;
        let (sums, reads) = (PageSums::open(recipe), RomReads::new(params));
        Ok(Self { recipe: recipe.clone(), attached, sums, reads })
    }

    /// Fails if the hash is known to have read a damaged page.
    pub fn check_reads(&self) -> Result<()> {
        let Some(sums) = &self.sums else { return Ok(()) };
        for bytes in self.reads.ranges() {
            if !sums.are_whole(self.attached.bytes(), bytes) {
                return Err(damage_fault(&self.recipe));
            }
        }
        Ok(())
    }

    /// Fails unless the hash is known to have read none, if need be by reading the whole ROM.
    pub fn prove_reads(&self) -> Result<()> {
        if self.sums.is_some() {
            return self.check_reads();
        }
        let pieces: Vec<_> = self.attached.bytes().chunks(CHECKSUM_PIECE).map(sha256).collect();
        if sha256(pieces.as_flattened()) != self.recipe.checksum.0 {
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
        let job = self.job(outer.as_ref().map_or(password, |outer| outer));
        hasher.set_kernel(self.kernel);
        let hash = hasher.hash_many(&[job]).remove(0)?;
        self.rom.as_ref().map_or(Ok(()), CheckedRom::prove_reads)?;
        Ok(hash)
    }
}
