//! Spreading work over the cores.

use std::num::NonZero;
use std::thread;

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

/// `digest` of each piece of `bytes`, in order.
pub fn digests<const N: usize>(
    bytes: &[u8],
    piece: usize,
    digest: impl Fn(&[u8]) -> [u8; N] + Sync,
) -> Vec<[u8; N]> {
    let mut all = vec![[0; N]; bytes.len().div_ceil(piece)];
    let share = all.len().div_ceil(cores());
    thread::scope(|scope| {
        for (bytes, out) in bytes.chunks(share * piece).zip(all.chunks_mut(share)) {
            scope.spawn(|| bytes.chunks(piece).zip(out).for_each(|(one, out)| *out = digest(one)));
        }
    });
    all
}
