//! Making a new ROM.

use yescrypt_core::secrets::{FileKind, Name, Recipe};
use yescrypt_core::size::Size;
use yescrypt_core::{Bytes, Result, fault, sys};

use super::build::{build, checksum, fit};
use super::load::{clear_key, load_for_good, publish};
use super::shm_keys;
use super::sums::Sums;
use super::{keeper, memory};
use crate::store::inventory::Inventory;
use crate::store::records::{read_seed, seed_check};
use crate::store::writer::{SecretsWriter, microseconds_now};
use crate::ui::Steps;

/// A ROM to make.
pub struct NewRom {
    pub name: Name,
    pub size: Size,
    /// `None` for a random one.
    pub seed: Option<Bytes>,
    pub lanes: u32,
    pub shm_key: Option<u32>,
}

/// Makes and loads a ROM, and says whether it is new. Repeating the same request only loads it.
pub fn create(writer: &SecretsWriter, new: &NewRom, steps: Steps) -> Result<bool> {
    let NewRom { name, lanes, seed: given, .. } = new;
    let secrets = writer.secrets();
    let shape = fit(new.size)?;
    shape
        .check_lanes(*lanes)
        .map_err(|why| fault!(Invalid, "{why}").cure("ask for a larger size, or other --lanes"))?;
    if given.as_ref().is_some_and(|seed| seed.is_empty()) {
        return Err(fault!(Invalid, "the seed file is empty"));
    }
    if FileKind::Rom.path(name).exists() {
        let old = secrets.recipe(name)?;
        let same_seed = given.is_none() || *given == Some(read_seed(old)?);
        if (old.shape, old.lanes) != (shape, *lanes)
            || !same_seed
            || new.shm_key.is_some_and(|key| key != old.shm_key)
        {
            return Err(fault!(
                Refused,
                "a different ROM named {name}, of {}, exists",
                Size(old.shape.bytes())
            )
            .cure("give that size, or choose another name (setup takes --name)"));
        }
        return load_for_good(writer, old, steps).map(|()| false);
    }

    let others = secrets.recipes();
    let shm_key = shm_keys::free(new.shm_key, &others);
    if let Some(asked) = new.shm_key {
        let cure = "choose another --shm-key";
        if asked != shm_key {
            return Err(fault!(Refused, "another ROM has SysV key {asked:#x}").cure(cure));
        }
        if shm_keys::is_taken_by_another(asked, None) {
            return Err(fault!(Refused, "another program has SysV key {asked:#x}").cure(cure));
        }
    }
    // A real run checks later, once it has freed what an interrupted one left.
    if steps.dry_run {
        memory::check_room("the ROM", shape.bytes())?;
    }
    let what = format!(
        "create and load ROM {name} of {} under SysV key {shm_key:#x}",
        Size(shape.bytes())
    );
    steps.run(what, || {
        let random = Bytes::from(sys::random::<32>()?.to_vec());
        let seed = given.as_ref().unwrap_or(&random);
        keeper::check()?;
        clear_key(shm_key)?;
        memory::check_room("the ROM", shape.bytes())?;
        let mut segment = memory::allocate(Some(shm_key), shape.bytes())?;
        let digest = build(segment.bytes(), seed, shape, *lanes)?;
        if let Some(twin) = others.iter().find(|other| other.digest.id() == digest.id()) {
            return Err(
                fault!(Refused, "that is the same ROM as {}", twin.name).cure("use another seed")
            );
        }
        // Later than all the others, even if the clock has been set back.
        let created =
            others.iter().map(|other| other.created + 1).fold(microseconds_now(), u64::max);
        let sums = Sums::of(segment.bytes());
        let recipe = Recipe {
            name: name.clone(),
            shape,
            lanes: *lanes,
            digest,
            checksum: checksum(segment.bytes()),
            shm_key,
            created,
            proved_seed: Some(seed_check(seed)),
            page_sums: Some(sums.digest()),
        };
        writer.write_rom(&recipe, seed)?;
        publish(writer, &recipe, &sums, None);
        keeper::hand_over(&recipe).map(|()| segment.keep())
    })?;
    Ok(true)
}
