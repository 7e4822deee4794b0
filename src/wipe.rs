//! Wiping memory, the stack and the vector registers.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

/// Several times the deepest stack that this crate uses in an optimised build.
const OWN_STACK: usize = 16 << 10;
const PIECE: usize = 256 << 10;

pub(crate) fn wipe(bytes: &mut [u8]) {
    // SAFETY: the pointer and length are those of a slice that we may write.
    unsafe { libc::explicit_bzero(bytes.as_mut_ptr().cast(), bytes.len()) }
}

/// Backwards, so that the cache is left with the start, which the next hash fills first. What
/// `clzero` or streaming stores save here, the next hash pays in cache misses.
pub(crate) fn wipe_ram(bytes: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if bytes.len() >= 8 << 20 && crate::processor::amd_family().is_none() {
        return bytes.rchunks_mut(PIECE).for_each(wipe_in_streams);
    }
    bytes.rchunks_mut(PIECE).for_each(wipe);
}

/// Beyond its caches, an Intel core clears four prefetched streams in 60% of the time of one.
#[cfg(target_arch = "x86_64")]
fn wipe_in_streams(piece: &mut [u8]) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    let Ok(piece) = <&mut [u8; PIECE]>::try_from(&mut *piece) else { return wipe(piece) };
    for start in (0..PIECE / 4).step_by(64) {
        for stream in 0..4 {
            let line = &mut piece[stream * PIECE / 4 + start..][..64];
            line.fill(0);
            // SAFETY: a prefetch takes any address. The block has no instruction, but as it might
            // read the line, the stores must be made.
            unsafe {
                _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().wrapping_add(1024).cast());
                std::arch::asm!("/* {} */", in(reg) line.as_ptr(), options(readonly, nostack));
            }
        }
    }
}

/// Wipes the 128 KiB of stack below the caller, and the vector registers.
///
/// This crate cleans up after itself. Call this after other code that handled a secret.
pub fn wipe_stack() {
    wipe_below::<{ 128 << 10 }>();
}

/// Runs `work`, then wipes the stack that it used.
pub(crate) fn scrubbed<T>(work: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn in_own_frame<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let result = in_own_frame(work);
    wipe_below::<OWN_STACK>();
    result
}

#[inline(never)]
fn wipe_below<const BYTES: usize>() {
    clear_registers();
    let mut frame = MaybeUninit::<[u8; BYTES]>::uninit();
    // SAFETY: `frame` has BYTES writable bytes.
    unsafe { libc::explicit_bzero(frame.as_mut_ptr().cast(), BYTES) }
}

/// A signal or a lazy symbol binding would spill these to the stack, long after the wipe.
#[cfg(target_arch = "x86_64")]
fn clear_registers() {
    use std::arch::asm;
    // SAFETY: each block runs only where its instructions exist, and writes only vector
    // registers, all of which the C ABI lets a callee overwrite.
    unsafe {
        if is_x86_feature_detected!("avx512vl") {
            // glibc's memcpy works in these.
            asm!(
                ".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
                "vpxord xmm\\n, xmm\\n, xmm\\n",
                ".endr",
                clobber_abi("C"),
            );
        }
        if is_x86_feature_detected!("avx") {
            asm!("vzeroall", clobber_abi("C"));
        } else {
            asm!(
                ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
                "pxor xmm\\n, xmm\\n",
                ".endr",
                clobber_abi("C"),
            );
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn clear_registers() {}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn the_streams_cover_every_byte() {
        for length in [0, 65, PIECE - 1, PIECE] {
            let mut bytes = vec![0xff; length];
            wipe_in_streams(&mut bytes);
            assert!(bytes.iter().all(|&byte| byte == 0), "{length}");
        }
    }
}
