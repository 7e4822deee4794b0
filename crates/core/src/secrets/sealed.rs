//! Sealed secrets. Such a file has all its fields but the secret one, and says where that is kept.

use std::path::Path;

use zeroize::Zeroizing;

use crate::fields::{self, Record};
use crate::{Bytes, Result, fault, files};

/// Root's alone, and never swapped. Each file there has the one line that a sealed file lacks.
pub const MEMORY: &str = "/run/yescrypt-secrets";

/// Gives the line that is kept under a name.
pub type Source = fn(&str) -> Result<Bytes>;

/// The name under which a file's secret is kept, if the file is sealed.
pub fn slot(text: &str) -> Option<&str> {
    let slot = Record::parse(text).ok()?.text("sealed").ok()?;
    slot.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-').then_some(slot)
}

pub fn from_memory(slot: &str) -> Result<Bytes> {
    files::read_trusted(&Path::new(MEMORY).join(slot), 256 << 10)?.ok_or_else(|| {
        fault!(Sealed, "it is sealed, and has not been unsealed since the boot")
            .cure("run `yescryptctl rom load`, which says what is needed")
    })
}

/// A file's text, with its secret.
pub fn completed(text: Zeroizing<String>, source: Source) -> Result<Zeroizing<String>> {
    let Some(slot) = slot(&text) else { return Ok(text) };
    Ok([&text, "\n", &fields::text(&source(slot)?)].concat().into())
}
