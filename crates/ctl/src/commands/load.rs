//! `rom load` and `unlock`: getting the keys and the ROMs into memory after a boot.

use std::path::Path;

use yescrypt_core::secrets::rom::Attached;
use yescrypt_core::secrets::{Name, Recipe};
use yescrypt_core::{Context, Result, files};

use super::args::RomLoad;
use super::{import, rom};
use crate::plan::Plan;
use crate::rom::{load, watcher};
use crate::store::Store;
use crate::store::export::Export;
use crate::store::inventory::Inventory;
use crate::store::secret::SecretFile;
use crate::store::vault::{self, Sealing};
use crate::ui::output;

const CREDENTIAL: &str = "yescrypt.secrets";

pub fn load<'a>(store: &'a Store, args: &'a RomLoad) -> Result<Plan<'a>> {
    if let (true, Ok(Sealing::Tpm(tpm))) = (args.boot, Sealing::read()) {
        tpm.wait_for_device();
    }
    let mut plan = Plan::new();
    plan.separately(|plan| take_credential(store, plan));
    plan.separately(unseal_keys);
    plan.then(|plan| load_roms(store, args.name.as_ref(), plan));
    Ok(plan)
}

pub fn unlock<'a>(store: &'a Store, export: &'a Export) -> Result<Plan<'a>> {
    let mut plan = import::into_memory(store, export.clone())?;
    plan.quietly(|next| {
        next.separately(unseal_keys);
        load_roms(store, None, next)
    })
    // A dry run has put no seed in memory, so the loader could not plan.
    .rehearsal(|next| {
        let secrets = store.secrets();
        let here = secrets.recipes();
        let is_new = |new: &&Recipe| here.iter().all(|old| old.digest != new.digest);
        let new = export.roms.iter().map(|rom| &rom.recipe).filter(is_new);
        for recipe in here.iter().copied().chain(new).filter(|it| Attached::new(it).is_err()) {
            next.step(format!("load ROM {}", recipe.name), |_| Ok(()));
        }
        Ok(())
    });
    Ok(plan)
}

/// Takes the export that systemd was given for this unit, if there is one.
fn take_credential<'a>(store: &'a Store, plan: &mut Plan<'a>) -> Result<()> {
    let Some(folder) = std::env::var_os("CREDENTIALS_DIRECTORY") else { return Ok(()) };
    let Some(bytes) = files::read(&Path::new(&folder).join(CREDENTIAL))? else { return Ok(()) };
    let export = Export::decode(&bytes).context(format_args!("the credential {CREDENTIAL}"))?;
    plan.join(import::into_memory(store, export)?);
    Ok(())
}

/// Unseals the keys that logins need. One that is out of reach does not keep back the others.
fn unseal_keys(plan: &mut Plan<'_>) -> Result<()> {
    let (mut keys, mut failure) = (Vec::new(), None);
    for file in SecretFile::all()?.iter().filter(|file| file.is_live) {
        let Some(slot) = file.slot().filter(|slot| slot.is_key()) else { continue };
        match vault::get(slot).context(format_args!("cannot use {}", output::path(&file.path))) {
            Ok(key) => keys.push(key),
            Err(why) => failure = failure.or(Some(why)),
        }
    }
    vault::supply(keys, plan);
    failure.into_iter().for_each(|why| plan.fail(why));
    Ok(())
}

fn load_roms<'a>(store: &'a Store, name: Option<&Name>, plan: &mut Plan<'a>) -> Result<()> {
    let secrets = store.secrets();
    let (recipes, faults) = rom::chosen(&secrets, name)?;
    if recipes.is_empty() && faults.is_empty() {
        plan.say("This host has no ROM to load.");
    }
    for name in recipes.into_iter().map(|recipe| recipe.name.clone()) {
        // One ROM's failure must not keep the others' users out. Each is surveyed in its turn,
        // because loading one may load or move a copy of it.
        plan.separately(move |plan| {
            plan.join(load::plan(store, store.secrets().recipe(&name)?, watcher::hand_over)?);
            Ok(())
        });
    }
    faults.into_iter().for_each(|why| plan.fail(why));
    Ok(())
}
