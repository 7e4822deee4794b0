//! Reading files that only root controls, and replacing a file whole.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;
use std::sync::OnceLock;

use nix::errno::Errno;

use crate::{Bytes, Fault, Result, fault, log, sys};

/// While a file is written, its name is a dot, its own name, this, and random digits.
pub const UNFINISHED: &str = ".yescrypt-";

/// Says what failed on which file, with the cure for the usual causes.
pub fn io_fault(doing: &str, path: &Path, error: &io::Error) -> Fault {
    let fault = fault!(System, "cannot {doing} {}: {error}", path.display());
    fault.clone().cure(match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::EROFS) => "remount it read-write",
        Some(Errno::ENOSPC | Errno::EDQUOT) => "free some space on its file system",
        Some(Errno::EFBIG) => "raise the caller's file size limit (ulimit -f)",
        Some(Errno::EBUSY) => "it is a mount point, so mount its folder instead",
        Some(Errno::EMFILE) => "raise the caller's limit on open files (ulimit -n)",
        Some(Errno::EACCES) if !nix::unistd::geteuid().is_root() => "this needs root",
        _ => return fault,
    })
}

/// How `yescryptd` gets a key that its own rules deny it. No other program sets this.
pub static WHEN_DENIED: OnceLock<fn(&Path) -> io::Result<File>> = OnceLock::new();

/// Opens a regular file, or gives `None` if it does not exist.
pub fn open(path: &Path) -> Result<Option<(File, fs::Metadata)>> {
    let failed = |error: io::Error| io_fault("read", path, &error);
    // Without O_NONBLOCK, a FIFO in the file's place would hang the open.
    let mut opened = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path);
    if opened.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
        opened = WHEN_DENIED.get().map_or(opened, |open| open(path));
    }
    let file = match opened {
        // Taking a lost file for one that never was would silently drop its settings.
        Err(error) if error.kind() == ErrorKind::NotFound && path.is_symlink() => {
            let fault = fault!(Damaged, "{} links to a missing file", path.display());
            return Err(fault.cure("restore that or remove the link"));
        }
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other.map_err(failed)?,
    };
    let metadata = file.metadata().map_err(failed)?;
    if !metadata.is_file() {
        return Err(fault!(Damaged, "{} is not a regular file", path.display()));
    }
    Ok(Some((file, metadata)))
}

fn read_checked(path: &Path, check: impl Fn(&fs::Metadata) -> Result<()>) -> Result<Option<Bytes>> {
    let Some((mut file, metadata)) = open(path)? else { return Ok(None) };
    check(&metadata)?;
    let mut bytes = Bytes::default();
    file.read_to_end(&mut bytes).map_err(|error| io_fault("read", path, &error))?;
    Ok(Some(bytes))
}

/// A file's contents, or `None` if it does not exist.
pub fn read(path: &Path) -> Result<Option<Bytes>> {
    read_checked(path, |_| Ok(()))
}

/// Fails if others than root can write it.
pub fn check_owner(path: &Path, metadata: &fs::Metadata) -> Result<()> {
    if metadata.uid() != 0 || metadata.mode() & 0o022 != 0 {
        let fault = fault!(Damaged, "others than root can write {}", path.display());
        return Err(fault.cure("check it, then `chown root` and `chmod go-w`"));
    }
    Ok(())
}

/// As [`read`], for a file of at most `limit` bytes that only root can write.
pub fn read_trusted(path: &Path, limit: u64) -> Result<Option<Bytes>> {
    let shown = path.display();
    read_checked(path, |metadata| {
        check_owner(path, metadata)?;
        if metadata.len() > limit {
            return Err(fault!(Refused, "{shown} is over the limit of {limit} bytes"));
        }
        Ok(())
    })
}

/// Makes `path` wholly new or leaves it wholly old, even across a crash. It keeps its owner, mode
/// and extended attributes; a file that did not exist gets `new_mode`.
///
/// The caller must hold a lock against other writers of this file.
pub fn replace(path: &Path, contents: &[u8], new_mode: u32) -> Result<()> {
    let path = match fs::canonicalize(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => path.to_owned(),
        other => other.map_err(|error| io_fault("find", path, &error))?,
    };
    remove_unfinished(&path);
    install(&path, Some(&path), contents, new_mode)
}

/// Removes what killed writers of `path` have left, which may hold old hashes or secrets.
pub fn remove_unfinished(path: &Path) {
    let (folder, start) = unfinished(path);
    let entries = fs::read_dir(folder).into_iter().flatten().map_while(io::Result::ok);
    for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&start)) {
        let _ = fs::remove_file(entry.path());
    }
}

/// The folder of `path`, and how its name starts there until it is whole.
fn unfinished(path: &Path) -> (&Path, String) {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    (folder, format!(".{}{UNFINISHED}", path.file_name().unwrap_or_default().display()))
}

/// The core of [`replace`]. It follows no link, and takes owner and mode only from `model`.
pub fn install(path: &Path, model: Option<&Path>, contents: &[u8], new_mode: u32) -> Result<()> {
    let (folder, mut name) = unfinished(path);
    yescrypt_rom::to_hex(&sys::random::<8>()?[..], &mut name);
    let temporary = folder.join(name);
    let written = write_like(model, &temporary, contents, new_mode);
    if let Err(error) = written.and_then(|()| fs::rename(&temporary, path)) {
        let _ = fs::remove_file(&temporary);
        return Err(io_fault("replace", path, &error));
    }
    // The new file is in force by now, so to report a failure would mislead.
    if let Err(error) = File::open(folder).and_then(|folder| folder.sync_all()) {
        let why = io_fault("sync", folder, &error);
        log::error(format_args!("{} may not survive a crash: {why}", path.display()));
    }
    Ok(())
}

fn write_like(model: Option<&Path>, path: &Path, contents: &[u8], new_mode: u32) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    let mode = match model.map(File::open) {
        None => new_mode,
        Some(Err(error)) if error.kind() == ErrorKind::NotFound => new_mode,
        Some(old) => {
            let old = old?;
            let metadata = old.metadata()?;
            fchown(&file, Some(metadata.uid()), Some(metadata.gid()))?;
            sys::xattr::copy(&old, &file)?;
            metadata.mode() & 0o7777
        }
    };
    file.set_permissions(Permissions::from_mode(mode))?;
    file.write_all(contents)?;
    file.sync_all()
}
