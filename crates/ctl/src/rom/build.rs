//! Computing a ROM and its checksum, in any memory.

use std::time::Instant;

use yescrypt_core::secrets::records::CHECKSUM_PIECE;
use yescrypt_core::size::Size;
use yescrypt_core::{Result, fault};
use yescrypt_rom::{RomDigest, RomShape, build_rom, sha256};

use crate::system::parallel;
use crate::ui::{note, output};

/// As in Openwall's `initrom`.
pub const LANES: u32 = 112;
/// SHA-256 of the SHA-256 of each 16 MiB, so that all cores can work on it. Recipes store it.
pub fn checksum(rom: &[u8]) -> RomDigest {
    RomDigest(sha256(parallel::digests(rom, CHECKSUM_PIECE, sha256).as_flattened()))
}

/// Builds a ROM in `memory`, with a progress bar on a terminal.
pub fn build(memory: &mut [u8], seed: &[u8], shape: RomShape, lanes: u32) -> Result<RomDigest> {
    note!("Building a ROM of {}.", Size(shape.bytes()));
    let (bar, start) = (output::progress_bar(1000), Instant::now());
    let digest =
        build_rom(memory, seed, shape, lanes, &|done| bar.set_position((done * 1e3) as u64))?;
    bar.finish_and_clear();
    note!("Built in {:.1} s.", start.elapsed().as_secs_f64());
    Ok(digest)
}

/// The shape for a size, with a word about any rounding.
pub fn fit(size: Size) -> Result<RomShape> {
    let shape = RomShape::fit(size.0)
        .map_err(|why| fault!(Invalid, "{why}").cure("give a size such as 4G"))?;
    if shape.bytes() != size.0 {
        note!(
            "Rounded {size} down to {}, so that r = {} stays from 9 to 32.",
            Size(shape.bytes()),
            shape.r()
        );
    }
    Ok(shape)
}
