//! What a thief could guess, for each kind of theft.

use std::path::Path;

use yescrypt_core::Result;

use crate::accounts::exposure::Exposure;
use crate::accounts::survey::Account;
use crate::store::secret::SecretFile;
use crate::ui::output;

/// One plain sentence or two for each kind of theft.
pub struct Verdicts {
    pub account_files: String,
    pub disk: String,
}

pub fn verdicts(exposure: &Exposure, accounts: &[Account]) -> Result<Verdicts> {
    let disk = disk(exposure, accounts, &SecretFile::all()?, Path::new("/dev/tpmrm0").exists());
    Ok(Verdicts {
        account_files: format!("With a copy of the account files, {}.", account_files(exposure)),
        disk: format!("With a copy of the whole disk, {disk}."),
    })
}

fn account_files(exposure: &Exposure) -> String {
    let open = exposure.unprotected.iter().count() + exposure.empty.iter().count();
    let guessable = match (open, output::any_names(exposure.portable.iter())) {
        (0, None) => "a thief can guess no account's password".into(),
        (0, Some(names)) => format!("a thief can guess only at the portable passwords ({names})"),
        _ => {
            let count = open + exposure.portable.iter().count();
            format!("a thief can guess at the passwords of {count} account(s)")
        }
    };
    match exposure.leftovers.is_empty() {
        true => guessable,
        false => format!("{guessable}, but old copies of those files give away more"),
    }
}

fn disk(exposure: &Exposure, accounts: &[Account], files: &[SecretFile], has_tpm: bool) -> String {
    let protected = accounts.iter().filter(|account| account.hash.is_protected());
    let (count, with_rom) =
        (protected.clone().count(), protected.filter(|it| it.hash.rom.is_some()));
    if count == 0 {
        return "a thief can guess at every account's password, since none is protected".into();
    }
    if files.is_empty() {
        return "a thief may still find the lost secrets in its free blocks".into();
    }
    let are_in_clear = files.iter().any(|file| file.slot().is_none());
    if !are_in_clear && !exposure.leftovers.is_empty() {
        return "a thief lacks the sealed secrets, but can guess at the old copies of hashes"
            .into();
    }
    if !are_in_clear {
        return "a thief gains nothing more, since the secrets are sealed, unless the disk holds an \
                export or traces from before the sealing"
            .into();
    }
    let slowed = match with_rom.count() {
        0 => String::new(),
        some => format!(", though for {some} of them only with the ROM in memory"),
    };
    let cure = match has_tpm {
        true => "This host has a TPM, so `yescryptctl seal --with tpm2` prevents that",
        false => "Disk encryption prevents that, and so does `yescryptctl seal --with external`",
    };
    format!("a thief has the secrets too, and can guess at every password{slowed}. {cure}")
}
