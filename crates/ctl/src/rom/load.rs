//! Putting ROMs into shared memory, and taking them out.

use yescrypt_core::secrets::Recipe;
use yescrypt_core::secrets::rom::{self, Absence, Attached};
use yescrypt_core::{Bytes, Context, Fault, Result, fault};

use super::build::build;
use super::segment::{self, Pages};
use super::shm_keys;
use super::sums::{self, Sums};
use super::{keeper, memory, scratch};
use crate::store::inventory::Inventory;
use crate::store::records::{read_seed, seed_check};
use crate::store::writer::SecretsWriter;
use crate::ui::{Steps, note, say};

/// Frees a key that no other program of root's has.
pub fn clear_key(key: u32) -> Result<()> {
    if segment::remove_key(key).context("cannot remove the segment in the way")? {
        note!("Removed the segment that had SysV key {key:#x}.");
    }
    Ok(())
}

/// Gives logins a whole ROM's checksums, and notes in its recipe what has been proved.
pub fn publish(writer: &SecretsWriter, recipe: &Recipe, sums: &Sums, seed: Option<&[u8]>) {
    let proved_seed = seed.map(seed_check).or(recipe.proved_seed.clone());
    let proved = Recipe { proved_seed, page_sums: Some(sums.digest()), ..recipe.clone() };
    // A full or read-only disk must not keep the ROM from logins.
    let noted = if proved == *recipe { Ok(()) } else { writer.update_recipe(&proved) };
    for why in [sums.publish(recipe), noted].into_iter().filter_map(Result::err) {
        note!("Warning: {why}.");
    }
}

/// The ROM's SysV key, after moving it to a free one if another program, or an older or a loaded
/// ROM, has the same. That comes of copying files by hand, or of an unreadable recipe.
fn own_shm_key(writer: &SecretsWriter, recipe: &Recipe) -> Result<u32> {
    let secrets = writer.secrets();
    let recipes = secrets.recipes();
    // A copy of this recipe is no rival: logins may find the ROM through either.
    let is_rival = |other: &&Recipe| {
        other.shm_key == recipe.shm_key
            && other.digest != recipe.digest
            && other.created <= recipe.created
    };
    if !recipes.iter().any(is_rival) && !shm_keys::is_taken_by_another(recipe.shm_key, Some(recipe))
    {
        return Ok(recipe.shm_key);
    }
    let shm_key = shm_keys::free(None, &recipes);
    for copy in recipes.into_iter().filter(|other| other.digest == recipe.digest) {
        let moved = Recipe { shm_key, ..copy.clone() };
        writer.update_recipe(&moved)?;
        note!(
            "Moved ROM {} to SysV key {shm_key:#x}, since something else had its key.",
            moved.name
        );
    }
    Ok(shm_key)
}

/// Makes sure that the ROM is loaded and whole, for as long as the machine runs.
pub fn load_for_good(writer: &SecretsWriter, recipe: &Recipe, steps: Steps) -> Result<()> {
    match load(writer, recipe, steps)? {
        Some(_held) => keeper::hand_over(writer.secrets().recipe(&recipe.name)?),
        None => Ok(()),
    }
}

/// Makes sure that the ROM is loaded and whole. One that had to be built is given attached.
pub fn load(writer: &SecretsWriter, recipe: &Recipe, steps: Steps) -> Result<Option<Attached>> {
    let name = &recipe.name;
    let is_damaged = match Attached::new(recipe) {
        Ok(attached) => match Sums::if_whole(recipe, attached.bytes()) {
            Some(sums) => {
                say!("ROM {name} is loaded already.");
                if !steps.dry_run {
                    publish(
                        writer,
                        recipe,
                        &sums,
                        prove_seed(recipe)?.as_ref().map(|seed| &seed[..]),
                    );
                }
                return Ok(None);
            }
            None => true,
        },
        // It may be perfectly good, and in use.
        Err(refused @ Absence::Refused(_)) => return Err(refused.fault(recipe)),
        Err(_) => false,
    };
    let (seed, mut built) = (read_seed(recipe)?, None);
    let verb = if is_damaged { "repair the damaged" } else { "load" };
    steps.run(format_args!("{verb} ROM {name}"), || {
        if !(is_damaged && mend(writer, recipe, &seed)?) {
            built = Some(build_afresh(writer, recipe, &seed)?);
        }
        if is_damaged {
            sums::count_repair(recipe);
        }
        Ok(())
    })?;
    Ok(built)
}

pub fn wrong_build(recipe: &Recipe) -> Fault {
    let name = &recipe.name;
    fault!(Damaged, "ROM {name} came out wrong: its seed or this machine's memory is damaged")
        .cure("run `yescryptctl import` with a good export")
}

/// The seed, if it was unproved and there is room to prove it by a second build.
fn prove_seed(recipe: &Recipe) -> Result<Option<Bytes>> {
    let (None, Ok(seed)) = (&recipe.proved_seed, read_seed(recipe)) else { return Ok(None) };
    match scratch::rebuild(recipe, &seed) {
        Ok(Some(_)) => Ok(Some(seed)),
        Ok(None) => Err(wrong_build(recipe)),
        Err(_) => Ok(None),
    }
}

/// Mends the ROM from a second copy while logins go on. Gives `false` if it must be rebuilt.
fn mend(writer: &SecretsWriter, recipe: &Recipe, seed: &[u8]) -> Result<bool> {
    let Ok(copy) = scratch::rebuild(recipe, seed) else { return Ok(false) };
    let mut copy = copy.ok_or_else(|| wrong_build(recipe))?;
    let sums = Sums::if_whole(recipe, copy.bytes()).ok_or_else(|| wrong_build(recipe))?;
    let (Ok(segment), Ok(())) = (rom::segment(recipe), sums::void(recipe)) else {
        return Ok(false);
    };
    segment::mend(&segment, copy.bytes()).context("cannot write to the ROM")?;
    // Bad memory goes bad again, and a new segment gets other pages.
    if !Attached::new(recipe).is_ok_and(|rom| Sums::of(rom.bytes()).digest() == sums.digest()) {
        return Ok(false);
    }
    publish(writer, recipe, &sums, Some(seed));
    Ok(true)
}

fn build_afresh(writer: &SecretsWriter, recipe: &Recipe, seed: &[u8]) -> Result<Attached> {
    keeper::check()?;
    let recipe = Recipe { shm_key: own_shm_key(writer, recipe)?, ..recipe.clone() };
    let (bytes, what) = (recipe.shape.bytes(), format!("ROM {}", recipe.name));
    clear_key(recipe.shm_key)?;
    // `yescryptd` and `rom watch` let go of the old segment within a second.
    if memory::check_bare_room(&what, bytes).is_err() || memory::lacks_gigantic_pages(bytes) {
        std::thread::sleep(std::time::Duration::from_millis(1500));
    }
    memory::check_bare_room(&what, bytes)?;
    let mut segment = memory::allocate(Some(recipe.shm_key), bytes).context(what)?;
    build(segment.bytes(), seed, recipe.shape, recipe.lanes)?;
    let sums = Sums::if_whole(&recipe, segment.bytes()).ok_or_else(|| wrong_build(&recipe))?;
    publish(writer, &recipe, &sums, Some(seed));
    let attached = Attached::new(&recipe).map_err(|absence| absence.fault(&recipe))?;
    segment.keep();
    Ok(attached)
}

/// What a ROM is loaded on, or why it is not.
pub fn state(recipe: &Recipe) -> Result<Pages, Absence> {
    let attached = Attached::new(recipe)?;
    attached.rom().map(|rom| memory::pages_under(rom.bytes())).ok_or(Absence::Unfinished)
}

/// Whether anything of the ROM is in memory, under a key that is no other program's.
pub fn occupies_memory(recipe: &Recipe) -> bool {
    !matches!(Attached::new(recipe), Err(Absence::NotLoaded | Absence::Another))
        && !shm_keys::is_taken_by_another(recipe.shm_key, Some(recipe))
}

/// Frees a ROM's memory.
pub fn release(recipe: &Recipe) -> Result<()> {
    if occupies_memory(recipe) {
        segment::remove_key(recipe.shm_key).context("cannot remove the segment")?;
    }
    sums::forget(recipe);
    Ok(())
}
