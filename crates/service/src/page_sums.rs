//! Summing the ROM's pages in vector registers. Each wrong password has its pages summed, so this
//! counts during a guessing attack. The setuid program keeps to the plain [`pages::checksums`].
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use yescrypt_core::secrets::pages::{self, FourSums, PAGE};

const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
const ROTATION: i32 = 29;

/// The quickest way on this processor.
pub fn best() -> FourSums {
    // Only AMD has SSE4a. Intel's vector multiplication is slow, and may lower the clock.
    vectorised().filter(|_| is_x86_feature_detected!("sse4a")).unwrap_or(pages::checksums)
}

fn vectorised() -> Option<FourSums> {
    if !is_x86_feature_detected!("avx512dq") || !is_x86_feature_detected!("avx512vl") {
        return None;
    }
    Some(|four, next| {
        if four.iter().chain(&next).any(|page| page.len() != PAGE) {
            return pages::checksums(four, next);
        }
        // SAFETY: the processor has both features, as was found above.
        unsafe { in_vectors(four, next) }
    })
}

/// A page's four lanes fill one register. Four pages at a time are as quick as memory is.
#[target_feature(enable = "avx512dq,avx512vl")]
fn in_vectors(four: [&[u8]; 4], next: [&[u8]; 4]) -> [[u8; 8]; 4] {
    let multiplier = _mm256_set1_epi64x(MULTIPLIER as i64);
    let mut all_lanes = [_mm256_setr_epi64x(1, 2, 3, 4); 4];
    for start in (0..PAGE).step_by(64) {
        for ((lanes, page), next) in all_lanes.iter_mut().zip(four).zip(next) {
            _mm_prefetch::<_MM_HINT_T0>(next[start..].as_ptr().cast());
            for words in page[start..start + 64].as_chunks::<32>().0 {
                // SAFETY: `words` has the 32 bytes that are read, and they need no alignment.
                let words = unsafe { _mm256_loadu_si256(words.as_ptr().cast()) };
                let product = _mm256_mullo_epi64(_mm256_xor_si256(*lanes, words), multiplier);
                *lanes = _mm256_rol_epi64::<ROTATION>(product);
            }
        }
    }
    let step =
        |sum: u64, word: u64| (sum ^ word).wrapping_mul(MULTIPLIER).rotate_left(ROTATION as u32);
    all_lanes.map(|lanes| {
        // SAFETY: both types are 32 bytes of integers.
        let lanes: [u64; 4] = unsafe { std::mem::transmute(lanes) };
        lanes.into_iter().fold(0, step).to_le_bytes()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sums_are_those_of_the_plain_code_also_for_a_short_page() {
        let sum = vectorised().unwrap_or_else(|| {
            eprintln!("This processor lacks AVX-512, so only the plain code is tested.");
            best()
        });
        let hashes = (0..1024u32).flat_map(|at| yescrypt_rom::sha256(&at.to_le_bytes()));
        let bytes: Vec<u8> = hashes.collect();
        for (offset, last) in [(0, PAGE), (1, PAGE), (4100, PAGE), (0, 128), (0, 0)] {
            let mut four = [0, 1, 2, 3].map(|page| &bytes[offset + page * PAGE..][..PAGE]);
            four[3] = &four[3][..last];
            assert_eq!(sum(four, four), four.map(|page| pages::checksums([page], [&[]])[0]));
        }
    }
}
