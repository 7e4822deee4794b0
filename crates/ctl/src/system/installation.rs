//! Whether the module and the helper are installed as they must be.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::statvfs::{FsFlags, statvfs};
use yescrypt_core::{Result, fault};

use super::folders;
use super::service::{self, helper_path};

/// Where libpam looks for modules: beside pam_unix.
pub fn module_path() -> Option<PathBuf> {
    let multiarch = ["/usr/lib", "/lib"].into_iter().flat_map(folders::list);
    let usual = ["/usr/lib64", "/usr/lib", "/lib64", "/lib"].into_iter().map(PathBuf::from);
    let all = usual.chain(multiarch).map(|folder| folder.join("security"));
    let beside_unix = all.filter(|folder| folder.join("pam_unix.so").exists());
    beside_unix.map(|folder| folder.join("pam_yescrypt.so")).find(|module| module.exists())
}

fn is_on_nosuid_mount(path: &str) -> bool {
    statvfs(Path::new(path)).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_NOSUID))
}

/// Whether the helper becomes root for any caller. If not, only `yescryptd` serves ordinary users.
pub fn is_setuid() -> bool {
    let helper = helper_path();
    fs::metadata(&helper).is_ok_and(|file| file.mode() & 0o4000 != 0)
        && !is_on_nosuid_mount(&helper)
}

/// Checks that the module is there, and that the helper can become root or need not.
pub fn check() -> Result<()> {
    let helper = helper_path();
    module_path().ok_or(
        fault!(Absent, "pam_yescrypt.so is not in the PAM module folder")
            .cure("install the package, or run `make install`"),
    )?;
    let metadata = fs::metadata(&helper)
        .map_err(|error| fault!(System, "{helper}: {error}").cure("reinstall the package"))?;
    let (uid, mode) = (metadata.uid(), metadata.mode() & 0o7777);
    if uid != 0 || mode & 0o023 != 0o001 {
        return Err(fault!(Damaged, "{helper} has owner {uid} and mode {mode:o}")
            .cure(format_args!("run `chown root:root {helper} && chmod 4755 {helper}`")));
    }
    if is_setuid() || service::statistics().is_some() {
        return Ok(());
    }
    let (state, cure) = match is_on_nosuid_mount(&helper) {
        true => ("is on a nosuid mount", "remount it suid".into()),
        false => ("is not setuid", format!("run `chmod 4755 {helper}`")),
    };
    Err(fault!(System, "{helper} {state} and yescryptd does not answer, so screen lockers fail")
        .cure(format_args!("{cure}, or run `systemctl enable --now yescryptd.socket`")))
}
