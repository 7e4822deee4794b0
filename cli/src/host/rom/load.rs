//! Putting ROMs into shared memory, and taking them out.

use yescrypt_host::secrets::rom::{Absence, Attached};
use yescrypt_host::secrets::{FileKind, Name, Recipe};
use yescrypt_host::size::Size;
use yescrypt_host::{Bytes, Context, Result, fault, sys};
use yescrypt_rom::{RomDigest, RomShape};

use super::build::{build, checksum, fit};
use super::memory;
use super::segment::{self, Pages, Unfinished};
use crate::host::secrets::inventory::Inventory;
use crate::host::secrets::records::{read_seed, recipe_fields};
use crate::host::secrets::writer::{SecretsWriter, microseconds_now};
use crate::host::shm_keys;
use crate::ui::{Steps, note, say};

/// A ROM to make.
pub struct NewRom {
    pub name: Name,
    pub size: Size,
    /// `None` for a random one.
    pub seed: Option<Bytes>,
    pub lanes: u32,
    pub shm_key: Option<u32>,
}

fn build_shared(
    key: u32,
    seed: &[u8],
    shape: RomShape,
    lanes: u32,
) -> Result<(Unfinished, RomDigest)> {
    if segment::remove_key(key).context("cannot remove the segment in the way")? {
        note!("Removed the segment that had SysV key {key:#x}.");
    }
    memory::check_room("the ROM", shape.bytes())?;
    let mut segment = memory::allocate(key, shape.bytes())?;
    let digest = build(segment.bytes(), seed, shape, lanes)?;
    Ok((segment, digest))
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
        let same_seed = given.is_none() || *given == Some(read_seed(name)?);
        if (old.shape, old.lanes) != (shape, *lanes)
            || !same_seed
            || new.shm_key.is_some_and(|key| key != old.shm_key)
        {
            return Err(fault!(
                Refused,
                "a different ROM named {name}, of {}, exists",
                Size(old.shape.bytes())
            )
            .cure("ask for the same, or choose another name (setup takes --name)"));
        }
        return load(writer, old, steps).map(|()| false);
    }

    let others = secrets.recipes();
    let shm_key = shm_keys::free(new.shm_key, &others);
    if let Some(asked) =
        new.shm_key.filter(|&asked| asked != shm_key || shm_keys::is_taken_by_another(asked))
    {
        return Err(
            fault!(Refused, "another ROM has SysV key {asked:#x}").cure("choose another --shm-key")
        );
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
        let (mut segment, digest) = build_shared(shm_key, seed, shape, *lanes)?;
        if let Some(twin) = others.iter().find(|other| other.digest.id() == digest.id()) {
            return Err(
                fault!(Refused, "that is the same ROM as {}", twin.name).cure("use another seed")
            );
        }
        // Later than all the others, even if the clock has been set back.
        let created =
            others.iter().map(|other| other.created + 1).fold(microseconds_now(), u64::max);
        let checksum = checksum(segment.bytes());
        let recipe =
            Recipe { name: name.clone(), shape, lanes: *lanes, digest, checksum, shm_key, created };
        writer.write_rom(&recipe, seed)?;
        segment.keep();
        Ok(())
    })?;
    Ok(true)
}

/// The ROM's SysV key, after moving it to a free one if an older or a loaded ROM has the same. That
/// comes of copying files by hand, or of making a ROM while a recipe was unreadable.
fn own_shm_key(writer: &SecretsWriter, recipe: &Recipe) -> Result<u32> {
    let secrets = writer.secrets();
    let recipes = secrets.recipes();
    // A copy of this recipe is no rival: logins may find the ROM through either.
    let is_rival = |other: &&Recipe| {
        other.shm_key == recipe.shm_key
            && other.digest != recipe.digest
            && (other.created <= recipe.created || Attached::new(other).is_ok())
    };
    if !recipes.iter().any(is_rival) {
        return Ok(recipe.shm_key);
    }
    let shm_key = shm_keys::free(None, &recipes);
    for copy in recipes.into_iter().filter(|other| other.digest == recipe.digest) {
        let moved = Recipe { shm_key, ..copy.clone() };
        writer.write_record(&FileKind::Rom.path(&moved.name), &recipe_fields(&moved))?;
        note!("Moved ROM {} to SysV key {shm_key:#x}, since another ROM had its key.", moved.name);
    }
    Ok(shm_key)
}

pub fn load(writer: &SecretsWriter, recipe: &Recipe, steps: Steps) -> Result<()> {
    let name = &recipe.name;
    match Attached::new(recipe) {
        Ok(_) => {
            say!("ROM {name} is loaded already.");
            return Ok(());
        }
        // It may be perfectly good, and in use.
        Err(refused @ Absence::Refused(_)) => return Err(refused.fault(recipe)),
        Err(_) => (),
    }
    let seed = read_seed(name)?;
    steps.run(format_args!("load ROM {name}"), || {
        let shm_key = own_shm_key(writer, recipe)?;
        let (segment, digest) = build_shared(shm_key, &seed, recipe.shape, recipe.lanes)
            .context(format_args!("ROM {name}"))?;
        if digest != recipe.digest {
            return Err(fault!(
                Damaged,
                "ROM {name} came out wrong: its seed or this machine's memory is damaged"
            )
            .cure("run `yescryptctl import`"));
        }
        segment.keep();
        Ok(())
    })
}

/// What a ROM is loaded on, or why it is not.
pub fn state(recipe: &Recipe) -> Result<Pages, Absence> {
    let attached = Attached::new(recipe)?;
    attached.rom().map(|rom| memory::pages_under(rom.bytes())).ok_or(Absence::Unfinished)
}

/// Frees a ROM's memory, unless its key now belongs to some other ROM of root's.
pub fn release(recipe: &Recipe) -> Result<()> {
    match Attached::new(recipe) {
        Err(Absence::NotLoaded | Absence::Another) => Ok(()),
        _ => segment::remove_key(recipe.shm_key).map(drop).context("cannot remove the segment"),
    }
}
