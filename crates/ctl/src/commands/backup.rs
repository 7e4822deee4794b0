//! `export` and `import`.

use std::io::IsTerminal;
use std::path::Path;

use nix::sys::stat::{fchmod, fstat};
use nix::sys::statfs::{Statfs, TMPFS_MAGIC, fstatfs, statfs};
use yescrypt_core::{Context, Result, fault, files};

use crate::custody::sealing::supply;
use crate::store::export::Export;
use crate::store::exported;
use crate::store::inventory::Inventory;
use crate::store::records::read_seed;
use crate::store::sealed::method;
use crate::store::writer::SecretsWriter;
use crate::system::process::need_root;
use crate::ui::{Steps, input, note, output};

const MAX_EXPORT: usize = 16 << 20;

pub fn export(file: Option<&Path>, steps: Steps) -> Result<()> {
    let writer = SecretsWriter::open(steps)?;
    let secrets = writer.secrets();
    let keys = secrets.keys().into_iter();
    let keys = keys.map(|(name, key)| (name.clone(), key.clone(), secrets.owner(name).cloned()));
    let mut export = Export { roms: Vec::new(), keys: keys.collect() };
    let mut faults = [secrets.recipe_faults(), secrets.key_faults()].concat();
    for recipe in secrets.recipes() {
        match read_seed(recipe) {
            Ok(seed) => export.roms.push((recipe.clone(), seed)),
            Err(why) => faults.push(why),
        }
    }
    faults
        .iter()
        .try_for_each(|why| steps.refuse(format_args!("the export would be incomplete: {why}")))?;
    if export.roms.is_empty() && export.keys.is_empty() {
        return Err(fault!(Absent, "this host has no ROM and no key to export"));
    }

    let (text, what) = (
        export.encode(),
        format!("export {} ROM(s) and {} key(s)", export.roms.len(), export.keys.len()),
    );
    write(file, &text, &what, steps)?;
    if !steps.dry_run {
        exported::note_down(&writer, exported::ids(&export));
    }
    Ok(())
}

fn write(file: Option<&Path>, text: &str, what: &str, steps: Steps) -> Result<()> {
    let Some(file) = file.filter(|file| *file != Path::new("-")) else {
        if std::io::stdout().is_terminal() {
            steps.refuse("that would show the secrets on this terminal; name a file")?;
        }
        return steps.run_aside(format_args!("{what} to standard output"), || {
            make_output_private().and_then(|()| output::deliver_all(text.as_bytes()))
        });
    };
    match file.symlink_metadata() {
        Ok(old) if !old.is_file() => {
            return Err(fault!(Invalid, "{} is not a regular file", file.display())
                .cure("leave it out to use standard output"));
        }
        Ok(_) => steps.refuse(format_args!(
            "{} exists, and may be the only copy of other secrets",
            file.display()
        ))?,
        Err(_) => (),
    }
    let folder = std::path::absolute(file)?.parent().and_then(|folder| folder.canonicalize().ok());
    folder.iter().for_each(|folder| warn_if_on_disk(statfs(folder)));
    if folder.is_some_and(|folder| folder.starts_with("/etc") || folder.starts_with("/var/backups"))
    {
        note!(
            "Warning: {} will travel with the hashes, in every backup of that folder.",
            file.display()
        );
    }
    steps.run(
        format_args!("{what} to {}; keep it secret, and off this machine", file.display()),
        || files::install(file, None, text.as_bytes(), 0o600),
    )
}

/// After `export > file`, the shell has made the file readable by everyone.
fn make_output_private() -> Result<()> {
    let out = std::io::stdout();
    if fstat(&out).is_ok_and(|file| file.st_mode & libc::S_IFMT == libc::S_IFREG) {
        warn_if_on_disk(fstatfs(&out));
        fchmod(&out, nix::sys::stat::Mode::from_bits_truncate(0o600))
            .context("cannot make the output private")?;
    }
    Ok(())
}

/// The export in a file, or on standard input.
pub fn read(file: Option<&Path>) -> Result<Export> {
    need_root()?;
    Export::decode(&input::read(file, MAX_EXPORT)?)
}

pub fn import(file: Option<&Path>, prefix: &str, steps: Steps) -> Result<()> {
    let mut export = read(file)?;
    let roms = export.roms.iter_mut().map(|(recipe, _)| &mut recipe.name);
    for name in roms.chain(export.keys.iter_mut().map(|(name, ..)| name)) {
        *name = format!("{prefix}{name}").parse().context("bad --prefix")?;
    }
    supply::import(&SecretsWriter::open(steps)?, export, steps)
}

/// Sealing is in vain if an export stays on the disk.
fn warn_if_on_disk(place: nix::Result<Statfs>) {
    if method::path().exists() && place.is_ok_and(|it| it.filesystem_type() != TMPFS_MAGIC) {
        note!(
            "Warning: this puts the sealed secrets on a disk in the clear. Unless that disk \
             leaves the machine, pipe the export away or write it under /run."
        );
    }
}
