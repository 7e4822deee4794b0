//! Where sealed secrets are kept: in memory, and with a TPM, also in one encrypted file.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use yescrypt_core::fields::{self, Record};
use yescrypt_core::secrets::FOLDER;
use yescrypt_core::secrets::sealed::from_memory;
use yescrypt_core::{Bytes, Context, Fault, Result, fault, files};

use super::memory;
use super::secret::{Secret, Slot};
use super::tpm::{self, Tpm};
use crate::plan::Plan;

/// Where a host keeps its secrets.
#[derive(Clone, PartialEq)]
pub enum Sealing {
    /// In their files.
    Plain,
    Tpm(Tpm),
    /// In memory alone. Something else supplies an export after each boot.
    External,
}

impl Sealing {
    /// The file that says so. A host with plain secrets has none.
    pub fn path() -> PathBuf {
        Path::new(FOLDER).join("sealing")
    }

    pub fn read() -> Result<Self> {
        let Some(bytes) = files::read_trusted(&Self::path(), 4096)? else { return Ok(Self::Plain) };
        let parse = |record: Record<'_>| match record.text("with")? {
            "tpm2" => {
                Ok(Self::Tpm(Tpm { device: record.get("device")?, pcrs: record.get("pcrs")? }))
            }
            "external" => Ok(Self::External),
            _ => Err(fault!(Damaged, "its field `with` is damaged")),
        };
        let text = fields::text(&bytes);
        let sealing = Record::parse(&text).and_then(parse).context(Self::path().display());
        sealing.map_err(|why| why.cure("delete it, and run `yescryptctl seal` again"))
    }

    /// The fields of that file.
    pub fn fields(&self) -> Option<String> {
        match self {
            Self::Plain => None,
            Self::Tpm(Tpm { device, pcrs }) => {
                Some(format!("with = tpm2\ndevice = {device}\npcrs = {pcrs}\n"))
            }
            Self::External => Some("with = external\n".into()),
        }
    }

    /// Warns if a secret that was just added will not outlive a reboot.
    pub fn warn_if_unsaved(&self, what: impl Display, plan: &mut Plan<'_>) {
        if *self == Self::External {
            plan.warn(format_args!(
                "{what} is in memory only, and the next boot will lack it. Give your secret \
                 manager a new export now"
            ));
        }
    }
}

pub type Bundle = BTreeMap<Slot, Secret>;

pub fn bundle(secrets: impl IntoIterator<Item = Secret>) -> Bundle {
    secrets.into_iter().map(|secret| (secret.slot.clone(), secret)).collect()
}

thread_local! {
    /// What the encrypted file held. A TPM is slow, so a command asks it only once.
    static OPENED: RefCell<Option<Result<Rc<Bundle>>>> = const { RefCell::new(None) };
}

/// Wipes what the TPM has unsealed for this process.
pub fn forget() {
    OPENED.take();
}

pub fn encrypted_path() -> PathBuf {
    Path::new(FOLDER).join("sealed.cred")
}

/// All that the TPM can unseal.
pub fn unsealed(tpm: &Tpm) -> Result<Rc<Bundle>> {
    let open = || {
        let Some(sealed) = files::read(&encrypted_path())? else { return Ok(Rc::default()) };
        Ok(bundle(Secret::all_in(&tpm.unseal(&sealed)?)).into())
    };
    OPENED.with_borrow_mut(|opened| opened.get_or_insert_with(open).clone())
}

/// Why the next boot will not open the encrypted file, even if it opens now.
pub fn binding_fault() -> Option<Fault> {
    tpm::binding_fault(&files::read(&encrypted_path()).ok()??)
}

/// Makes `secrets` all that the encrypted file holds.
pub fn encrypt(tpm: &Tpm, secrets: Bundle) -> Result<()> {
    let lines = secrets.values().map(|secret| secret.line.as_bytes());
    let lines: Vec<&[u8]> = [&b"format = 1\n"[..]].into_iter().chain(lines).collect();
    let (sealed, path) = (tpm.seal(&Bytes::from(lines.concat()))?, encrypted_path());
    // Keep a file that we cannot decrypt. It may hold secrets that were never exported.
    let is_readable = matches!(Sealing::read(), Ok(Sealing::Tpm(old)) if unsealed(&old).is_ok());
    if !is_readable && path.exists() {
        let mut copies = (1..).map(|count| path.with_extension(format!("cred.{count}")));
        fs::hard_link(&path, copies.find(|copy| !copy.exists()).unwrap_or_default())?;
    }
    files::replace(&path, &sealed, 0o600)?;
    OPENED.set(Some(Ok(secrets.into())));
    Ok(())
}

/// A sealed secret's line, from memory or else from the TPM.
pub fn line(slot: &str) -> Result<Bytes> {
    if let Ok(line) = from_memory(slot) {
        return Ok(line);
    }
    let Sealing::Tpm(tpm) = Sealing::read()? else {
        let fault =
            fault!(Sealed, "it is kept off this disk, and has not been supplied since the boot");
        return Err(fault.cure("pipe an export into `yescryptctl unlock`"));
    };
    match unsealed(&tpm)?.get(slot) {
        Some(secret) => Ok(secret.line.as_bytes().to_vec().into()),
        None => Err(fault!(Sealed, "it is not among the secrets that the TPM unseals")
            .cure("run `yescryptctl import FILE` with an export")),
    }
}

pub fn get(slot: &Slot) -> Result<Secret> {
    let secret = Secret::all_in(&line(slot.as_str())?).pop();
    secret.ok_or(fault!(Damaged, "its copy in memory is damaged").cure("reboot"))
}

/// Puts in memory what logins need. A seed goes there only if no TPM can give it again.
pub fn hold(sealing: &Sealing, secrets: &[Secret]) -> Result<()> {
    let is_needed = |secret: &&Secret| secret.slot.is_key() || *sealing == Sealing::External;
    secrets.iter().filter(is_needed).try_for_each(memory::put)
}

/// Plans to put in memory those of `secrets` that are not there yet.
pub fn supply(mut secrets: Vec<Secret>, plan: &mut Plan<'_>) {
    secrets.retain(|secret| !memory::has(secret));
    if !secrets.is_empty() {
        plan.step(format!("put {} sealed secret(s) in memory", secrets.len()), move |_| {
            secrets.iter().try_for_each(memory::put)
        });
    }
}

/// Keeps more secrets, so that their files need only name them.
pub fn add(sealing: &Sealing, secrets: &[Secret]) -> Result<()> {
    if let Sealing::Tpm(tpm) = sealing {
        let kept = unsealed(tpm)?;
        if secrets.iter().any(|secret| !kept.contains_key(&secret.slot)) {
            encrypt(tpm, bundle(kept.values().chain(secrets).cloned()))?;
        }
    }
    if *sealing == Sealing::Plain { Ok(()) } else { hold(sealing, secrets) }
}

/// Wipes from memory what a host with this sealing does not keep there.
pub fn tidy_memory(sealing: &Sealing) -> Result<()> {
    memory::retain(|slot| match sealing {
        Sealing::Plain => false,
        Sealing::Tpm(_) => slot.starts_with("key-"),
        Sealing::External => true,
    })
}

/// Destroys every sealed secret but these.
pub fn retain(slots: &BTreeSet<&Slot>) -> Result<()> {
    memory::retain(|name| slots.iter().any(|slot| slot.as_str() == name))?;
    let Sealing::Tpm(tpm) = Sealing::read()? else { return Ok(()) };
    let before = unsealed(&tpm).context("its sealed copy remains")?;
    let kept = bundle(before.values().filter(|secret| slots.contains(&secret.slot)).cloned());
    if kept.len() < before.len() { encrypt(&tpm, kept) } else { Ok(()) }
}
