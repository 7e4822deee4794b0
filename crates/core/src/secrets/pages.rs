//! Finding damage in a loaded ROM, by a checksum of each page that `rom load` leaves under /run.

use std::array;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::Recipe;
use crate::sys::{prefetch, shm::MappedFile};
use crate::{Fault, fault, files};

/// Only root can enter this folder.
pub const FOLDER: &str = "/run/yescrypt-roms";
pub const PAGE: usize = 4096;

/// The file of the pages' [`checksums`], in order.
pub fn sums_path(recipe: &Recipe) -> PathBuf {
    Path::new(FOLDER).join(format!("{}.sums", recipe.digest))
}

/// The file in which a login leaves the number of a damaged page.
pub fn damage_path(recipe: &Recipe) -> PathBuf {
    sums_path(recipe).with_extension("damage")
}

/// Each page's checksum, against accidents. Each step can be undone, so one changed word always
/// shows. Scattered pages must come from memory, so the `next` ones are fetched meanwhile.
pub fn checksums<const N: usize>(pages: [&[u8]; N], next: [&[u8]; N]) -> [[u8; 8]; N] {
    let step =
        |sum: u64, word: u64| (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let mut all_lanes = [[1, 2, 3, 4]; N];
    for place in 0..PAGE / 64 {
        for ((lanes, page), next) in all_lanes.iter_mut().zip(pages).zip(next) {
            next.get(64 * place).inspect(|byte| prefetch(*byte));
            let Some(line) = page.as_chunks::<64>().0.get(place) else { continue };
            for (at, word) in line.as_chunks().0.iter().enumerate() {
                lanes[at % 4] = step(lanes[at % 4], u64::from_le_bytes(*word));
            }
        }
    }
    all_lanes.map(|lanes| lanes.into_iter().fold(0, step).to_le_bytes())
}

/// What `yescryptd` has in the place of [`checksums`] on some processors.
pub static FASTER: OnceLock<FourSums> = OnceLock::new();
pub type FourSums = fn([&[u8]; 4], [&[u8]; 4]) -> [[u8; 8]; 4];

pub fn damage_fault(recipe: &Recipe) -> Fault {
    let name = &recipe.name;
    fault!(Damaged, "ROM {name} is damaged in memory")
        .cure(format_args!("run `yescryptctl rom load {name}`, and test this machine's memory"))
}

/// A ROM's checksums. Open them before hashing: a repair zeroes the old file before it mends a
/// page, so a hash that read that page earlier still counts as damaged.
pub struct PageSums {
    sums: MappedFile,
    inode: u64,
    /// `yescryptd` may not write. The module then asks the helper, which meets the same page.
    damage: Option<File>,
}

impl PageSums {
    /// Gives `None` if the file is missing, as it is in a chroot with its own /run.
    pub fn open(recipe: &Recipe) -> Option<Self> {
        let (file, metadata) = files::open(&sums_path(recipe)).ok()??;
        let damage = OpenOptions::new().write(true).open(damage_path(recipe)).ok();
        let sums = MappedFile::new(&file, metadata.len() as usize).ok()?;
        Some(Self { sums, inode: metadata.ino(), damage })
    }

    /// Whether no repair has replaced the file since it was opened.
    pub fn is_current(&self, recipe: &Recipe) -> bool {
        sums_path(recipe).metadata().is_ok_and(|file| file.ino() == self.inode)
    }

    /// Whether these bytes of the ROM are as they were built. If not, it notes where.
    pub fn are_whole(&self, rom: &[u8], all: impl IntoIterator<Item = Range<usize>>) -> bool {
        let sums = self.sums.bytes().as_chunks::<8>().0;
        let contents = |page: usize| rom.chunks(PAGE).nth(page).unwrap_or_default();
        let mut pages = all.into_iter().flat_map(|it| it.start / PAGE..it.end.div_ceil(PAGE));
        // A last group that is short repeats its first page.
        let mut next_four = || {
            let first = pages.next()?;
            Some(array::from_fn(|at| if at == 0 { first } else { pages.next().unwrap_or(first) }))
        };
        let (sum, mut coming) = (FASTER.get().copied().unwrap_or(checksums), next_four());
        while let Some(four) = coming {
            coming = next_four();
            let next = coming.unwrap_or(four);
            next.iter().filter_map(|page| sums.get(*page)).for_each(prefetch);
            let mut found = four.into_iter().zip(sum(four.map(contents), next.map(contents)));
            if let Some((page, _)) = found.find(|(page, sum)| sums.get(*page) != Some(sum)) {
                if let Some(mut file) = self.damage.as_ref() {
                    let _ = file.write_all(&(page as u64).to_le_bytes());
                }
                return false;
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flipped_bit_changes_the_sum() {
        let page: Vec<u8> = (0..PAGE).map(|at| (at * at / 7) as u8).collect();
        // Stored recipes hold a digest of such sums, so they must never change.
        let known = [0x87365b2270073fec, 0xc55804b29276b0e3].map(u64::to_le_bytes);
        assert_eq!(checksums([&page, &page[..128]], [&[], &page]), known);
        for bit in 0..8 * PAGE {
            let mut damaged = page.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert_ne!(checksums([&damaged], [&[]]), [known[0]]);
        }
    }
}
