//! Extended attributes, which hold SELinux labels and access lists.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use super::checked;

/// The kernel's limit on a value, and on a file's list of names.
const LIMIT: usize = 64 << 10;
const ACCESS_LIST: &CStr = c"system.posix_acl_access";
/// These sign the old contents; the kernel makes new ones.
const INTEGRITY: [&CStr; 2] = [c"security.ima", c"security.evm"];

/// Gives `to` the attributes of `from`, and no access list that it inherited from its folder.
pub fn copy(from: &File, to: &File) -> io::Result<()> {
    let (from, to) = (from.as_raw_fd(), to.as_raw_fd());
    let (mut names, mut value) = (vec![0u8; LIMIT], vec![0u8; LIMIT]);
    let absent =
        |error: &io::Error| matches!(error.raw_os_error(), Some(libc::ENOTSUP | libc::ENODATA));

    // SAFETY: the name is a C string.
    checked(unsafe { libc::fremovexattr(to, ACCESS_LIST.as_ptr()) })
        .or_else(|e| if absent(&e) { Ok(0) } else { Err(e) })?;
    // SAFETY: the buffer has LIMIT writable bytes.
    let listed = match checked(unsafe { libc::flistxattr(from, names.as_mut_ptr().cast(), LIMIT) })
    {
        Err(error) if absent(&error) => 0,
        length => length? as usize,
    };
    let names =
        names[..listed].split_inclusive(|&byte| byte == 0).flat_map(CStr::from_bytes_with_nul);
    for name in names.filter(|name| !INTEGRITY.contains(name)) {
        // SAFETY: the name is a C string. The buffer has LIMIT bytes, of which `length` are set.
        unsafe {
            let length =
                checked(libc::fgetxattr(from, name.as_ptr(), value.as_mut_ptr().cast(), LIMIT))?;
            checked(libc::fsetxattr(to, name.as_ptr(), value.as_ptr().cast(), length as usize, 0))?;
        }
    }
    Ok(())
}
