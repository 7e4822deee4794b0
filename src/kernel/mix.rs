//! The loops that every kernel shares. A kernel supplies only arithmetic in registers.

use std::array;

use super::lane::{Cell, Sboxes, Step};

/// Selects an S-box entry, as a byte offset, from either half of a 64-bit word.
pub const ENTRY: u64 = 0xff0;

/// Four 32-bit words for Salsa20; two 64-bit words for pwxform.
pub trait Vector: Copy {
    fn load(bytes: &[u8; 16]) -> Self;
    fn bytes(self) -> [u8; 16];
    fn xor(self, other: Self) -> Self;
    fn add32(self, other: Self) -> Self;
    /// Rotates each 32-bit word left. `RIGHT` is 32 − `LEFT`.
    fn rotate32<const LEFT: i32, const RIGHT: i32>(self) -> Self;
    /// Moves word `BY` to the front, and the others round with it.
    fn turn<const BY: i32>(self) -> Self;
    /// The first 64-bit word.
    fn first(self) -> u64;
    /// In each 64-bit word: the product of its halves, plus `add`.
    fn multiply_add(self, add: Self) -> Self;
    /// Gives `word` unchanged. Hiding that from the compiler keeps it from masking twice.
    #[inline(always)]
    fn opaque(word: u64) -> u64 {
        word
    }
    fn prefetch(_address: *const Cell) {}
}

/// A cell in registers: pwxform's state, of four pairs of 64-bit words.
pub trait State: Copy {
    type Vector: Vector;
    fn load(cell: &Cell) -> Self;
    fn xor(self, other: Self) -> Self;
    fn pairs(self) -> [Self::Vector; 4];

    #[inline(always)]
    fn store(self, cell: &mut Cell) {
        store(self.pairs(), cell);
    }

    /// # Safety
    /// Each table must have 4096 readable bytes, aligned to 16.
    unsafe fn round(self, s0: *const u8, s1: *const u8) -> Self;
}

impl<V: Vector> State for [V; 4] {
    type Vector = V;

    #[inline(always)]
    fn load(cell: &Cell) -> Self {
        array::from_fn(|j| V::load(&cell.as_chunks().0[j]))
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        array::from_fn(|j| self[j].xor(other[j]))
    }

    #[inline(always)]
    fn pairs(self) -> Self {
        self
    }

    #[inline(always)]
    unsafe fn round(mut self, s0: *const u8, s1: *const u8) -> Self {
        for pair in &mut self {
            let both = V::opaque(pair.first() & (ENTRY << 32 | ENTRY));
            let (low, high) = (both as u32 as usize, (both >> 32) as usize);
            // SAFETY: the mask keeps 16 bytes at each offset inside the tables.
            let (add, xor) = unsafe { (&*s0.add(low).cast(), &*s1.add(high).cast()) };
            *pair = pair.multiply_add(V::load(add)).xor(V::load(xor));
        }
        self
    }
}

/// A [`Step`] as pointers, so that one loop serves whether or not it works in place.
pub struct Operands<'a> {
    from: *const Cell,
    with: *mut Cell,
    to: *mut Cell,
    sboxes: &'a mut Sboxes,
}

impl<'a> Operands<'a> {
    /// Also gives the length of the blocks, and whether `with` is to be written.
    #[inline(always)]
    pub fn of(step: Step<'a>, sboxes: &'a mut Sboxes) -> (Self, usize, bool) {
        let (from, with, to, writes) = match step {
            Step::Copy { from, with, to } => (Some(from), (&raw const *with).cast_mut(), to, false),
            Step::Read { block, with } => (None, (&raw const *with).cast_mut(), block, false),
            Step::Write { block, with } => (None, &raw mut *with, block, true),
        };
        let (cells, to) = (to.len(), to.as_mut_ptr());
        assert!(with.len() == cells && from.is_none_or(|from| from.len() == cells));
        let from = from.map_or(to.cast_const(), <[Cell]>::as_ptr);
        (Self { from, with: with.cast(), to, sboxes }, cells, writes)
    }
}

#[inline(always)]
fn store<V: Vector>(vectors: [V; 4], cell: &mut Cell) {
    for (vector, bytes) in vectors.into_iter().zip(cell.as_chunks_mut().0) {
        *bytes = vector.bytes();
    }
}

/// In the permuted order each vector is a diagonal of Salsa20's matrix.
#[inline(always)]
fn salsa<V: Vector>(input: [V; 4], rounds: u32) -> [V; 4] {
    let [mut a, mut b, mut c, mut d] = input;
    for _ in 0..rounds {
        b = b.xor(a.add32(d).rotate32::<7, 25>());
        c = c.xor(b.add32(a).rotate32::<9, 23>());
        d = d.xor(c.add32(b).rotate32::<13, 19>());
        a = a.xor(d.add32(c).rotate32::<18, 14>());
        // Transposing makes the next round work on rows as this one did on columns.
        (b, c, d) = (d.turn::<1>(), c.turn::<2>(), b.turn::<3>());
    }
    array::from_fn(|j| [a, b, c, d][j].add32(input[j]))
}

/// MixSalsa: scrypt's BlockMix.
pub fn salsa_block<V: Vector>(from: &[Cell], to: &mut [Cell]) {
    let mut state = <[V; 4]>::load(&from[from.len() - 1]);
    for (i, cell) in from.iter().enumerate() {
        state = salsa(state.xor(State::load(cell)), 8);
        store(state, &mut to[i / 2 + i % 2 * (from.len() / 2)]);
    }
}

/// MixPwx on `LANES` lanes in step, so that one computes while another waits for a load.
///
/// # Safety
/// Each lane's three pointers must reach `cells` cells, at least one. `to` must be writable, and
/// `with` too if `writes` is set. The processor must have `S`'s instructions.
#[inline(always)]
pub unsafe fn pwx<S: State, const LANES: usize, const ROUNDS: u32>(
    lanes: &mut [Operands<'_>],
    cells: usize,
    writes: bool,
) {
    let lanes: &mut [Operands<'_>; LANES] = lanes.try_into().expect("one entry for each lane");
    // SAFETY: the caller's promises are those that `pwx_cells` asks for.
    unsafe {
        match writes {
            true => pwx_cells::<S, LANES, ROUNDS, true>(lanes, cells),
            false => pwx_cells::<S, LANES, ROUNDS, false>(lanes, cells),
        }
    }
}

/// # Safety
/// As for [`pwx`].
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "each index addresses several arrays")]
unsafe fn pwx_cells<S: State, const LANES: usize, const ROUNDS: u32, const WRITES: bool>(
    lanes: &mut [Operands<'_>; LANES],
    cells: usize,
) {
    let written = 64 * ROUNDS.saturating_sub(2) as usize;
    let ahead = READ_AHEAD / LANES;
    let blocks: [_; LANES] = array::from_fn(|l| (lanes[l].from, lanes[l].with, lanes[l].to));
    let bases: [*mut u8; LANES] = array::from_fn(|l| lanes[l].sboxes.cells.as_mut_ptr().cast());
    let mut tables: [[*mut u8; 3]; LANES] =
        array::from_fn(|l| lanes[l].sboxes.starts.map(|start| bases[l].wrapping_add(start)));
    // Lanes in step have the same cursor. The rounding keeps stores in bounds whatever it is.
    let mut cursor = lanes[0].sboxes.cursor / written.max(1) * written % 4096;

    // SAFETY: every cell index is below `cells`. Each table is a third of a lane's aligned
    // S-boxes. A cell stores `written` bytes at `cursor`, a multiple of it; both divide 4096.
    unsafe {
        let mut state = [input::<S>(blocks[0].0, blocks[0].1, cells - 1); LANES];
        for l in 1..LANES {
            state[l] = input(blocks[l].0, blocks[l].1, cells - 1);
        }
        // Fetching further ahead gains nothing: the wait is for these first lines.
        for i in 0..cells.min(ahead) {
            blocks.iter().for_each(|(_, with, _)| S::Vector::prefetch(with.add(i)));
        }
        // The next block to fill may be on a new page, which is found during that same wait.
        blocks.iter().for_each(|(.., to)| S::Vector::prefetch(to.wrapping_add(cells + cells / 2)));

        for i in 0..cells {
            for (l, (from, with, to)) in blocks.into_iter().enumerate() {
                S::Vector::prefetch(to.wrapping_add(i + WRITE_AHEAD));
                if i + ahead < cells {
                    S::Vector::prefetch(with.add(i + ahead));
                }
                let input = input::<S>(from, with, i);
                if WRITES {
                    input.store(&mut *with.add(i));
                }
                state[l] = state[l].xor(input);
            }
            // Written out, because the compiler will not unroll a loop this long.
            macro_rules! rounds {
                ($($round:literal)*) => {$(
                    for l in 0..if $round < ROUNDS { LANES } else { 0 } {
                        let [s0, s1, s2] = tables[l];
                        state[l] = state[l].round(s0, s1);
                        if $round != 0 && $round != ROUNDS - 1 {
                            state[l].store(&mut *s2.add(cursor + 64 * $round - 64).cast());
                        }
                    }
                )*};
            }
            rounds!(0 1 2 3 4 5);
            cursor = (cursor + written) % 4096;
            for l in 0..LANES {
                let [s0, s1, s2] = tables[l];
                tables[l] = [s2, s0, s1];
                state[l].store(&mut *blocks[l].2.add(i));
            }
        }

        for l in 0..LANES {
            store(salsa(state[l].pairs(), 2), &mut *blocks[l].2.add(cells - 1));
            lanes[l].sboxes.starts = tables[l].map(|table| table.addr() - bases[l].addr());
            lanes[l].sboxes.cursor = cursor;
        }
    }
}

/// # Safety
/// Both blocks must have a cell `i`.
#[inline(always)]
unsafe fn input<S: State>(from: *const Cell, with: *const Cell, i: usize) -> S {
    // SAFETY: the caller's promise.
    unsafe { S::load(&*from.add(i)).xor(S::load(&*with.add(i))) }
}

/// How many cells of `with` are fetched ahead, shared among the lanes. More than the processor can
/// have in flight stall it, which with a ROM costs 5 to 10%.
const READ_AHEAD: usize = 8;
/// Another distance, so that the two lines go to different sets of the L1 cache.
const WRITE_AHEAD: usize = 12;
