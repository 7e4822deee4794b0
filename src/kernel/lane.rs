//! What a kernel works on: cells, S-boxes, and one lane's next step.

use crate::wipe::wipe;

/// Sixteen little-endian words, in the permuted order that suits vector Salsa20.
pub(crate) type Cell = [u8; 64];

/// One lane's pwxform tables.
#[repr(C, align(64))]
pub(crate) struct Sboxes {
    pub cells: [Cell; 192],
    /// Where S0, S1 and S2 start, in bytes: 0, 4096 and 8192 in some order.
    pub(super) starts: [usize; 3],
    /// The next entry of S2 to write, in bytes: a multiple of what one cell writes.
    pub(super) cursor: usize,
}

impl Sboxes {
    pub fn new() -> Self {
        Self { cells: [[0; 64]; 192], starts: [8192, 4096, 0], cursor: 0 }
    }

    /// Two lanes can be mixed together only if this holds, because they then share one cursor.
    pub fn in_step_with(&self, other: &Self) -> bool {
        self.cursor == other.cursor
    }
}

impl Drop for Sboxes {
    fn drop(&mut self) {
        wipe(self.cells.as_flattened_mut());
    }
}

/// One lane's next block: `with` is xored in, and the result is mixed.
pub(crate) enum Step<'a> {
    /// The result goes to another block.
    Copy { from: &'a [Cell], with: &'a [Cell], to: &'a mut [Cell] },
    /// The result replaces `block`.
    Read { block: &'a mut [Cell], with: &'a [Cell] },
    /// The result replaces `block`, and the xor replaces `with`.
    Write { block: &'a mut [Cell], with: &'a mut [Cell] },
}
