//! Noting which blocks of a ROM a hash has read.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use crate::kernel::Cell;
use crate::params::Params;

/// The ROM blocks that one hash read, so that just those can be checked for damage.
///
/// They depend on the password, so they are wiped on drop. See [`crate::Rom::noting`].
pub struct RomReads {
    params: Params,
    blocks: Box<[AtomicU32]>,
    count: AtomicUsize,
}

impl RomReads {
    /// Room for one hash with these parameters.
    pub fn new(params: Params) -> Self {
        // Every other step reads the ROM, and a large hash has a small one before it.
        let steps = params.work() / (128 * u64::from(params.r()));
        let blocks = (0..steps / 2 + steps / 32 + 16).map(|_| AtomicU32::new(0)).collect();
        Self { params, blocks, count: AtomicUsize::new(0) }
    }

    /// The bytes that were read. After more than one hash, that may be the whole ROM.
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let size = 128 * self.params.r() as usize;
        let noted = self.blocks.get(..self.count.load(Relaxed));
        let whole = noted.is_none().then(|| 0..self.params.rom_bytes().unwrap_or(0) as usize);
        let starts = noted.into_iter().flatten().map(move |block| block.load(Relaxed) as usize);
        starts.map(move |block| block * size..(block + 1) * size).chain(whole)
    }
}

impl Drop for RomReads {
    fn drop(&mut self) {
        self.blocks.iter_mut().for_each(|block| zeroize::Zeroize::zeroize(block.get_mut()));
    }
}

/// A ROM as the passes see it.
#[derive(Clone, Copy)]
pub(crate) struct RomCells<'a> {
    pub cells: &'a [Cell],
    pub reads: Option<&'a RomReads>,
}

impl<'a> RomCells<'a> {
    /// Block `index`, where each has `size` cells.
    #[inline(always)]
    pub fn block(self, index: usize, size: usize) -> &'a [Cell] {
        if let Some(reads) = self.reads {
            // One thread runs a hash, so this needs no locked instruction.
            let count = reads.count.load(Relaxed);
            reads.count.store(count + 1, Relaxed);
            if let Some(slot) = reads.blocks.get(count) {
                slot.store(index as u32, Relaxed);
            }
        }
        &self.cells[index * size..(index + 1) * size]
    }
}
