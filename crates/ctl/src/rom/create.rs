//! Making a new ROM.

use yescrypt_core::secrets::rom::Attached;
use yescrypt_core::secrets::{FileKind, Name, Recipe};
use yescrypt_core::size::Size;
use yescrypt_core::{Bytes, Result, fault, sys};
use yescrypt_rom::RomShape;

use super::build::{build, checksum, fit};
use super::sums::Sums;
use super::{load, memory, shm_keys, watcher};
use crate::plan::Plan;
use crate::store::Store;
use crate::store::inventory::Inventory;
use crate::store::records::{read_seed, seed_check};
use crate::store::vault::Sealing;
use crate::store::writer::microseconds_now;

/// A ROM to make.
pub struct NewRom {
    pub name: Name,
    pub size: Size,
    /// `None` for a random one.
    pub seed: Option<Bytes>,
    pub lanes: u32,
    pub shm_key: Option<u32>,
}

/// Plans to make and load a ROM. If that very ROM exists, the plan only loads it.
pub fn plan(store: &Store, new: NewRom) -> Result<Plan<'_>> {
    let (name, secrets, shape) = (&new.name, store.secrets(), fit(new.size)?);
    let (mut plan, size) = (Plan::new(), Size(shape.bytes()));
    if size != new.size {
        plan.say(format_args!("Rounded {} down to {size}, a size that a ROM can have.", new.size));
    }
    shape
        .check_lanes(new.lanes)
        .map_err(|why| fault!(Invalid, "{why}").cure("ask for a larger size, or other --lanes"))?;
    if new.seed.as_ref().is_some_and(|seed| seed.is_empty()) {
        return Err(fault!(Invalid, "the seed file is empty"));
    }
    if FileKind::Rom.path(name).exists() {
        let old = secrets.recipe(name)?;
        let is_same = (old.shape, old.lanes) == (shape, new.lanes)
            && new.shm_key.is_none_or(|key| key == old.shm_key)
            && (new.seed.is_none() || new.seed == Some(read_seed(old)?));
        if !is_same {
            let size = Size(old.shape.bytes());
            return Err(fault!(Refused, "a different ROM named {name}, of {size}, exists")
                .cure("give that size, or choose another name (setup takes --name)"));
        }
        plan.join(load::plan(store, old, watcher::hand_over)?);
        return Ok(plan);
    }

    let shm_key = shm_keys::free(new.shm_key, &secrets.recipes());
    if let Some(asked) = new.shm_key {
        let cure = "choose another --shm-key";
        if asked != shm_key {
            return Err(fault!(Refused, "another ROM has segment {asked:#x}").cure(cure));
        }
        if shm_keys::is_taken_by_another(asked, None) {
            return Err(fault!(Refused, "another program has segment {asked:#x}").cure(cure));
        }
    }
    let what = format!("create and load ROM {name} of {size}");
    plan.step(what, move |outcome| make(store, new, shape, shm_key, outcome))
        // The real step checks this later, once it has freed what an interrupted one left.
        .rehearsal(move |_| memory::check_room("the ROM", size.0));
    Ok(plan)
}

fn make(
    store: &Store,
    NewRom { name, seed, lanes, .. }: NewRom,
    shape: RomShape,
    shm_key: u32,
    outcome: &mut Plan<'_>,
) -> Result<()> {
    let seed = match seed {
        Some(seed) => seed,
        None => sys::random::<32>()?.to_vec().into(),
    };
    watcher::check_rom_would_last()?;
    load::clear_segment(shm_key, outcome)?;
    memory::check_room("the ROM", shape.bytes())?;
    let mut segment = memory::allocate(Some(shm_key), shape.bytes(), outcome)?;
    let digest = build(segment.bytes(), &seed, shape, lanes)?;

    let secrets = store.secrets();
    let others = secrets.recipes();
    if let Some(twin) = others.iter().find(|other| other.digest.id() == digest.id()) {
        let fault = fault!(Refused, "that is the same ROM as {}", twin.name);
        return Err(fault.cure("use another seed"));
    }
    let sums = Sums::of(segment.bytes());
    let recipe = Recipe {
        name,
        shape,
        lanes,
        digest,
        checksum: checksum(segment.bytes()),
        shm_key,
        // It must be later than all the others, even if the clock has been set back.
        created: others.iter().map(|other| other.created + 1).fold(microseconds_now(), u64::max),
        proved_seed: Some(seed_check(&seed)),
        page_sums: Some(sums.digest()),
    };
    // The checksums come first, so that nothing has been stored if they cannot be written.
    sums.publish(&recipe)?;
    let sealing = Sealing::read()?;
    store.add_rom(&recipe, &seed, &sealing)?;
    sealing.warn_if_unsaved(format_args!("the seed of ROM {}", recipe.name), outcome);
    let attached = Attached::new(&recipe).map_err(|absence| absence.fault(&recipe))?;
    segment.keep();
    watcher::hand_over(&recipe, attached)
}
