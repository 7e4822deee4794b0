//! Landlock rules under which the service and its sandboxes read no seed and write no file.

use std::fs;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus,
    path_beneath_rules,
};
use yescrypt_core::accounts::shadow::{PASSWD, SHADOW};
use yescrypt_core::{Result, fault};

use super::opener::{SECRET, may_open, resolved};
use crate::children::PROGRAM;

/// These may hold exports, credentials, whole disks, or mounts that hang. No check needs them.
const NEEDLESS: [&str; 12] = [
    "/boot",
    "/dev",
    "/home",
    "/media",
    "/mnt",
    "/root",
    "/run/credentials",
    "/run/user",
    "/sys/firmware",
    "/tmp",
    "/var/backups",
    "/var/tmp",
];

/// Raises the fence for good. Call it before starting a thread, which would otherwise stay outside.
pub fn raise() -> Result<()> {
    let secret = SECRET.map(resolved);
    let shut = [&secret[..], &NEEDLESS.map(resolved)].concat();
    // The C library reads the account files itself, and each change puts a new file in their place.
    // So their folders must be open whole, wherever links lead.
    let mut needed = vec![PathBuf::from("/etc")];
    needed.extend([PASSWD, SHADOW].iter().filter_map(|it| Some(resolved(it).parent()?.into())));

    let mut readable = vec![PathBuf::from(PROGRAM), PathBuf::from("/dev/urandom")];
    readable.extend_from_slice(&needed);
    add_all_but(&shut, Path::new("/"), &mut readable);
    readable.extend(SECRET.into_iter().flat_map(entries).filter(|path| may_open(path)));
    if restrict_to(&readable).map_err(|why| fault!(System, "{why}"))? == RulesetStatus::NotEnforced
    {
        let fault = fault!(Absent, "the kernel gives no Landlock");
        return Err(fault.cure("add landlock to its `lsm=` parameter"));
    }
    match secret.iter().find(|folder| needed.iter().any(|open| folder.starts_with(open))) {
        Some(open) => Err(fault!(Refused, "{} lies among the account files", open.display())
            .cure("move it elsewhere")),
        None => Ok(()),
    }
}

fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Landlock can only allow, so this lists the folders beside the way to the `shut` ones. It leaves
/// out loose files, such as an export in /run.
fn add_all_but(shut: &[PathBuf], folder: &Path, readable: &mut Vec<PathBuf>) {
    // A rule on a link would count for its target, which may lie above a shut folder.
    for path in entries(folder).filter(|path| !shut.contains(path) && !path.is_symlink()) {
        if shut.iter().any(|below| below.starts_with(&path)) {
            add_all_but(shut, &path, readable);
        } else if path.is_dir() {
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
