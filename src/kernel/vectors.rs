//! Arithmetic in x86-64's vector registers.
//!
//! It uses 128-bit vectors. Each pair has its own S-box entry, so a wider vector must be split for
//! its indexes and gathered from halves, which lengthens the chain that a round waits on.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

use super::lane::Cell;
use super::mix::{ENTRY, State, Vector};

/// Stores two pairs at once, because on Zen a store competes with the moves that a round waits on.
/// Only code that has checked for AVX2 may use this.
#[derive(Clone, Copy)]
pub struct Avx2([Sse2; 4]);

impl State for Avx2 {
    type Vector = Sse2;

    #[inline(always)]
    fn load(cell: &Cell) -> Self {
        Self(State::load(cell))
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        Self(self.0.xor(other.0))
    }

    #[inline(always)]
    fn pairs(self) -> [Sse2; 4] {
        self.0
    }

    #[inline(always)]
    fn store(self, cell: &mut Cell) {
        for (h, bytes) in cell.as_chunks_mut::<32>().0.iter_mut().enumerate() {
            // SAFETY: the type's rule gives AVX2, and the 32 bytes are writable.
            unsafe {
                let half = joined(_mm256_set_m128i(self.0[2 * h + 1].0, self.0[2 * h].0));
                _mm256_storeu_si256(bytes.as_mut_ptr().cast(), half);
            }
        }
    }

    #[inline(always)]
    unsafe fn round(self, s0: *const u8, s1: *const u8) -> Self {
        // SAFETY: the caller makes the same promise.
        Self(unsafe { self.0.round(s0, s1) })
    }
}

/// Gives `half` unchanged. Without this, the compiler splits it in two again.
#[inline]
#[target_feature(enable = "avx")]
pub fn joined(mut half: __m256i) -> __m256i {
    // SAFETY: the block has no instruction.
    unsafe {
        asm!("/* {} */", inout(ymm_reg) half, options(pure, nomem, nostack, preserves_flags))
    };
    half
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Sse2(__m128i);

macro_rules! sse2 {
    ($body:expr) => {
        // SAFETY: SSE2 is part of x86-64. The body accesses no memory, and any 16 bytes are a
        // valid vector.
        unsafe { $body }
    };
}

impl Vector for Sse2 {
    #[inline(always)]
    fn load(bytes: &[u8; 16]) -> Self {
        Self(sse2!(transmute::<[u8; 16], __m128i>(*bytes)))
    }

    #[inline(always)]
    fn bytes(self) -> [u8; 16] {
        sse2!(transmute::<__m128i, [u8; 16]>(self.0))
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        Self(sse2!(_mm_xor_si128(self.0, other.0)))
    }

    #[inline(always)]
    fn add32(self, other: Self) -> Self {
        Self(sse2!(_mm_add_epi32(self.0, other.0)))
    }

    #[inline(always)]
    fn rotate32<const LEFT: i32, const RIGHT: i32>(self) -> Self {
        Self(sse2!(_mm_or_si128(_mm_slli_epi32::<LEFT>(self.0), _mm_srli_epi32::<RIGHT>(self.0))))
    }

    #[inline(always)]
    fn turn<const BY: i32>(self) -> Self {
        Self(sse2!(match BY {
            1 => _mm_shuffle_epi32::<0b00_11_10_01>(self.0),
            2 => _mm_shuffle_epi32::<0b01_00_11_10>(self.0),
            _ => _mm_shuffle_epi32::<0b10_01_00_11>(self.0),
        }))
    }

    #[inline(always)]
    fn first(self) -> u64 {
        sse2!(_mm_cvtsi128_si64(self.0)) as u64
    }

    #[inline(always)]
    fn multiply_add(self, add: Self) -> Self {
        let high = sse2!(_mm_shuffle_epi32::<0b10_11_00_01>(self.0));
        Self(sse2!(_mm_add_epi64(_mm_mul_epu32(self.0, high), add.0)))
    }

    #[inline(always)]
    fn opaque(mut word: u64) -> u64 {
        // SAFETY: the block has no instruction.
        unsafe {
            asm!("/* {} */", inout(reg) word, options(pure, nomem, nostack, preserves_flags))
        };
        word
    }

    #[inline(always)]
    fn prefetch(address: *const Cell) {
        sse2!(_mm_prefetch::<_MM_HINT_T0>(address.cast()));
    }
}

/// For Intel: each pair's round as eight SSE2 instructions in a fixed order.
///
/// The compiler's own order needs more registers, which costs two lanes a tenth. AVX's encoding,
/// BMI, 256-bit stores and interleaved S-boxes gain nothing there or lose. On Ice Lake a round
/// takes 13 cycles, and no other order that was tried saves more than a fifth of one.
#[derive(Clone, Copy)]
pub struct Ordered([Sse2; 4]);

impl State for Ordered {
    type Vector = Sse2;

    #[inline(always)]
    fn load(cell: &Cell) -> Self {
        Self(State::load(cell))
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        Self(self.0.xor(other.0))
    }

    #[inline(always)]
    fn pairs(self) -> [Sse2; 4] {
        self.0
    }

    #[inline(always)]
    unsafe fn round(mut self, s0: *const u8, s1: *const u8) -> Self {
        for Sse2(pair) in &mut self.0 {
            // SAFETY: the mask keeps both loads aligned and inside the tables.
            unsafe {
                asm!(
                    "movq {high}, {pair}",
                    "pshufd {swapped}, {pair}, 0xb1",
                    "and {high}, {mask}",
                    "pmuludq {pair}, {swapped}",
                    "mov {low:e}, {high:e}",
                    "shr {high}, 32",
                    "paddq {pair}, [{s0} + {low}]",
                    "pxor {pair}, [{s1} + {high}]",
                    pair = inout(xmm_reg) *pair,
                    s0 = in(reg) s0,
                    s1 = in(reg) s1,
                    mask = in(reg) ENTRY << 32 | ENTRY,
                    swapped = out(xmm_reg) _,
                    low = out(reg) _,
                    high = out(reg) _,
                    options(readonly, nostack),
                );
            }
        }
        self
    }
}
