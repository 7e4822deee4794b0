//! Whether the next boot will have the sealed secrets.

use yescrypt_core::Result;

use super::facts::Facts;
use super::report::{Level, Report};
use crate::store::exported;
use crate::store::secret::SecretFile;
use crate::store::vault::{self, Sealing};
use crate::system::boot;
use crate::ui::output;

fn paths<'a>(files: impl Iterator<Item = &'a SecretFile>) -> Option<String> {
    let paths: Vec<String> = files.map(|file| output::path(&file.path)).collect();
    (!paths.is_empty()).then(|| paths.join(", "))
}

pub fn check(facts: &Facts, report: &mut Report) -> Result<()> {
    if facts.has_left() {
        return Ok(());
    }
    let (files, method) = (SecretFile::all()?, Sealing::read()?);
    let sealed = || files.iter().filter(|file| file.is_live && file.slot().is_some());
    let missing = exported::missing(&facts.policy.secrets).join(", ");
    let unexported = format!("no export is known to hold {missing}");
    if method == Sealing::Plain && sealed().next().is_none() {
        let has_hashes = facts.accounts.iter().any(|account| account.hash.has_hash());
        if !missing.is_empty() && facts.is_committed() && has_hashes {
            report.bad("secrets", Level::Warning, unexported, exported::cure());
        }
        return Ok(());
    }
    let with = if let Sealing::Tpm(_) = method { "tpm2" } else { "external" };
    if let Some(plain) = paths(files.iter().filter(|file| file.slot().is_none())) {
        let text = format!("these secrets are on the disk in the clear: {plain}");
        report.bad(
            "seal",
            Level::Warning,
            text,
            format!("run `yescryptctl seal --with {with}`, or `unseal`"),
        );
    }
    if let Sealing::Tpm(tpm) = &method {
        let kept = vault::unsealed(tpm)?;
        vault::binding_fault().map_or(Ok(()), Err)?;
        match paths(
            sealed().filter(|file| file.slot().is_some_and(|slot| !kept.contains_key(slot))),
        ) {
            Some(lacking) => {
                let text = format!("the next boot cannot unseal {lacking}");
                report.bad(
                    "seal",
                    Level::Fault,
                    text,
                    "run `yescryptctl import FILE` with an export",
                );
            }
            None => {
                let pcrs = if tpm.pcrs.is_empty() { "none" } else { &tpm.pcrs };
                report.ok("seal", format!("the TPM unseals every secret; PCRs asked for: {pcrs}"))
            }
        }
    } else {
        let is_away = |file: &&SecretFile| file.slot().is_some_and(|it| vault::get(it).is_err());
        if let Some(away) = paths(sealed().filter(is_away)) {
            let text =
                format!("these sealed secrets have not been supplied since the boot: {away}");
            report.bad("seal", Level::Fault, text, "pipe an export into `yescryptctl unlock`");
        }
        report.is_certain = false;
        report.ok("seal", "each boot needs `unlock` or a credential, which cannot be tried here");
    }
    if !missing.is_empty() {
        let level = Level::fault_if(!matches!(method, Sealing::Tpm(_)));
        report.bad("seal", level, unexported, exported::cure());
    }
    if sealed().next().is_some() && !boot::is_enabled(boot::LOADER) {
        let cure = format!("run `systemctl enable {}`", boot::LOADER);
        report.bad("boot", Level::Fault, "nothing unseals the secrets at boot", cure);
    }
    Ok(())
}
