//! `seal` and `unseal`. Neither loses a secret, wherever it is interrupted.

use std::collections::BTreeSet;
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use yescrypt_core::secrets::FOLDER;
use yescrypt_core::{Result, fault, files};

use super::args::{Seal, TpmArgs, With};
use crate::plan::Plan;
use crate::store::removed::{self, Item};
use crate::store::secret::{self, Content, SecretFile, SecretRecord};
use crate::store::tpm::{self, Tpm};
use crate::store::vault::{self, Bundle, Sealing};
use crate::store::{Store, exported};
use crate::system::boot;
use crate::ui::output;
use crate::units::{self, Need};

/// The sealing that the arguments ask for.
pub fn wanted(with: With, args: &TpmArgs) -> Result<Sealing> {
    let (device, pcrs) = (args.tpm2_device.clone(), args.tpm2_pcrs.clone());
    match with {
        With::External if device.is_some() || pcrs.is_some() => {
            Err(fault!(Invalid, "the --tpm2 options go only with tpm2"))
        }
        With::External => Ok(Sealing::External),
        With::Tpm2 => {
            // Sealing again must not quietly drop a binding.
            let now = match Sealing::read() {
                Ok(Sealing::Tpm(now)) => now,
                _ => Tpm { device: "auto".into(), pcrs: String::new() },
            };
            let (device, pcrs) = (device.unwrap_or(now.device), pcrs.unwrap_or(now.pcrs));
            Ok(Sealing::Tpm(Tpm { device, pcrs }))
        }
    }
}

pub fn seal<'a>(store: &'a Store, args: &'a Seal) -> Result<Plan<'a>> {
    let mut plan = Plan::new();
    units::enable(boot::LOADER, "unseal at boot", Need::Vital, &mut plan);
    plan.join(plan_sealing(store, wanted(args.with, &args.tpm)?)?);
    Ok(plan)
}

/// The secrets of these files. One that was set aside and is out of reach is left out.
fn gather(files: &[SecretFile]) -> Result<Bundle> {
    let mut secrets = Vec::new();
    for file in files {
        match &file.content {
            Content::Plain(secret) => secrets.push(secret.clone()),
            Content::Sealed(slot) => match vault::get(slot) {
                Ok(secret) => secrets.push(secret),
                Err(why) if file.is_live => return Err(why.within(output::path(&file.path))),
                Err(_) => (),
            },
            Content::Several => (),
        }
    }
    Ok(vault::bundle(secrets))
}

/// Whether the host has this sealing, and keeps all of `secrets` by it.
fn is_in_force(sealing: &Sealing, secrets: &Bundle) -> bool {
    if !Sealing::read().is_ok_and(|now| now == *sealing) {
        return false;
    }
    let Sealing::Tpm(tpm) = sealing else { return !vault::encrypted_path().exists() };
    // Sealing again mends a binding to default PCRs that the next boot cannot meet.
    let is_bound_well = !tpm.pcrs.is_empty() || vault::binding_fault().is_none();
    is_bound_well
        && vault::unsealed(tpm).is_ok_and(|kept| secrets.keys().all(|it| kept.contains_key(it)))
}

/// Plans to make `sealing` the host's, and to seal the secrets that are here.
pub fn plan_sealing(store: &Store, sealing: Sealing) -> Result<Plan<'_>> {
    let (files, mut plain) = (SecretFile::all()?, Vec::new());
    for file in &files {
        match &file.content {
            Content::Plain(secret) => plain.push((file.path.clone(), file.with(secret.clone()))),
            Content::Sealed(_) => (),
            Content::Several => {
                let path = output::path(&file.path);
                let fault = fault!(Refused, "{path} is an export, or holds several secrets");
                return Err(fault.cure("move it off this machine"));
            }
        }
    }
    let secrets = gather(&files)?;
    if plain.is_empty() && is_in_force(&sealing, &secrets) {
        return Ok(Plan::nothing("The secrets are sealed already."));
    }

    let mut plan = Plan::new();
    let how = if let Sealing::Tpm(tpm) = &sealing {
        store.require_export("nothing else could open them if the TPM failed", &mut plan);
        if !tpm.pcrs.is_empty() {
            tpm::binding_fault(&tpm.seal(b"a trial")?).inspect(|why| plan.refuse(why));
        }
        "with the TPM"
    } else {
        store.require_export("the next boot will need one", &mut plan);
        refuse_unexported_removals(&mut plan);
        refuse_only_copies(&files, &mut plan);
        "for a secret manager to supply"
    };
    let which = match secrets.len() {
        0 => "each future secret".into(),
        count => format!("{count} secret(s)"),
    };
    let were_on_disk = !plain.is_empty();
    plan.step(format!("seal {which} {how}"), move |_| {
        let list: Vec<_> = secrets.values().cloned().collect();
        if let Sealing::Tpm(tpm) = &sealing {
            vault::encrypt(tpm, secrets)?;
        }
        vault::hold(&sealing, &list)?;
        store.set_sealing(&sealing)?;
        vault::tidy_memory(&sealing)?;
        if sealing == Sealing::External {
            store.destroy([vault::encrypted_path()])?;
        }
        take_off_the_disk(&plain)
    });
    if were_on_disk {
        plan.advise(
            "These secrets were on the disk, and may linger in its free blocks, snapshots and \
             backups.\nTo be rid of those, rotate now: `yescryptctl key create NEW`, `export`, \
             `key apply NEW`,\nand likewise `rom create`, as the manual's page on rotation says.",
        );
    }
    Ok(plan)
}

fn refuse_unexported_removals(plan: &mut Plan<'_>) {
    for item in [Item::Rom, Item::Key] {
        for files in removed::all(item).into_iter().filter(exported::lacks) {
            let (name, command) = (files.name, item.command());
            plan.refuse(format_args!(
                "{item} {name} was set aside and never exported, so a reboot would lose it; \
                 restore and export it, or run `{command} remove {name} --purge`"
            ));
        }
    }
}

/// No export holds a file that was put beside the live ones by hand, unless it is a copy of one.
fn refuse_only_copies(files: &[SecretFile], plan: &mut Plan<'_>) {
    let live: BTreeSet<_> = files.iter().filter(|it| it.is_live).map(SecretFile::secret).collect();
    for file in files.iter().filter(|file| file.path.parent() == Some(FOLDER.as_ref())) {
        if !live.contains(&file.secret()) {
            plan.refuse(format_args!(
                "{} holds a secret that is not in use, so a reboot would lose it; move that file \
                 off this machine",
                output::path(&file.path)
            ));
        }
    }
}

/// As `files::replace`, which would list the folder again for each of many files.
fn rewrite(path: &Path, text: &str) -> Result<()> {
    let real = path.canonicalize().map_err(|error| files::io_fault("find", path, &error))?;
    files::install(&real, Some(&real), text.as_bytes(), 0o600)
}

fn take_off_the_disk(plain: &[(PathBuf, SecretRecord)]) -> Result<()> {
    // A few at a time, to stay below the limit on open files.
    for some in plain.chunks(100) {
        let mut old_files = Vec::new();
        for (path, record) in some {
            old_files.extend(OpenOptions::new().write(true).open(path));
            rewrite(path, &record.sealed())?;
        }
        // Overwriting helps on some file systems, but a login may be reading an old file just now.
        std::thread::sleep(Duration::from_millis(100));
        for mut old in old_files {
            // A file that has another name is somebody's backup.
            if let Some(size) = old.metadata().ok().filter(|it| it.nlink() == 0).map(|it| it.len())
            {
                let _ = old.write_all(&vec![0; size as usize]).and_then(|()| old.sync_all());
            }
        }
    }
    Ok(())
}

pub fn unseal<'a>(store: &'a Store, (): &()) -> Result<Plan<'a>> {
    let files = SecretFile::all()?;
    let secrets = gather(&files)?;
    let opened = |file: &SecretFile| {
        Some((file.path.clone(), file.with(secrets.get(file.slot()?)?.clone())))
    };
    let at_hand: Vec<_> = files.iter().filter_map(opened).collect();
    if at_hand.is_empty() && !store.is_sealed() {
        return Ok(Plan::nothing("The secrets are not sealed."));
    }
    let mut plan = Plan::new();
    let lost = secret::slots(&files).into_iter().filter(|it| !secrets.contains_key(*it)).count();
    if lost > 0 {
        plan.warn(format_args!(
            "{lost} set-aside secret(s) are out of reach, and only an export can restore them"
        ));
    }
    plan.step(format!("write {} secret(s) to the disk in the clear", at_hand.len()), move |_| {
        for (path, record) in at_hand {
            rewrite(&path, &record.plain())?;
        }
        store.set_sealing(&Sealing::Plain)?;
        if lost == 0 {
            store.destroy([vault::encrypted_path()])?;
        }
        vault::tidy_memory(&Sealing::Plain)
    });
    Ok(plan)
}
