//! Single calls, and what the other wrappers share.

use std::io;

use zeroize::Zeroizing;

/// Bytes that are wiped on drop.
pub type Bytes = Zeroizing<Vec<u8>>;

/// Turns C's "negative, see errno" into a `Result`.
pub fn checked<T: Default + PartialOrd>(status: T) -> io::Result<T> {
    if status < T::default() { Err(io::Error::last_os_error()) } else { Ok(status) }
}

/// At most 256 bytes from the kernel's generator.
pub fn random<const N: usize>() -> io::Result<Box<Zeroizing<[u8; N]>>> {
    let mut bytes = Box::new(Zeroizing::new([0; N]));
    // SAFETY: the pointer and length are those of an array that we may write.
    if unsafe { libc::getrandom(bytes.as_mut_ptr().cast(), N, 0) } == N as isize {
        return Ok(bytes);
    }
    Err(io::Error::other(format!("cannot get random bytes: {}", io::Error::last_os_error())))
}

/// What `fcntl` takes to lock a file as `lckpwdf` does.
pub fn whole_file_write_lock() -> libc::flock {
    // SAFETY: the struct is all integers. Zeros mean "from the start to any end".
    libc::flock { l_type: libc::F_WRLCK as _, ..unsafe { std::mem::zeroed() } }
}
