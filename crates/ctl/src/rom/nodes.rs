//! Spreading a ROM over NUMA nodes, and seeing where it lies.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::hint::black_box;
use std::ptr;

use libc::{c_int, c_ulong};

const MPOL_F_NODE: c_ulong = 1;
const MPOL_F_ADDR: c_ulong = 2;
const MPOL_F_MEMS_ALLOWED: c_ulong = 4;
/// The most nodes that a kernel can be built for.
const MAX_NODES: usize = 1024;
const SAMPLES: u64 = 1000;

type Mask = [c_ulong; MAX_NODES / c_ulong::BITS as usize];

/// Fails without NUMA, and in containers that forbid the call.
fn ask(address: *const u8, flags: c_ulong) -> Option<(c_int, Mask)> {
    let (mut answer, mut mask) = (0, Mask::default());
    // SAFETY: the mask has MAX_NODES bits, and the kernel only looks `address` up.
    let result = unsafe {
        let (answer, mask) = (&raw mut answer, mask.as_mut_ptr());
        libc::syscall(libc::SYS_get_mempolicy, answer, mask, MAX_NODES + 1, address, flags)
    };
    (result == 0).then_some((answer, mask))
}

/// Two or more nodes whose memory this process may use.
pub struct Nodes(Mask);

impl Nodes {
    fn allowed() -> Option<Self> {
        let (_, mask) = ask(ptr::null(), MPOL_F_MEMS_ALLOWED)?;
        (mask.iter().map(|word| word.count_ones()).sum::<u32>() > 1).then_some(Self(mask))
    }

    /// Those to spread a ROM over, unless numactl or `NUMAPolicy=` has decided otherwise.
    pub fn for_rom() -> Option<Self> {
        let (mode, mask) = ask(ptr::null(), 0)?;
        match mode {
            libc::MPOL_DEFAULT => Self::allowed(),
            libc::MPOL_INTERLEAVE => Some(Self(mask)),
            _ => None,
        }
    }

    /// Has the untouched pages of a mapping come from each node in turn. Failing costs only speed.
    pub fn interleave(&self, start: *mut u8, length: usize) {
        let (mode, mask) = (libc::MPOL_INTERLEAVE as c_ulong, self.0.as_ptr());
        // SAFETY: the mask has MAX_NODES bits, and a policy changes no contents.
        unsafe { libc::syscall(libc::SYS_mbind, start, length, mode, mask, MAX_NODES + 1, 0usize) };
    }
}

/// About how many per cent of `rom` each node holds, on a machine that has several.
pub fn shares(rom: &[u8]) -> Option<BTreeMap<c_int, u64>> {
    Nodes::allowed()?;
    let mut counts = BTreeMap::new();
    for sample in 0..SAMPLES {
        // Steps of the golden ratio, because an even stride could keep meeting one node.
        let fraction = u128::from(sample.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let byte = rom.get(((fraction * rom.len() as u128) >> 64) as usize)?;
        black_box(*byte);
        *counts.entry(ask(byte, MPOL_F_NODE | MPOL_F_ADDR)?.0).or_insert(0) += 1;
    }
    counts.values_mut().for_each(|count| *count = (*count * 100 + SAMPLES / 2) / SAMPLES);
    Some(counts)
}
