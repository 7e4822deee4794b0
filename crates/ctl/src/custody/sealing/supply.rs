//! Bringing sealed secrets into memory: from the TPM, a systemd credential, or an export.

use std::collections::BTreeSet;
use std::path::Path;

use yescrypt_core::secrets::sealed::from_memory;
use yescrypt_core::{Context, Result, fields};

use super::files;
use crate::custody::merge::{Age, merge};
use crate::store::export::Export;
use crate::store::sealed::method::{self, Method};
use crate::store::sealed::secret::{self, Lines};
use crate::store::sealed::{keeping, memory};
use crate::store::writer::SecretsWriter;
use crate::store::{exported, records};
use crate::ui::{Steps, output, say};

const CREDENTIAL: &str = "yescrypt.secrets";

/// Those of an export's secrets that sealed files here stand for.
fn awaited(export: &Export) -> Result<Lines> {
    let (files, mut lines) = (files::all()?, secret::lines(&export.encode()));
    lines.retain(|slot, _| files::slots(&files).contains(slot.as_str()));
    Ok(lines)
}

fn put_in_memory(writer: &SecretsWriter, mut lines: Lines, steps: Steps) -> Result<()> {
    lines.retain(|slot, line| !memory::has(slot, line));
    if lines.is_empty() {
        return Ok(());
    }
    let put = || keeping::hold(&Method::External, &lines).inspect(|()| writer.changed());
    steps.run(format_args!("put {} sealed secret(s) in memory", lines.len()), put)
}

fn drop_where(export: &mut Export, is_dropped: impl Fn(&str) -> bool) {
    let stays = |fields: &str| !secret::lines(fields).keys().any(|slot| is_dropped(slot));
    export.keys.retain(|(_, key, _)| stays(&records::key_fields(key, None)));
    export.roms.retain(|(_, seed)| stays(&records::seed_fields(seed)));
}

/// Adds what the host lacks. In a dry run nothing was unsealed, so sealed secrets are left out.
fn merge_rest(writer: &SecretsWriter, mut export: Export, steps: Steps) -> Result<()> {
    let ids = exported::ids(&export);
    if steps.dry_run {
        let files = files::all()?;
        drop_where(&mut export, |slot| files::slots(&files).contains(slot));
    }
    merge(writer, export, Age::Youngest, steps)?;
    if !steps.dry_run {
        exported::note_down(writer, ids);
    }
    Ok(())
}

/// Takes an export's secrets into memory. Only their names, ids and recipes reach the disk.
pub fn unlock(writer: &SecretsWriter, mut export: Export, steps: Steps) -> Result<()> {
    let (method, mut awaited, files) = (Method::read()?, awaited(&export)?, files::all()?);
    if let Some(Method::Tpm(tpm)) = &method
        && let Ok(kept) = keeping::unsealed(tpm)
    {
        awaited.retain(|slot, _| slot.starts_with("key-") || !kept.contains_key(slot));
    }
    put_in_memory(writer, awaited, steps)?;
    // The export that each boot gets may be older than a removal.
    let (live, all) = (
        files.iter().filter(|file| file.is_live).filter_map(|file| file.slot()),
        files::slots(&files),
    );
    let live: BTreeSet<&str> = live.collect();
    drop_where(&mut export, |slot| all.contains(slot) && !live.contains(slot));
    writer.in_memory_only(|| merge_rest(writer, export, steps))?;
    // Otherwise the next new key would go to the disk in the clear.
    if method.is_none()
        && files::all()?.iter().any(|file| file.is_live && file.slot().is_some())
        && !steps.dry_run
    {
        writer.write_record(&method::path(), &Method::External.fields())?;
    }
    Ok(())
}

/// Adds an export's secrets for good. Where the TPM no longer opens them, it seals them afresh.
pub fn import(writer: &SecretsWriter, export: Export, steps: Steps) -> Result<()> {
    let awaited = awaited(&export)?;
    let Some(Method::Tpm(tpm)) = Method::read()? else {
        put_in_memory(writer, awaited, steps)?;
        return merge_rest(writer, export, steps);
    };
    let opened = keeping::unsealed(&tpm);
    let mut kept = opened.clone().unwrap_or_default();
    // First, so that logins work even if the TPM does not.
    let keys = awaited.iter().filter(|(slot, _)| slot.starts_with("key-"));
    put_in_memory(writer, keys.map(|(slot, line)| (slot.clone(), line.clone())).collect(), steps)?;
    if opened.is_err() || awaited.keys().any(|slot| !kept.contains_key(slot)) {
        kept.extend(awaited);
        // Memory may hold a key that is newer than the export.
        for line in files::slots(&files::all()?).into_iter().flat_map(from_memory) {
            kept.extend(secret::lines(&fields::text(&line)));
        }
        let cure = "if the TPM is gone for good, run `yescryptctl unlock FILE`, and then \
            `unseal` or `seal --with external`";
        let seal = || keeping::encrypt(&tpm, &kept).map_err(|why| why.cure(cure));
        steps.run(format_args!("seal {} secret(s) afresh with the TPM", kept.len()), seal)?;
        if !steps.dry_run {
            say!("Now run `yescryptctl rom load`, then `yescryptctl status`.");
        }
    }
    merge_rest(writer, export, steps)
}

/// Takes the export that systemd was given for this unit, if any.
pub fn from_credential(writer: &SecretsWriter, steps: Steps) -> Result<()> {
    let Some(folder) = std::env::var_os("CREDENTIALS_DIRECTORY") else { return Ok(()) };
    let Some(bytes) = yescrypt_core::files::read(&Path::new(&folder).join(CREDENTIAL))? else {
        return Ok(());
    };
    unlock(
        writer,
        Export::decode(&bytes).context(format_args!("the credential {CREDENTIAL}"))?,
        steps,
    )
}

/// Unseals the keys that logins need. One that is out of reach does not keep back the others.
pub fn unseal_keys(writer: &SecretsWriter, steps: Steps) -> Result<()> {
    let (mut lines, mut outcome) = (Lines::new(), Ok(()));
    for file in files::all()?.iter().filter(|file| file.is_live) {
        match file.slot().filter(|slot| slot.starts_with("key-")).map(keeping::fetch) {
            Some(Ok(line)) => lines.extend(secret::lines(&fields::text(&line))),
            Some(Err(why)) => {
                outcome = Err(why.within(format_args!("cannot use {}", output::path(&file.path))))
            }
            None => (),
        }
    }
    put_in_memory(writer, lines, steps).and(outcome)
}
