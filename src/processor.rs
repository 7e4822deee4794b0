//! Which x86-64 processor this is.
#![allow(unsafe_code)]

use std::arch::x86_64::__cpuid;

/// `None` for any other maker's.
#[allow(unused_unsafe, reason = "`__cpuid` is safe only in newer Rust")]
pub(crate) fn amd_family() -> Option<u32> {
    // SAFETY: every x86-64 processor has these two leaves.
    let (vendor, version) = unsafe { (__cpuid(0).ebx, __cpuid(1).eax) };
    (vendor.to_le_bytes() == *b"Auth").then_some((version >> 8 & 0xf) + (version >> 20 & 0xff))
}
