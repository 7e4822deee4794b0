//! Spreading work over the cores.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Instant;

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

/// Gives `work` the items in groups of `size`, on all cores, until they or the time run out. The
/// results are those of the first items, in order. Each thread has a `State` of its own.
pub fn until<Item: Sync, State: Default, Out: Send>(
    deadline: Option<Instant>,
    items: &[Item],
    size: usize,
    work: impl Fn(&mut State, &[Item]) -> Vec<Out> + Sync,
) -> Vec<Out> {
    let (queue, done) = (Mutex::new(items.chunks(size).enumerate()), Mutex::new(BTreeMap::new()));
    let next = || queue.lock().ok()?.next();
    let worker = || {
        let mut state = State::default();
        while let Some((place, group)) = next() {
            let results = work(&mut state, group);
            done.lock().unwrap_or_else(PoisonError::into_inner).insert(place, results);
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break;
            }
        }
    };
    thread::scope(|scope| (0..cores()).for_each(|_| _ = scope.spawn(worker)));
    done.into_inner().unwrap_or_else(PoisonError::into_inner).into_values().flatten().collect()
}
