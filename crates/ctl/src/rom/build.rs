//! Computing a ROM and its checksum, in any memory.

use yescrypt_core::secrets::Recipe;
use yescrypt_core::size::Size;
use yescrypt_core::{Result, fault};
use yescrypt_rom::{RomDigest, RomShape, build_rom, sha256};

use super::memory;
use super::segment::Unfinished;
use crate::plan::Plan;
use crate::system::parallel;
use crate::ui::output;

/// As in Openwall's `initrom`.
pub const LANES: u32 = 112;

/// SHA-256 of the SHA-256 of each 16 MiB, so that all cores can work on it. Recipes store it.
pub fn checksum(rom: &[u8]) -> RomDigest {
    RomDigest(sha256(parallel::digests(rom, 16 << 20, sha256).as_flattened()))
}

/// Builds a ROM in `memory`, with a progress bar on a terminal.
pub fn build(memory: &mut [u8], seed: &[u8], shape: RomShape, lanes: u32) -> Result<RomDigest> {
    output::progress(format_args!("Building a ROM of {}.", Size(shape.bytes())));
    let bar = output::progress_bar(1000);
    let digest =
        build_rom(memory, seed, shape, lanes, &|done| bar.set_position((done * 1e3) as u64))?;
    bar.finish_and_clear();
    Ok(digest)
}

/// The ROM in a segment that ends with this process, or `None` if `seed` gives another ROM.
pub fn second_copy(recipe: &Recipe, seed: &[u8]) -> Result<Option<Unfinished>> {
    memory::check_room("a second copy of the ROM", recipe.shape.bytes())?;
    // No login reads this copy, so remarks about its pages are dropped.
    let mut copy = memory::allocate(None, recipe.shape.bytes(), &mut Plan::new())?;
    let digest = build_rom(copy.bytes(), seed, recipe.shape, recipe.lanes, &|_| ())?;
    Ok((digest == recipe.digest).then_some(copy))
}

/// The largest shape that fits a size.
pub fn fit(size: Size) -> Result<RomShape> {
    RomShape::fit(size.0).map_err(|why| fault!(Invalid, "{why}").cure("give a size such as 4G"))
}
