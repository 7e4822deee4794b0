//! Choosing a ROM's `shm_key`, the number by which logins find its SysV segment.

use std::borrow::Borrow;
use std::fs;
use std::path::{Path, PathBuf};

use yescrypt_core::secrets::{Recipe, pages};
use yescrypt_core::sys::shm::Segment;
use yescrypt_rom::Rom;

use crate::system::folders;

const FIRST_SHM_KEY: u32 = 0x7965_730a;

/// The file that names the segment being built, so that we recognise it after being killed.
fn unfinished() -> PathBuf {
    Path::new(pages::FOLDER).join("unfinished")
}

pub fn note_unfinished(id: i32) {
    let _ = folders::make_private(pages::FOLDER.as_ref());
    let _ = fs::write(unfinished(), id.to_string());
}

pub fn note_finished() {
    let _ = fs::remove_file(unfinished());
}

/// Whether some other program of root's has this key, so that its segment must stay. A segment
/// that an ordinary user made may be removed, and so may the remains of the ROM `own`.
pub fn is_taken_by_another(key: u32, own: Option<&Recipe>) -> bool {
    let Ok(Some(segment)) = Segment::find(key) else { return false };
    let left_by_us = fs::read_to_string(unfinished()).is_ok_and(|id| id == segment.id.to_string());
    if segment.creator != 0 || left_by_us {
        return false;
    }
    let Some(own) = own.filter(|own| own.shape.bytes() == segment.size) else { return true };
    let Ok(mapping) = segment.attach_read_only() else { return true };
    mapping.has_last_page() && Rom::new(mapping.bytes()).is_ok_and(|rom| rom.digest() != own.digest)
}

/// `wanted` if no recipe has it, or else the first key that is free.
pub fn free(wanted: Option<u32>, recipes: &[impl Borrow<Recipe>]) -> u32 {
    let unused = |key: &u32| recipes.iter().all(|recipe| recipe.borrow().shm_key != *key);
    let first_free =
        || (FIRST_SHM_KEY..).filter(unused).find(|&key| !is_taken_by_another(key, None));
    wanted.filter(unused).or_else(first_free).unwrap_or(FIRST_SHM_KEY)
}
