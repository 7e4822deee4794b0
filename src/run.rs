//! One run of yescrypt, for one password or for several that share their parameters.

use zeroize::Zeroizing;

use crate::error::Error;
use crate::kernel::{Cell, Kernel, Sboxes};
use crate::params::{Mode, Params};
use crate::passes::{self, Lane, Writer};
use crate::reads::RomCells;
use crate::sha::{hmac, pbkdf2, sha256};
use crate::wipe::wipe;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Normal,
    Prehash,
    Rom,
}

/// One password's share of a run. `ram` and `rom` have exactly the sizes that the run needs.
pub(crate) struct Task<'a> {
    pub password: &'a [u8],
    pub salt: &'a [u8],
    pub ram: &'a mut [Cell],
    pub rom: Option<RomCells<'a>>,
    pub out: &'a mut [u8],
}

/// Decides where lanes run: it must give each of them to the function once.
pub(crate) type Scheduler<'a> = &'a dyn Fn(&mut [Writer<'_>], &(dyn Fn(&mut [Writer<'_>]) + Sync));

pub(crate) struct Run<'a> {
    pub kernel: &'a Kernel,
    pub purpose: Purpose,
    pub params: Params,
    pub scheduler: Scheduler<'a>,
}

/// Zeroed cells that are wiped on drop. Each is one cache line, so that no vector straddles two.
struct Cells(Vec<Cell>);

impl Cells {
    fn new(count: usize) -> Result<Self, Error> {
        allocate(count + 1, || [0; 64]).map(Self)
    }

    fn get(&mut self) -> &mut [Cell] {
        let (count, bytes) = (self.0.len() - 1, self.0.as_flattened_mut());
        let start = bytes.as_ptr().addr().wrapping_neg() % 64;
        &mut bytes[start..].as_chunks_mut().0[..count]
    }
}

impl Drop for Cells {
    fn drop(&mut self) {
        wipe(self.0.as_flattened_mut());
    }
}

struct State {
    /// P in the specification. Classic scrypt uses the password instead.
    secret: Box<Zeroizing<[u8; 32]>>,
    /// B: a block for each lane, permuted.
    blocks: Cells,
    sboxes: Vec<Sboxes>,
}

fn allocate<T>(count: usize, make: impl FnMut() -> T) -> Result<Vec<T>, Error> {
    let mut items = Vec::new();
    let bytes = (count as u64).saturating_mul(size_of::<T>() as u64);
    items.try_reserve_exact(count).or(Err(Error::OutOfMemory { bytes }))?;
    items.resize_with(count, make);
    Ok(items)
}

/// Word i of the result is word `stride`·i of the cell. 13 undoes 5.
fn reordered(cell: &Cell, stride: usize) -> Cell {
    let mut result = [0; 64];
    for (i, word) in result.as_chunks_mut::<4>().0.iter_mut().enumerate() {
        *word = cell.as_chunks().0[i * stride % 16];
    }
    result
}

const PERMUTE: usize = 5;
const RESTORE: usize = 13;

impl Run<'_> {
    fn cells(&self) -> usize {
        2 * self.params.r() as usize
    }

    fn lanes(&self) -> usize {
        self.params.p() as usize
    }

    pub fn run(&self, tasks: &mut [Task<'_>]) -> Result<(), Error> {
        let mut spare = Cells::new(self.cells())?;
        let mut states =
            tasks.iter().map(|task| self.start(task)).collect::<Result<Vec<_>, _>>()?;
        if self.params.mode() == Mode::ReadWrite {
            states.iter_mut().try_for_each(|state| self.fill_sboxes(state))?;
            self.mix_read_write(tasks, &mut states, spare.get());
        } else {
            for (task, state) in tasks.iter_mut().zip(&mut states) {
                for block in state.blocks.get().chunks_mut(self.cells()) {
                    passes::salsa(
                        self.kernel,
                        block,
                        task.ram,
                        spare.get(),
                        self.params.revisits(),
                    );
                }
            }
        }
        tasks.iter_mut().zip(&mut states).for_each(|(task, state)| self.finish(task, state));
        Ok(())
    }

    fn start(&self, task: &Task<'_>) -> Result<State, Error> {
        let mut blocks = Cells::new(self.cells() * self.lanes())?;
        let bytes = blocks.get().as_flattened_mut();
        match (self.params.mode(), self.purpose) {
            (Mode::Classic, _) => pbkdf2(task.password, task.salt, bytes),
            (_, Purpose::Prehash) => {
                pbkdf2(&hmac(b"yescrypt-prehash", task.password), task.salt, bytes)
            }
            (_, _) => pbkdf2(&hmac(b"yescrypt", task.password), task.salt, bytes),
        }
        let secret = Box::new(Zeroizing::new(bytes.as_chunks().0[0]));
        blocks.get().iter_mut().for_each(|cell| *cell = reordered(cell, PERMUTE));
        Ok(State { secret, blocks, sboxes: Vec::new() })
    }

    fn fill_sboxes(&self, state: &mut State) -> Result<(), Error> {
        state.sboxes = allocate(self.lanes(), Sboxes::new)?;
        for (block, sboxes) in state.blocks.get().chunks_mut(self.cells()).zip(&mut state.sboxes) {
            passes::salsa(self.kernel, &mut block[..2], &mut sboxes.cells, &mut [], 0);
        }
        let last_cell = reordered(&state.blocks.get()[self.cells() - 1], RESTORE);
        **state.secret = hmac(&last_cell, &state.secret[..]);
        Ok(())
    }

    fn mix_read_write(&self, tasks: &mut [Task<'_>], states: &mut [State], zero: &[Cell]) {
        let (cells, p) = (self.cells(), self.lanes());
        let total = self.params.revisits();
        let own = if self.purpose == Purpose::Rom { total } else { total / p as u64 };
        let (own, total) = (own.next_multiple_of(2), total.next_multiple_of(2));
        let share = (self.params.n() as usize / p) & !1;

        let mut writers = Vec::new();
        for (task, state) in tasks.iter_mut().zip(&mut *states) {
            // The last lane takes all that is left.
            let (even_parts, last_part) = task.ram.split_at_mut((p - 1) * share * cells);
            let parts = even_parts.chunks_mut(share * cells).chain([last_part]);
            writers.extend(state.lanes(cells, parts, task.rom));
        }
        let kernel = self.kernel;
        (self.scheduler)(&mut writers, &|lanes| passes::write(kernel, lanes, zero, own));

        let mut readers = Vec::new();
        for (task, state) in tasks.iter().zip(states) {
            readers.extend(state.lanes(cells, std::iter::repeat(&*task.ram), task.rom));
        }
        passes::read(kernel, &mut readers, total - own);
    }

    fn finish(&self, task: &mut Task<'_>, state: &mut State) {
        state.blocks.get().iter_mut().for_each(|cell| *cell = reordered(cell, RESTORE));
        let blocks = state.blocks.get().as_flattened();
        if self.params.mode() == Mode::Classic {
            return pbkdf2(task.password, blocks, task.out);
        }
        let mut first = [0; 32];
        pbkdf2(&state.secret[..], blocks, &mut first);
        if self.purpose != Purpose::Prehash {
            first = sha256(&hmac(&first, b"Client Key"));
        }
        if task.out.len() > first.len() {
            pbkdf2(&state.secret[..], blocks, task.out);
        }
        task.out.iter_mut().zip(first).for_each(|(out, byte)| *out = byte);
    }
}

impl State {
    fn lanes<'a, Ram>(
        &'a mut self,
        cells: usize,
        ram: impl Iterator<Item = Ram>,
        rom: Option<RomCells<'a>>,
    ) -> impl Iterator<Item = Lane<'a, Ram>> {
        let own = self.blocks.get().chunks_mut(cells).zip(&mut self.sboxes);
        own.zip(ram).map(move |((block, sboxes), ram)| Lane { block, sboxes, ram, rom })
    }
}
