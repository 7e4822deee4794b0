//! Making a loaded ROM's page checksums, and handing them to logins.

use std::fs::{self, OpenOptions};
use std::io::{self, Read};
use std::path::PathBuf;

use yescrypt_core::secrets::Recipe;
use yescrypt_core::secrets::pages::{self, PAGE, damage_path, sums_path};
use yescrypt_core::{Context, Result};
use yescrypt_rom::{RomDigest, sha256};

use super::build::checksum;
use crate::system::folders;
use crate::system::parallel;

pub struct Sums(Vec<[u8; 8]>);

impl Sums {
    pub fn of(rom: &[u8]) -> Self {
        Self(parallel::digests(rom, PAGE, |page| pages::checksums([page], [&[]])[0]))
    }

    /// The sums of `rom`, if every byte of it is right.
    pub fn if_whole(recipe: &Recipe, rom: &[u8]) -> Option<Self> {
        let sums = Self::of(rom);
        let whole = match recipe.page_sums {
            Some(expected) => sums.digest() == expected,
            None => checksum(rom) == recipe.checksum,
        };
        whole.then_some(sums)
    }

    pub fn digest(&self) -> RomDigest {
        RomDigest(sha256(self.0.as_flattened()))
    }

    /// Whether logins have them, and have reported no damage.
    pub fn are_published(&self, recipe: &Recipe) -> bool {
        fs::read(sums_path(recipe)).is_ok_and(|bytes| bytes == self.0.as_flattened())
            && fs::metadata(damage_path(recipe)).is_ok_and(|file| file.len() == 0)
    }

    /// Puts them where logins look, and forgets any damage that was met.
    pub fn publish(&self, recipe: &Recipe) -> Result<()> {
        let write = || {
            folders::make_private(pages::FOLDER.as_ref())?;
            let (path, bytes) = (sums_path(recipe), self.0.as_flattened());
            if fs::read(&path).ok().as_deref() != Some(bytes) {
                // The old file goes first, so that it is not left void if the new one fails.
                let _ = (void(recipe), fs::remove_file(&path));
                folders::put(&path, bytes, 0o600)?;
            }
            folders::put(&damage_path(recipe), b"", 0o600)
        };
        write().context(format_args!(
            "ROM {} has no checksums, so no password can be refused or changed with it",
            recipe.name
        ))
    }
}

/// Makes every hash that is under way count as damaged. It fails if logins have no sums.
pub fn void(recipe: &Recipe) -> io::Result<()> {
    // Logins have the file mapped, and would die of SIGBUS if it became shorter.
    let mut file = OpenOptions::new().write(true).open(sums_path(recipe))?;
    io::copy(&mut io::repeat(0).take(file.metadata()?.len()), &mut file).map(drop)
}

/// The page in which a login met damage, if one did.
pub fn reported_page(recipe: &Recipe) -> Option<usize> {
    let bytes = fs::read(damage_path(recipe)).ok()?;
    Some(u64::from_le_bytes(*bytes.first_chunk()?) as usize)
}

fn repairs_path(recipe: &Recipe) -> PathBuf {
    sums_path(recipe).with_extension("repairs")
}

/// How often the ROM has been repaired since the boot.
pub fn repairs(recipe: &Recipe) -> u64 {
    yescrypt_machine::number(&repairs_path(recipe)).unwrap_or(0)
}

pub fn count_repair(recipe: &Recipe) {
    let _ = fs::write(repairs_path(recipe), (repairs(recipe) + 1).to_string());
}

pub fn forget(recipe: &Recipe) {
    let _ = fs::remove_file(sums_path(recipe));
    let _ = fs::remove_file(damage_path(recipe));
}
