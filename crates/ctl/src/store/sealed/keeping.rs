//! Getting and storing sealed secrets, wherever this host keeps them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use yescrypt_core::secrets::FOLDER;
use yescrypt_core::secrets::sealed::from_memory;
use yescrypt_core::{Bytes, Fault, FaultKind, Result, fault, fields, files};

use super::memory;
use super::method::{Method, Tpm};
use super::secret::{self, Lines};

/// What the encrypted file held, so that a command unseals once.
static OPENED: Mutex<Option<Result<Lines>>> = Mutex::new(None);

pub fn encrypted_path() -> PathBuf {
    Path::new(FOLDER).join("sealed.cred")
}

pub fn forget() {
    OPENED.lock().unwrap_or_else(PoisonError::into_inner).take();
}

/// All that the TPM can unseal.
pub fn unsealed(tpm: &Tpm) -> Result<Lines> {
    let open = || {
        let Some(sealed) = files::read(&encrypted_path())? else { return Ok(Lines::new()) };
        let plain = tpm.decrypt(&sealed).map_err(|why| {
            let why = why.within(
                "the TPM does not unseal the secrets, so it was replaced or removed, or a PCR \
                 changed",
            );
            Fault { kind: FaultKind::Sealed, ..why }.cure(
                "run `yescryptctl import FILE` with an export, or with no TPM, \
                    `yescryptctl unlock FILE`",
            )
        })?;
        Ok(secret::lines(&fields::text(&plain)))
    };
    OPENED.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(open).clone()
}

/// Makes `lines` all that the encrypted file holds.
pub fn encrypt(tpm: &Tpm, lines: &Lines) -> Result<()> {
    let sealed = tpm.encrypt(
        Bytes::from([b"format = 1\n", secret::joined(lines).as_bytes()].concat()).as_ref(),
    )?;
    // One that does not open here may open with its own TPM, and hold what no export does.
    let is_superseded =
        matches!(Method::read(), Ok(Some(Method::Tpm(old))) if unsealed(&old).is_ok());
    if !is_superseded && encrypted_path().exists() {
        let free = (1..).map(|count| encrypted_path().with_extension(format!("cred.{count}")));
        fs::hard_link(
            encrypted_path(),
            free.into_iter().find(|path| !path.exists()).unwrap_or_default(),
        )?;
    }
    files::replace(&encrypted_path(), &sealed, 0o600)?;
    *OPENED.lock().unwrap_or_else(PoisonError::into_inner) = Some(Ok(lines.clone()));
    Ok(())
}

/// A secret line, from memory or else from the TPM.
pub fn fetch(slot: &str) -> Result<Bytes> {
    if let Ok(line) = from_memory(slot) {
        return Ok(line);
    }
    let Some(Method::Tpm(tpm)) = Method::read()? else {
        let fault =
            fault!(Sealed, "it is kept off this disk, and has not been supplied since the boot");
        return Err(fault.cure("pipe an export into `yescryptctl unlock`"));
    };
    let line = unsealed(&tpm)?.remove(slot).ok_or_else(|| {
        fault!(Sealed, "it is not among what the TPM unseals")
            .cure("run `yescryptctl import FILE` with an export")
    })?;
    Ok(line.as_bytes().to_vec().into())
}

/// Puts in memory what logins need. A seed goes there only if no TPM can give it again.
pub fn hold(method: &Method, lines: &Lines) -> Result<()> {
    let mut held =
        lines.iter().filter(|(slot, _)| slot.starts_with("key-") || *method == Method::External);
    held.try_for_each(|(slot, line)| memory::put(slot, line))
}

/// Adds secrets to those that are kept.
pub fn add(method: &Method, lines: &Lines) -> Result<()> {
    if let Method::Tpm(tpm) = method {
        let mut all = unsealed(tpm)?;
        if lines.keys().any(|slot| !all.contains_key(slot)) {
            all.extend(lines.clone());
            encrypt(tpm, &all)?;
        }
    }
    hold(method, lines)
}
