//! The folder of unsealed secrets.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nix::mount::{MsFlags, mount};
use nix::sys::statfs::{FsType, TMPFS_MAGIC, statfs};
use yescrypt_core::secrets::sealed::{MEMORY, from_memory};
use yescrypt_core::sys::xattr;
use yescrypt_core::{Result, fault, files};

use super::secret::Secret;

const RAMFS_MAGIC: FsType = FsType(0x8584_58f6_u32 as _);

/// Makes sure that the folder is on ramfs, which unlike tmpfs is never swapped.
fn prepare() -> Result<()> {
    let _ = fs::create_dir(MEMORY);
    let kind =
        statfs(MEMORY).map_err(|errno| files::io_fault("make", MEMORY.as_ref(), &errno.into()))?;
    if kind.filesystem_type() == RAMFS_MAGIC {
        return Ok(());
    }
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    // A mount would hide what a process without that right has put here.
    let is_empty = fs::read_dir(MEMORY)?.next().is_none();
    let covered = fs::File::open(MEMORY)?;
    if is_empty && mount(Some("ramfs"), MEMORY, Some("ramfs"), flags, Some("mode=700")).is_ok() {
        // For SELinux's label, which the files then inherit. ramfs takes no other attribute.
        let _ = xattr::copy(&covered, &fs::File::open(MEMORY)?);
        return Ok(());
    }
    // Containers often may not mount. Where there is no swap, that costs nothing.
    let swap = yescrypt_machine::field(&fs::read_to_string("/proc/meminfo")?, "SwapTotal");
    if kind.filesystem_type() != TMPFS_MAGIC || swap != Some(0) {
        let fault =
            fault!(System, "cannot mount a ramfs on {MEMORY}, so secrets could reach a disk");
        return Err(fault.cure("mount one there, or give this command CAP_SYS_ADMIN"));
    }
    Ok(fs::set_permissions(MEMORY, fs::Permissions::from_mode(0o700))?)
}

pub fn has(secret: &Secret) -> bool {
    from_memory(secret.slot.as_str()).is_ok_and(|kept| *kept == secret.line.as_bytes())
}

pub fn put(secret: &Secret) -> Result<()> {
    if has(secret) {
        return Ok(());
    }
    prepare()?;
    let path = Path::new(MEMORY).join(secret.slot.as_str());
    files::install(&path, None, secret.line.as_bytes(), 0o600)
}

/// Wipes and removes each secret whose slot `stays` does not accept.
pub fn retain(stays: impl Fn(&str) -> bool) -> Result<()> {
    for entry in fs::read_dir(MEMORY).into_iter().flatten().flatten() {
        if !stays(&entry.file_name().to_string_lossy()) {
            let file = fs::OpenOptions::new().write(true).open(entry.path())?;
            fs::remove_file(entry.path())?;
            (&file).write_all(&vec![0; file.metadata()?.len() as usize])?;
        }
    }
    Ok(())
}
