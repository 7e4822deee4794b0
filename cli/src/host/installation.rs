//! Whether the module and the helper are installed as they must be.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::statvfs::{FsFlags, statvfs};
use yescrypt_host::{Result, fault};
use yescrypt_protocol::LIBEXECDIR;

use super::service;

/// Where libpam looks for modules: beside pam_unix.
pub fn module_path() -> Option<PathBuf> {
    let multiarch = ["/usr/lib", "/lib"]
        .into_iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let folders = ["/usr/lib64", "/usr/lib", "/lib64", "/lib"]
        .into_iter()
        .map(PathBuf::from)
        .chain(multiarch);
    let beside_unix = folders
        .map(|folder| folder.join("security"))
        .filter(|folder| folder.join("pam_unix.so").exists());
    beside_unix.map(|folder| folder.join("pam_yescrypt.so")).find(|module| module.exists())
}

/// Checks that the module is there and that the helper can become root.
pub fn check() -> Result<()> {
    let helper = format!("{LIBEXECDIR}/yescrypt-helper");
    module_path().ok_or(
        fault!(Absent, "pam_yescrypt.so is not in the PAM module folder")
            .cure("install the package, or run `make install`"),
    )?;
    let metadata = fs::metadata(&helper)
        .map_err(|error| fault!(System, "{helper}: {error}").cure("reinstall the package"))?;
    if metadata.uid() != 0 || metadata.mode() & 0o4023 != 0o4001 {
        let (uid, mode) = (metadata.uid(), metadata.mode() & 0o7777);
        return Err(fault!(Damaged, "{helper} has owner {uid} and mode {mode:o}")
            .cure(format_args!("run `chown root:root {helper} && chmod 4755 {helper}`")));
    }
    match statvfs(Path::new(&helper)).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_NOSUID))
    {
        true if service::statistics().is_none() => {
            Err(fault!(System, "{helper} is on a nosuid mount, so screen lockers fail")
                .cure("remount it suid, or enable yescryptd.socket"))
        }
        _ => Ok(()),
    }
}
