//! Choosing a ROM's SysV key.

use std::borrow::Borrow;

use yescrypt_host::secrets::Recipe;
use yescrypt_host::sys::shm::Segment;
use yescrypt_rom::Rom;

const FIRST_SHM_KEY: u32 = 0x7965_730a;

/// Whether another program's finished ROM, such as one from `initrom`, has this key.
pub fn is_taken_by_another(key: u32) -> bool {
    let roots = Segment::find(key)
        .ok()
        .flatten()
        .filter(|segment| segment.creator == 0 && segment.owner == 0);
    roots
        .and_then(|segment| segment.attach_read_only().ok())
        .is_some_and(|mapping| Rom::new(mapping.bytes()).is_ok())
}

/// `wanted` if no recipe has it, or else the first key that is free.
pub fn free(wanted: Option<u32>, recipes: &[impl Borrow<Recipe>]) -> u32 {
    let unused = |key: &u32| recipes.iter().all(|recipe| recipe.borrow().shm_key != *key);
    let first_free = || (FIRST_SHM_KEY..).filter(unused).find(|&key| !is_taken_by_another(key));
    wanted.filter(unused).or_else(first_free).unwrap_or(FIRST_SHM_KEY)
}
