//! `seal`, `unseal` and `unlock`.

use std::path::Path;

use yescrypt_core::secrets::Recipe;
use yescrypt_core::secrets::rom::Attached;
use yescrypt_core::{Result, fault};

use super::args::{Seal, TpmArgs, With};
use super::{backup, rom};
use crate::custody::sealing::{seal, supply};
use crate::store::inventory::Inventory;
use crate::store::sealed::method::{Method, Tpm};
use crate::store::writer::SecretsWriter;
use crate::system::boot;
use crate::ui::Steps;

pub fn method(with: With, tpm: &TpmArgs) -> Result<Method> {
    let (device, pcrs) = (tpm.tpm2_device.clone(), tpm.tpm2_pcrs.clone());
    match with {
        With::External if device.is_some() || pcrs.is_some() => {
            Err(fault!(Invalid, "the --tpm2 options go only with tpm2"))
        }
        With::External => Ok(Method::External),
        With::Tpm2 => {
            // Sealing again must not quietly drop a binding.
            let now = match Method::read() {
                Ok(Some(Method::Tpm(now))) => now,
                _ => Tpm { device: "auto".into(), pcrs: String::new() },
            };
            Ok(Method::Tpm(Tpm {
                device: device.unwrap_or(now.device),
                pcrs: pcrs.unwrap_or(now.pcrs),
            }))
        }
    }
}

pub fn seal(args: &Seal) -> Result<()> {
    let (method, steps) = (method(args.with, &args.tpm)?, args.caution.steps());
    let writer = SecretsWriter::open(steps)?;
    if !boot::is_enabled(boot::LOADER) {
        let what = format!("enable {} to unseal at boot", boot::LOADER);
        if let Err(why) = steps.run(what, || boot::systemctl("enable", boot::LOADER)) {
            steps.refuse(format_args!(
                "{why}; have your init system run `yescryptctl rom load` before logins"
            ))?;
        }
    }
    seal::seal(&writer, &method, steps)
}

pub fn unseal(steps: Steps) -> Result<()> {
    seal::unseal(&SecretsWriter::open(steps)?, steps)
}

pub fn unlock(file: Option<&Path>, steps: Steps) -> Result<()> {
    let export = backup::read(file)?;
    let writer = SecretsWriter::open(steps)?;
    let offered: Vec<Recipe> = export.roms.iter().map(|(recipe, _)| recipe.clone()).collect();
    supply::unlock(&writer, export, steps)?;
    if !steps.dry_run {
        return rom::load_with(&writer, None, steps);
    }
    // No seed is at hand yet, so the loader cannot be asked.
    let secrets = writer.secrets();
    let mut recipes = secrets.recipes();
    let is_new = |new: &&Recipe| secrets.recipes().iter().all(|old| old.digest != new.digest);
    recipes.extend(offered.iter().filter(is_new));
    for recipe in recipes.into_iter().filter(|recipe| Attached::new(recipe).is_err()) {
        steps.run(format_args!("load ROM {}", recipe.name), || Ok(()))?;
    }
    Ok(())
}
