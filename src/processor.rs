//! Which x86-64 processor this is.
#![allow(unsafe_code)]

use std::arch::x86_64::__cpuid;
use std::sync::OnceLock;

/// `None` for any other maker's. It asks only once, because a hypervisor is slow to answer.
#[allow(unused_unsafe, reason = "`__cpuid` is safe only in newer Rust")]
pub(crate) fn amd_family() -> Option<u32> {
    static FAMILY: OnceLock<Option<u32>> = OnceLock::new();
    *FAMILY.get_or_init(|| {
        // SAFETY: every x86-64 processor has these two leaves.
        let (vendor, version) = unsafe { (__cpuid(0).ebx, __cpuid(1).eax) };
        let family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
        (vendor.to_le_bytes() == *b"Auth").then_some(family)
    })
}
