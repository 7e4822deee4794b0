//! Moving the secrets off the disk, and back. At each moment, every secret is somewhere.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use yescrypt_core::{Result, fault, fields};

use super::files::{self, SecretFile};
use crate::store::exported;
use crate::store::sealed::method::{self, Method};
use crate::store::sealed::secret::{self, Lines};
use crate::store::sealed::{keeping, memory};
use crate::store::writer::SecretsWriter;
use crate::ui::{Steps, note, output, say};

/// The secrets of these files. One that was set aside and is out of reach stays as it is.
fn gather(files: &[SecretFile]) -> Result<Lines> {
    let mut lines = Lines::new();
    for file in files {
        match file.slot().map(keeping::fetch) {
            None => lines.extend(secret::lines(&file.text)),
            Some(Ok(line)) => lines.extend(secret::lines(&fields::text(&line))),
            Some(Err(why)) if file.is_live => return Err(why.within(output::path(&file.path))),
            Some(Err(_)) => (),
        }
    }
    Ok(lines)
}

fn is_done(method: &Method, files: &[SecretFile], lines: &Lines) -> bool {
    let all_kept = match method {
        Method::Tpm(tpm) => keeping::unsealed(tpm)
            .is_ok_and(|kept| lines.keys().all(|slot| kept.contains_key(slot))),
        Method::External => !keeping::encrypted_path().exists(),
    };
    Method::read().is_ok_and(|now| now.as_ref() == Some(method))
        && all_kept
        && !files.iter().any(SecretFile::is_plain)
}

/// Makes `method` the host's, and seals the secrets that are here.
pub fn seal(writer: &SecretsWriter, method: &Method, steps: Steps) -> Result<()> {
    let files = files::all()?;
    let lines = gather(&files)?;
    if is_done(method, &files, &lines) {
        say!("The secrets are sealed already.");
        return Ok(());
    }
    let (how, since) = match method {
        Method::Tpm(_) => ("with the TPM", "nothing else could open them if the TPM failed"),
        Method::External => ("for a secret manager to supply", "the next boot will need one"),
    };
    exported::require(writer, since, steps)?;
    if *method == Method::External {
        exported::require_set_aside(steps)?;
    }
    if let Some(file) = files
        .iter()
        .find(|file| secret::lines(&file.text).len() > 1 || file.text.contains("export_checksum"))
    {
        let fault =
            fault!(Refused, "{} is an export, or holds several secrets", output::path(&file.path));
        return Err(fault.cure("move it off this machine"));
    }
    let plain: Vec<&SecretFile> = files.iter().filter(|file| file.is_plain()).collect();
    let which = if lines.is_empty() { "all new".into() } else { lines.len().to_string() };
    steps.run(format_args!("seal {which} secret(s) {how}"), || {
        if let Method::Tpm(tpm) = method {
            keeping::encrypt(tpm, &lines)?;
        }
        keeping::hold(method, &lines)?;
        writer.write_record(&method::path(), &method.fields())?;
        match method {
            Method::Tpm(_) => memory::retain(|slot| slot.starts_with("key-"))?,
            Method::External => writer.destroy([keeping::encrypted_path()])?,
        }
        replace_plain(&plain).inspect(|()| writer.changed())
    })?;
    if !plain.is_empty() && !steps.dry_run {
        note!(
            "These secrets were on the disk, and may linger in its free blocks, snapshots and \
             backups.\nTo be rid of those, rotate now: `yescryptctl key create NEW`, `export`, \
             `key apply NEW`,\nand likewise `rom create`, as the guide says under Rotation."
        );
    }
    Ok(())
}

fn replace_plain(plain: &[&SecretFile]) -> Result<()> {
    let mut old_files = Vec::new();
    for file in plain {
        old_files.extend(OpenOptions::new().write(true).open(&file.path));
        yescrypt_core::files::replace(
            &file.path,
            secret::sealed_form(&file.text).as_bytes(),
            0o600,
        )?;
    }
    // Overwriting helps on some file systems. A login may be reading the old file just now.
    std::thread::sleep(Duration::from_millis(if old_files.is_empty() { 0 } else { 100 }));
    for mut old in old_files {
        // One that has another name is somebody's backup.
        if let Some(size) = old.metadata().ok().filter(|it| it.nlink() == 0).map(|it| it.len()) {
            let _ = old.write_all(&vec![0; size as usize]).and_then(|()| old.sync_all());
        }
    }
    Ok(())
}

pub fn unseal(writer: &SecretsWriter, steps: Steps) -> Result<()> {
    let files = files::all()?;
    let lines = gather(&files)?;
    let at_hand: Vec<_> =
        files.iter().filter_map(|file| Some((file, lines.get(file.slot()?)?))).collect();
    if at_hand.is_empty() && !method::path().exists() {
        say!("The secrets are not sealed.");
        return Ok(());
    }
    let out_of_reach =
        files::slots(&files).into_iter().filter(|slot| !lines.contains_key(*slot)).count();
    if out_of_reach > 0 {
        note!(
            "Warning: {out_of_reach} set-aside secret(s) are out of reach; only an export \
             can restore them."
        );
    }
    steps.run(format_args!("write {} secret(s) to the disk in the clear", at_hand.len()), || {
        for (file, line) in at_hand {
            yescrypt_core::files::replace(
                &file.path,
                secret::plain_form(&file.text, line).as_bytes(),
                0o600,
            )?;
        }
        writer.destroy([method::path()])?;
        if out_of_reach == 0 {
            writer.destroy([keeping::encrypted_path()])?;
        }
        memory::retain(|_| false)
    })
}

/// Destroys the sealed secrets that no file stands for any more.
pub fn prune() -> Result<()> {
    let files = files::all()?;
    let slots = files::slots(&files);
    memory::retain(|slot| slots.contains(slot))?;
    let Some(Method::Tpm(tpm)) = Method::read()? else { return Ok(()) };
    let mut kept = keeping::unsealed(&tpm).map_err(|why| why.within("its sealed copy remains"))?;
    let before = kept.len();
    kept.retain(|slot, _| slots.contains(slot.as_str()));
    if kept.len() < before { keeping::encrypt(&tpm, &kept) } else { Ok(()) }
}
