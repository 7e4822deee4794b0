//! Protecting the passwords in a directory's dump.

use std::io::BufRead;

use indicatif::ProgressBar;
use yescrypt_core::{Bytes, Result, fault};

use super::ldif::{Password, Passwords};
use super::protector::{Plan, Protector};
use super::stream::Tally;
use crate::ui::{note, output};

/// How many hashes are wrapped at once. Each batch may end in a check of the whole ROM.
const BATCH: usize = 8192;

/// Prints a change for each password that can be protected.
pub fn filter(protector: &Protector<'_>, input: impl BufRead) -> Result<Tally> {
    let (mut tally, mut waiting) = (Tally::default(), Vec::new());
    for password in Passwords::new(input) {
        let password = password?;
        match plan(protector, &password) {
            Ok(Plan::Keep) => tally.protected_already += 1,
            Ok(Plan::Rekey(new)) => {
                output::deliver_all(&*password.change_to(&new))?;
                tally.converted += 1;
            }
            Ok(Plan::Wrap(old)) => waiting.push((password, old)),
            Err(why) => {
                note!("{}: left as it was: {why}", password.entry());
                tally.left += 1;
            }
        }
        if waiting.len() == BATCH {
            tally.converted += wrap(protector, std::mem::take(&mut waiting))?;
        }
    }
    tally.converted += wrap(protector, waiting)?;
    if tally.converted + tally.protected_already + tally.left == 0 {
        let fault = fault!(Absent, "the LDIF has no userPassword");
        return Err(fault.cure("search as someone who may read that attribute"));
    }
    Ok(tally)
}

fn plan(protector: &Protector<'_>, password: &Password) -> Result<Plan> {
    if let Some(hash) = password.crypt_hash() {
        return protector.plan(hash);
    }
    // It names an account elsewhere, and holds nothing to guess.
    if password.value.to_ascii_uppercase().starts_with(b"{SASL}") {
        return Ok(Plan::Keep);
    }
    protector.plan_digest(&password.value).unwrap_or_else(|| {
        let fault = fault!(Refused, "it is in the clear, or of a scheme that cannot be wrapped");
        Err(fault.cure("set a new password"))
    })
}

fn wrap(protector: &Protector<'_>, batch: Vec<(Password, Bytes)>) -> Result<usize> {
    let (passwords, olds): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
    let wrapped = protector.wrap(&olds, None, &ProgressBar::hidden())?;
    for (password, new) in passwords.iter().zip(&wrapped) {
        output::deliver_all(&*password.change_to(new))?;
    }
    Ok(wrapped.len())
}
