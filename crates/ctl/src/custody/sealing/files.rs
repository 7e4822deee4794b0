//! The files that hold a secret or stand for one, whether in use or set aside.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use yescrypt_core::secrets::{FOLDER, sealed};
use yescrypt_core::{Result, fields, files};

use crate::store::removed;
use crate::store::sealed::secret::{self, Text};

pub struct SecretFile {
    pub path: PathBuf,
    pub text: Text,
    pub is_live: bool,
}

impl SecretFile {
    /// `None` while its secret is in the clear.
    pub fn slot(&self) -> Option<&str> {
        sealed::slot(&self.text)
    }

    pub fn is_plain(&self) -> bool {
        !secret::lines(&self.text).is_empty()
    }
}

/// Whatever their names, since a copy that someone made by hand gives a secret away as well.
pub fn all() -> Result<Vec<SecretFile>> {
    let mut all = Vec::new();
    for folder in [Path::new(FOLDER), &removed::folder()] {
        for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if !path.is_file() {
                continue;
            }
            let text = fields::text(&files::read(&path)?.unwrap_or_default());
            let is_used =
                path.extension().is_some_and(|suffix| suffix == "key" || suffix == "seed");
            let file = SecretFile { is_live: is_used && folder == Path::new(FOLDER), path, text };
            if file.is_plain() || file.slot().is_some() {
                all.push(file);
            }
        }
    }
    all.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(all)
}

/// The slots that some file stands for.
pub fn slots(files: &[SecretFile]) -> BTreeSet<&str> {
    files.iter().filter_map(SecretFile::slot).collect()
}
