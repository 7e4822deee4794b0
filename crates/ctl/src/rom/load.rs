//! Putting ROMs into shared memory, and taking them out.

use std::time::Duration;

use yescrypt_core::secrets::Recipe;
use yescrypt_core::secrets::rom::{self, Absence, Attached};
use yescrypt_core::{Context, Fault, Result, fault};

use super::build::{build, second_copy};
use super::sums::{self, Sums};
use super::{memory, segment, shm_keys, watcher};
use crate::plan::Plan;
use crate::store::Store;
use crate::store::inventory::Inventory;
use crate::store::records::{read_seed, seed_check};

/// Plans to have the ROM loaded, whole and with its checksums. If it has to be built, `keep` gets
/// it while it is still attached, since the kernel may remove a segment that nobody holds.
pub fn plan<'a>(
    store: &'a Store,
    recipe: &Recipe,
    keep: impl FnOnce(&Recipe, Attached) -> Result<()> + 'a,
) -> Result<Plan<'a>> {
    let (mut plan, recipe) = (Plan::new(), recipe.clone());
    let name = recipe.name.clone();
    let is_damaged = match Attached::new(&recipe).map(|it| Sums::if_whole(&recipe, it.bytes())) {
        Ok(Some(sums)) => {
            plan.say(format_args!("ROM {name} is loaded already."));
            if !sums.are_published(&recipe) {
                let what = format!("write the checksums of ROM {name}");
                plan.step(what, move |_| sums.publish(&recipe));
            }
            return Ok(plan);
        }
        Ok(None) => true,
        // It may be perfectly good, and in use.
        Err(refused @ Absence::Refused(_)) => return Err(refused.fault(&recipe)),
        Err(_) => false,
    };
    let seed = read_seed(&recipe)?;
    let verb = if is_damaged { "repair the damaged" } else { "load" };
    plan.step(format!("{verb} ROM {name}"), move |outcome| {
        let mended = if is_damaged { mend(&recipe, &seed)? } else { None };
        let (recipe, sums, built) = match mended {
            Some(sums) => (recipe, sums, None),
            None => build_afresh(store, recipe, &seed, outcome)?,
        };
        // A right password is accepted even without checksums, so the ROM stays if this fails.
        let published = sums.publish(&recipe);
        note_proof(store, &recipe, &sums, &seed, outcome);
        outcome.then(|_| published);
        if is_damaged {
            sums::count_repair(&recipe);
        }
        built.map_or(Ok(()), |attached| keep(&recipe, attached))
    });
    Ok(plan)
}

/// Notes in a recipe that came without them what a build has proved.
fn note_proof(store: &Store, recipe: &Recipe, sums: &Sums, seed: &[u8], outcome: &mut Plan<'_>) {
    let (proved_seed, page_sums) = (Some(seed_check(seed)), Some(sums.digest()));
    let proved = Recipe { proved_seed, page_sums, ..recipe.clone() };
    // A full or read-only disk must not keep the ROM from logins.
    if proved != *recipe
        && let Err(why) = store.update_recipe(&proved)
    {
        outcome.warn(why);
    }
}

pub fn wrong_build(recipe: &Recipe) -> Fault {
    let name = &recipe.name;
    fault!(Damaged, "ROM {name} came out wrong: its seed or this machine's memory is damaged")
        .cure("run `yescryptctl import FILE` with a good export")
}

/// Mends the ROM from a second copy while logins go on. Gives `None` if it must be rebuilt.
fn mend(recipe: &Recipe, seed: &[u8]) -> Result<Option<Sums>> {
    let Ok(copy) = second_copy(recipe, seed) else { return Ok(None) };
    let mut copy = copy.ok_or_else(|| wrong_build(recipe))?;
    let sums = Sums::if_whole(recipe, copy.bytes()).ok_or_else(|| wrong_build(recipe))?;
    let (Ok(segment), Ok(())) = (rom::segment(recipe), sums::void(recipe)) else { return Ok(None) };
    segment::mend(&segment, copy.bytes()).context("cannot write to the ROM")?;
    // Bad memory goes bad again, and a new segment gets other pages.
    let holds =
        Attached::new(recipe).is_ok_and(|it| Sums::of(it.bytes()).digest() == sums.digest());
    Ok(holds.then_some(sums))
}

/// Builds the ROM in a new segment. The recipe that it gives may name another segment than before.
fn build_afresh(
    store: &Store,
    recipe: Recipe,
    seed: &[u8],
    outcome: &mut Plan<'_>,
) -> Result<(Recipe, Sums, Option<Attached>)> {
    watcher::check_rom_would_last()?;
    let recipe = Recipe { shm_key: own_shm_key(store, &recipe, outcome)?, ..recipe };
    let (bytes, what) = (recipe.shape.bytes(), format!("ROM {}", recipe.name));
    clear_segment(recipe.shm_key, outcome)?;
    // `yescryptd` and `rom watch` let go of the old segment within a second.
    if memory::check_bare_room(&what, bytes).is_err() || memory::lacks_gigantic_pages(bytes) {
        std::thread::sleep(Duration::from_millis(1500));
    }
    memory::check_bare_room(&what, bytes)?;
    let mut segment = memory::allocate(Some(recipe.shm_key), bytes, outcome).context(what)?;
    build(segment.bytes(), seed, recipe.shape, recipe.lanes)?;
    let sums = Sums::if_whole(&recipe, segment.bytes()).ok_or_else(|| wrong_build(&recipe))?;
    let attached = Attached::new(&recipe).map_err(|absence| absence.fault(&recipe))?;
    segment.keep();
    Ok((recipe, sums, Some(attached)))
}

/// The ROM's `shm_key`, after moving it to a free one if another program, or an older or a loaded
/// ROM, has the same. That comes of copying files by hand, or of an unreadable recipe.
fn own_shm_key(store: &Store, recipe: &Recipe, outcome: &mut Plan<'_>) -> Result<u32> {
    let secrets = store.secrets();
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
        store.update_recipe(&Recipe { shm_key, ..copy.clone() })?;
        let name = &copy.name;
        outcome
            .say(format_args!("Moved ROM {name} to segment {shm_key:#x}, as its own was taken."));
    }
    Ok(shm_key)
}

/// Removes whatever segment has this `shm_key`. The caller knows that it is no other program's.
pub fn clear_segment(shm_key: u32, outcome: &mut Plan<'_>) -> Result<()> {
    if segment::remove_key(shm_key).context("cannot remove the segment in the way")? {
        outcome.say(format_args!("Removed segment {shm_key:#x}, which was in the ROM's place."));
    }
    Ok(())
}

/// Whether anything of the ROM is in memory, in a segment that is no other program's.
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
