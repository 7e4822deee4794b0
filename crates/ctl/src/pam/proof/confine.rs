//! The system calls that keep the proof out of files and logs, for which nix has no wrapper.

use nix::errno::Errno;

const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
const CAP_AUDIT_WRITE: u32 = 29;

/// Makes every mount of this namespace read-only.
pub fn make_all_read_only() -> nix::Result<()> {
    // A `struct mount_attr`: what to set and to clear, the propagation, and a user namespace.
    let change: [u64; 4] = [libc::MOUNT_ATTR_RDONLY, 0, 0, 0];
    // SAFETY: the path is a C string, and the kernel reads only the given size of `change`.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            c"/".as_ptr(),
            libc::AT_RECURSIVE,
            change.as_ptr(),
            size_of_val(&change),
        )
    };
    Errno::result(result).map(drop)
}

/// Keeps this process's PAM modules out of the system log, and libpam out of the audit log.
pub fn silence() {
    // Effective, permitted and inheritable, for the low 32 capabilities and then for the high.
    let (mut header, mut sets) = ([CAPABILITY_VERSION_3, 0], [0u32; 6]);
    // SAFETY: the first call sets an integer. The arrays have the layout of version 3.
    unsafe {
        libc::setlogmask(1 << libc::LOG_EMERG);
        if libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()) == 0 {
            sets[..3].iter_mut().for_each(|set| *set &= !(1 << CAP_AUDIT_WRITE));
            libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr());
        }
    }
}
