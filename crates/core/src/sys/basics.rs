//! Single calls, and what the other wrappers share.

use std::io;

use zeroize::Zeroizing;

/// Bytes that are wiped on drop.
pub type Bytes = Zeroizing<Vec<u8>>;

/// Turns C's "negative, see errno" into a `Result`.
pub fn checked<T: Default + PartialOrd>(status: T) -> io::Result<T> {
    if status < T::default() { Err(io::Error::last_os_error()) } else { Ok(status) }
}

/// Starts to fetch a value into the cache.
pub fn prefetch<T>(value: &T) {
    // SAFETY: a prefetch is only a hint, and changes no register and no memory.
    #[allow(unused_unsafe, reason = "other processors get no instruction")]
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetcht0 [{}]", in(reg) value, options(nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) value, options(nostack, preserves_flags));
    }
    let _ = value;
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
