//! Building a second copy of a ROM: to prove its seed, or to mend the first from.

use yescrypt_core::Result;
use yescrypt_core::secrets::Recipe;
use yescrypt_rom::build_rom;

use super::memory;
use super::segment::Unfinished;

/// The ROM, in a segment that ends with this process, or `None` if `seed` gives another.
pub fn rebuild(recipe: &Recipe, seed: &[u8]) -> Result<Option<Unfinished>> {
    memory::check_room("a second copy of the ROM", recipe.shape.bytes())?;
    let mut copy = memory::allocate(None, recipe.shape.bytes())?;
    let digest = build_rom(copy.bytes(), seed, recipe.shape, recipe.lanes, &|_| ())?;
    Ok((digest == recipe.digest).then_some(copy))
}
