//! `export`.

use std::io::IsTerminal;
use std::path::Path;

use nix::sys::stat::{Mode, fchmod, fstat};
use nix::sys::statfs::{Statfs, TMPFS_MAGIC, fstatfs, statfs};
use yescrypt_core::secrets::Secrets;
use yescrypt_core::{Context, FaultKind, Result, fault};

use super::args::ExportArgs;
use crate::plan::{Plan, Stdout};
use crate::store::export::{Export, KeyEntry, RomEntry};
use crate::store::inventory::Inventory;
use crate::store::records::read_seed;
use crate::store::{Store, exported};
use crate::system::folders;
use crate::ui::output;

pub fn plan<'a>(store: &'a Store, args: &'a ExportArgs) -> Result<Plan<'a>> {
    let mut plan = Plan::new();
    let export = gather(&store.secrets(), &args.group, &mut plan)?;
    let what = format!("export {} ROM(s) and {} key(s)", export.roms.len(), export.keys.len());
    let text = export.encode();
    match args.file.as_deref().filter(|file| *file != Path::new("-")) {
        Some(file) => {
            check_file(store, file, &mut plan)?;
            plan.step(format!("{what} to {}", file.display()), move |_| {
                folders::put(file, text.as_bytes(), 0o600)
            });
            plan.advise("Keep that file secret, and move it off this machine.");
        }
        None => {
            if std::io::stdout().is_terminal() {
                plan.refuse("that would show the secrets on this terminal; name a file");
            }
            plan.writes(Stdout::Secrets);
            plan.step(format!("{what} to standard output"), move |outcome| {
                make_output_private(store, outcome)?;
                output::deliver_all(text.as_bytes())
            });
        }
    }
    if !exported::must_come_back() {
        plan.join(store.note_export(&export));
    }
    Ok(plan)
}

/// All the ROMs, and the keys of `groups`, or all the keys if no group is named.
fn gather(secrets: &Secrets, groups: &[String], plan: &mut Plan<'_>) -> Result<Export> {
    secrets.unlisted.clone().map_or(Ok(()), Err)?;
    let (mut export, mut faults) = (Export::default(), secrets.recipe_faults());
    let mut keyless: Vec<&String> = groups.iter().collect();
    for name in secrets.key_files.keys() {
        let (key, group) = (secrets.key(name), secrets.group_of(name));
        // A damaged file may have lost its group, so it may be any group's.
        let is_unknown =
            group.is_none() && key.as_ref().is_err_and(|why| why.kind != FaultKind::Sealed);
        let may_be_of = |wanted: &String| is_unknown || group.as_ref() == Some(wanted);
        if !groups.is_empty() && !groups.iter().any(may_be_of) {
            continue;
        }
        keyless.retain(|wanted| !may_be_of(wanted));
        let (name, owner) = (name.clone(), secrets.owner(name).cloned());
        match key {
            Ok(key) => export.keys.push(KeyEntry { key: key.clone(), name, owner }),
            Err(why) => faults.push(why),
        }
    }
    if let Some(group) = keyless.first() {
        return Err(fault!(Absent, "group {group} has no key").cure("see `yescryptctl key list`"));
    }
    for recipe in secrets.recipes() {
        match read_seed(recipe) {
            Ok(seed) => export.roms.push(RomEntry { recipe: recipe.clone(), seed }),
            Err(why) => faults.push(why),
        }
    }
    if export.roms.is_empty() && export.keys.is_empty() {
        return Err(faults
            .pop()
            .unwrap_or(fault!(Absent, "this host has no ROM or key to export")));
    }
    for why in faults {
        plan.refuse(format_args!("the export would be incomplete: {why}"));
    }
    Ok(export)
}

fn check_file(store: &Store, file: &Path, plan: &mut Plan<'_>) -> Result<()> {
    let shown = file.display();
    if let Ok(old) = file.symlink_metadata() {
        if !old.is_file() {
            let fault = fault!(Invalid, "{shown} is not a regular file");
            return Err(fault.cure("leave it out to use standard output"));
        }
        plan.refuse(format_args!("{shown} exists, and may be the only copy of other secrets"));
    }
    let folder = std::path::absolute(file)?.parent().and_then(|folder| folder.canonicalize().ok());
    let Some(folder) = folder else { return Ok(()) };
    warn_if_on_disk(store, statfs(&folder), plan);
    if folder.starts_with("/etc") || folder.starts_with("/var/backups") {
        plan.warn(format_args!(
            "{shown} will travel with the hashes, in each backup of its folder"
        ));
    }
    Ok(())
}

/// After `export > file`, the shell has made the file readable by everyone.
fn make_output_private(store: &Store, plan: &mut Plan<'_>) -> Result<()> {
    let out = std::io::stdout();
    if fstat(&out).is_ok_and(|file| file.st_mode & libc::S_IFMT == libc::S_IFREG) {
        warn_if_on_disk(store, fstatfs(&out), plan);
        fchmod(&out, Mode::from_bits_truncate(0o600)).context("cannot make the output private")?;
    }
    Ok(())
}

/// Sealing is in vain if an export stays on the disk.
fn warn_if_on_disk(store: &Store, place: nix::Result<Statfs>, plan: &mut Plan<'_>) {
    if store.is_sealed() && place.is_ok_and(|place| place.filesystem_type() != TMPFS_MAGIC) {
        plan.warn(
            "this puts the sealed secrets on a disk in the clear. Unless that disk leaves the \
             machine, pipe the export away or write it under /run",
        );
    }
}
