//! Root's private folders, and the files in them.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use yescrypt_core::Result;
use yescrypt_core::files::{self, io_fault};

pub fn make_private(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    let private = |()| match fs::metadata(path)?.permissions().mode() & 0o077 {
        0 => Ok(()),
        _ => fs::set_permissions(path, Permissions::from_mode(0o700)),
    };
    made.and_then(private).map_err(|error| io_fault("make", path, &error))
}

/// What a folder holds, in no order. A folder that cannot be read holds nothing.
pub fn list(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Writes a file whole, in the place of whatever has its name, even a link.
pub fn put(path: &Path, contents: &[u8], mode: u32) -> Result<()> {
    files::remove_unfinished(path);
    files::install(path, None, contents, mode)
}

/// Removes a file, unless it is gone already.
pub fn remove(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    // On a read-only disk, removing fails even for a file that does not exist.
    if path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        return Ok(());
    }
    fs::remove_file(path).map_err(|error| io_fault("remove", path, &error))
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    let sync_folder_of = |path: &Path| File::open(path.parent().unwrap_or(path))?.sync_all();
    let moved = fs::rename(from, to).and_then(|()| sync_folder_of(to));
    moved.and_then(|()| sync_folder_of(from)).map_err(|error| io_fault("move", from, &error))
}
