//! Accounts as the C library sees them. Names are bytes.

use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::MaybeUninit;
use std::{io, ptr};

use super::Bytes;

/// What we need of a passwd entry.
pub struct Account {
    pub uid: u32,
    pub field: Bytes,
}

type LookUp<T> =
    unsafe extern "C" fn(*const c_char, *mut T, *mut c_char, usize, *mut *mut T) -> c_int;

/// Calls `getpwnam_r` or its like. `copy` sees the entry while its strings are alive.
fn look_up<T, Copied>(
    function: LookUp<T>,
    name: &[u8],
    copy: impl Fn(&T) -> Copied,
) -> io::Result<Option<Copied>> {
    let name = CString::new(name)?;
    let mut size = 2048;
    loop {
        let mut buffer = Bytes::from(vec![0; size]);
        let (mut entry, mut found) = (MaybeUninit::uninit(), ptr::null_mut());
        let start = buffer.as_mut_ptr().cast();
        // SAFETY: the name is a C string, and the entry and `size` bytes of buffer are writable.
        match unsafe { function(name.as_ptr(), entry.as_mut_ptr(), start, size, &mut found) } {
            // SAFETY: `found` is null, or points to `entry`, which is then filled in.
            0 => return Ok(unsafe { found.as_ref() }.map(copy)),
            libc::ERANGE if size < 1 << 30 => size *= 8,
            // What modules say when they have no such name, or no server.
            libc::ENOENT | libc::ESRCH => return Ok(None),
            errno => return Err(io::Error::from_raw_os_error(errno)),
        }
    }
}

/// # Safety
/// `field` must be null or a C string.
unsafe fn hash_field(field: *const c_char) -> Bytes {
    // SAFETY: the caller's promise. A field that is absent must not pass for an empty one.
    let field = if field.is_null() { c"*" } else { unsafe { CStr::from_ptr(field) } };
    field.to_bytes().to_vec().into()
}

pub fn passwd(name: &[u8]) -> io::Result<Option<Account>> {
    look_up(libc::getpwnam_r, name, |entry| {
        // SAFETY: the C library filled the entry in.
        Account { uid: entry.pw_uid, field: unsafe { hash_field(entry.pw_passwd) } }
    })
}

/// The id of the group with this name.
pub fn group(name: &[u8]) -> io::Result<Option<u32>> {
    look_up(libc::getgrnam_r, name, |entry| entry.gr_gid)
}

fn dates(entry: &libc::spwd) -> [i64; 6] {
    let libc::spwd { sp_lstchg, sp_min, sp_max, sp_warn, sp_inact, sp_expire, .. } = *entry;
    [sp_lstchg, sp_min, sp_max, sp_warn, sp_inact, sp_expire].map(i64::from)
}

/// `getspnam`: the hash field, and the six dates after it.
pub fn shadow(name: &[u8]) -> io::Result<Option<(Bytes, [i64; 6])>> {
    look_up(libc::getspnam_r, name, |entry| {
        // SAFETY: the C library filled the entry in.
        (unsafe { hash_field(entry.sp_pwdp) }, dates(entry))
    })
}

/// The dates in a line of shadow, or `None` if logins skip that line. C libraries differ on odd
/// numbers and missing fields, so only this machine's can say.
pub fn shadow_dates(fields: &[&[u8]]) -> Option<[i64; 6]> {
    let line = Bytes::from(fields.join(&b':'));
    let line = Bytes::from([&line, &b"\0"[..]].concat());
    let mut buffer = Bytes::from(vec![0; line.len() + 1]);
    let (mut entry, mut found) = (MaybeUninit::uninit(), ptr::null_mut());
    let (start, size) = (buffer.as_mut_ptr().cast(), buffer.len());
    // SAFETY: the line ends in a NUL, and the entry and `size` bytes of buffer are writable.
    // `found` is then null, or points to `entry`, which is filled in.
    unsafe {
        libc::sgetspent_r(line.as_ptr().cast(), entry.as_mut_ptr(), start, size, &mut found);
        found.as_ref().map(dates)
    }
}
