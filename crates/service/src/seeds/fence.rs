//! Landlock rules under which the service and its sandboxes read no seed and write no file.

use std::fs;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus,
    path_beneath_rules,
};
use yescrypt_core::secrets::{FOLDER, sealed};
use yescrypt_core::{Result, fault};

use super::opener::may_open;
use crate::children::PROGRAM;

/// The folders that hold seeds.
const SECRET: [&str; 2] = [FOLDER, sealed::MEMORY];
/// These may hold exports, whole disks, or mounts that hang, and no check needs them.
const NEEDLESS: [&str; 6] = ["/dev", "/home", "/media", "/mnt", "/root", "/tmp"];

/// Raises the fence for good. Call it before starting a thread, which would otherwise stay outside.
pub fn raise() -> Result<()> {
    let named = SECRET.into_iter().chain(NEEDLESS).map(PathBuf::from);
    let shut: Vec<PathBuf> = named.map(|path| path.canonicalize().unwrap_or(path)).collect();
    let mut readable = vec![PathBuf::from(PROGRAM), PathBuf::from("/dev/urandom")];
    add_all_but(&shut, Path::new("/"), &mut readable);
    readable.extend(SECRET.into_iter().flat_map(entries).filter(|path| may_open(path)));
    match restrict_to(&readable) {
        Ok(RulesetStatus::NotEnforced) => {
            let fault = fault!(Absent, "the kernel gives no Landlock");
            Err(fault.cure("add landlock to its `lsm=` parameter"))
        }
        Ok(_) => Ok(()),
        Err(error) => Err(fault!(System, "{error}")),
    }
}

fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Landlock can only allow, so this lists all that lies beside the way to the `shut` folders.
fn add_all_but(shut: &[PathBuf], folder: &Path, readable: &mut Vec<PathBuf>) {
    // A rule on a link would count for its target, which may lie above a shut folder.
    for path in entries(folder).filter(|path| !shut.contains(path) && !path.is_symlink()) {
        if shut.iter().any(|below| below.starts_with(&path)) {
            add_all_but(shut, &path, readable);
        } else {
            readable.push(path);
        }
    }
}

fn restrict_to(readable: &[PathBuf]) -> Result<RulesetStatus, RulesetError> {
    let handled = AccessFs::from_write(ABI::V3) | AccessFs::ReadFile;
    let ruleset = Ruleset::default().handle_access(handled)?.create()?;
    Ok(ruleset
        .add_rules(path_beneath_rules(readable, AccessFs::ReadFile))?
        .restrict_self()?
        .ruleset)
}
