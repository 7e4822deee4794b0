//! The x86-64 kernel for a lone hash.
//!
//! Each round of one lane waits on a chain: vector to general register, mask, load. This kernel
//! computes the words that pick S-box entries a second time, in general registers, which cuts out
//! the slow first link. The vectors then hold nothing up, so they can be 256 bits wide, which saves
//! instructions. Tracking only some rounds or words, 512-bit vectors and other orders of the
//! instructions gain nothing: on Zen 4 a round takes 9.4 cycles, of which the scalar chain alone
//! takes 8.8. Passing indexes through memory, or interleaving the three S-boxes, lengthens it.

use std::arch::asm;
use std::arch::x86_64::*;
use std::array;
use std::mem::transmute;

use super::lane::Cell;
use super::mix::{ENTRY, State};
use super::vectors::{Sse2, joined};

/// Only code that has checked for AVX2 and BMI1 may use this.
#[derive(Clone, Copy)]
pub struct Tracked {
    /// Two pairs each.
    halves: [__m256i; 2],
    /// Each pair's first word.
    words: [u64; 4],
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned(u64);

impl Tracked {
    /// One round of word `j`. Gives the entries of S0 and S1 that it picked.
    ///
    /// It is assembly because the compiler's own schedule loses most of the gain.
    ///
    /// # Safety
    /// As for [`State::round`].
    #[inline(always)]
    unsafe fn advance(&mut self, j: usize, s0: *const u8, s1: *const u8) -> [__m128i; 2] {
        let (low, high): (usize, usize);
        // SAFETY: the masks keep all four loads aligned and inside the tables.
        unsafe {
            asm!(
                "andn {low:e}, {others:e}, {word:e}",
                "mov {half:e}, {word:e}",
                "shr {word}, 32",
                "andn {high:e}, {others:e}, {word:e}",
                "imul {word}, {half}",
                "add {word}, [{s0} + {low}]",
                "xor {word}, [{s1} + {high}]",
                word = inout(reg) self.words[j],
                s0 = in(reg) s0,
                s1 = in(reg) s1,
                others = in(reg) !ENTRY as u32,
                half = out(reg) _,
                low = out(reg) low,
                high = out(reg) high,
                options(readonly, nostack),
            );
            [*s0.add(low).cast(), *s1.add(high).cast()]
        }
    }
}

impl State for Tracked {
    type Vector = Sse2;

    #[inline(always)]
    fn load(cell: &Cell) -> Self {
        // SAFETY: each word lies in the cell, and any bytes are a valid vector. The reads are
        // volatile, or the compiler takes the words from the vectors, the very move to avoid.
        unsafe {
            let word = |j: usize| cell.as_ptr().add(16 * j).cast::<Unaligned>().read_volatile().0;
            Self { halves: transmute::<Cell, [__m256i; 2]>(*cell), words: array::from_fn(word) }
        }
    }

    #[inline(always)]
    fn xor(mut self, other: Self) -> Self {
        for h in 0..2 {
            // SAFETY: the type's rule gives AVX2.
            self.halves[h] = unsafe { _mm256_xor_si256(self.halves[h], other.halves[h]) };
        }
        Self { words: array::from_fn(|j| self.words[j] ^ other.words[j]), ..self }
    }

    #[inline(always)]
    fn pairs(self) -> [Sse2; 4] {
        // SAFETY: any bytes are a valid vector.
        unsafe {
            transmute::<[__m256i; 2], [Sse2; 4]>([joined(self.halves[0]), joined(self.halves[1])])
        }
    }

    #[inline(always)]
    fn store(self, cell: &mut Cell) {
        for (half, bytes) in self.halves.into_iter().zip(cell.as_chunks_mut::<32>().0) {
            // SAFETY: the type's rule gives AVX2, and the 32 bytes are writable.
            unsafe { _mm256_storeu_si256(bytes.as_mut_ptr().cast(), half) };
        }
    }

    #[inline(always)]
    unsafe fn round(mut self, s0: *const u8, s1: *const u8) -> Self {
        for h in 0..2 {
            // SAFETY: the type's rule gives AVX2, and the caller vouches for the tables.
            self.halves[h] = unsafe {
                let (first, second) =
                    (self.advance(2 * h, s0, s1), self.advance(2 * h + 1, s0, s1));
                let (add, xor) =
                    (_mm256_set_m128i(second[0], first[0]), _mm256_set_m128i(second[1], first[1]));
                let high = _mm256_shuffle_epi32::<0b10_11_00_01>(self.halves[h]);
                _mm256_xor_si256(_mm256_add_epi64(_mm256_mul_epu32(self.halves[h], high), add), xor)
            };
        }
        self
    }
}
