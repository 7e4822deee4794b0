//! The x86-64 kernels, and the choice among them.

use super::entry::Kernel;
use super::mix::{self, Operands, State};
use super::tracked::Tracked;
use super::vectors::{Avx2, Ordered, Sse2};
use crate::processor::amd_family;

/// The kernels that this processor runs, fastest first.
pub fn kernels<const ROUNDS: u32>() -> Vec<Kernel> {
    let sse2 = Kernel::of::<Sse2, ROUNDS>("sse2");
    let pwx = [mix::pwx::<Ordered, 1, ROUNDS>, mix::pwx::<Ordered, 2, ROUNDS>];
    let ordered = Kernel { name: "sse2-ordered", pwx, ..sse2 };
    let modern = is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2");
    if !modern {
        return vec![ordered, sse2];
    }
    let two_lanes = with_avx2::<Avx2, 2, ROUNDS>;
    let avx2 = Kernel { name: "avx2", pwx: [with_avx2::<Avx2, 1, ROUNDS>, two_lanes], ..sse2 };
    // Two lanes already fill the processor, so tracking words only slows them.
    let pwx = [with_avx2::<Tracked, 1, ROUNDS>, two_lanes];
    let tracked = Kernel { name: "avx2-tracked", pwx, ..sse2 };
    // Tracking shortens a round but adds instructions. Zen 5 has room for them. Zen 3 and 4 gain a
    // sixth on a core of their own and lose a tenth while its other thread is busy; a lone hash is
    // most often a login on a machine with time to spare.
    match amd_family() {
        Some(0x19..) => vec![tracked, avx2, ordered, sse2],
        Some(_) => vec![avx2, tracked, ordered, sse2],
        None => vec![ordered, sse2, tracked, avx2],
    }
}

/// # Safety
/// As for [`mix::pwx`].
#[target_feature(enable = "avx2,bmi1,bmi2")]
unsafe fn with_avx2<S: State, const LANES: usize, const ROUNDS: u32>(
    lanes: &mut [Operands<'_>],
    cells: usize,
    writes: bool,
) {
    // SAFETY: the caller makes the same promises.
    unsafe { mix::pwx::<S, LANES, ROUNDS>(lanes, cells, writes) }
}
