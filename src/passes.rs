//! The two passes over memory, Fill and Revisit, in terms of a kernel's block mix.

use std::ops::Range;

use crate::kernel::{Cell, Kernel, Sboxes, Step};
use crate::reads::RomCells;

/// One lane of a read-write run. `Ram` is its own part of the RAM, or later all of it, shared.
pub(crate) struct Lane<'a, Ram> {
    pub block: &'a mut [Cell],
    pub sboxes: &'a mut Sboxes,
    pub ram: Ram,
    pub rom: Option<RomCells<'a>>,
}

pub(crate) type Writer<'a> = Lane<'a, &'a mut [Cell]>;
pub(crate) type Reader<'a> = Lane<'a, &'a [Cell]>;

fn index(block: &[Cell]) -> usize {
    u32::from_le_bytes(block[block.len() - 1].as_chunks().0[0]) as usize
}

fn floor2(n: usize) -> usize {
    1 << n.ilog2()
}

/// Cuts memory into blocks.
#[derive(Clone, Copy)]
struct Blocks {
    cells: usize,
}

impl Blocks {
    fn at(self, i: usize) -> Range<usize> {
        i * self.cells..(i + 1) * self.cells
    }

    /// The block that `by` selects among `count`, a power of two.
    fn picked(self, by: &[Cell], count: usize) -> Range<usize> {
        self.at(index(by) & (count - 1))
    }

    /// One of the latest blocks before block `i`.
    fn earlier(self, by: &[Cell], i: usize) -> Range<usize> {
        self.at((index(by) & (floor2(i) - 1)) + i - floor2(i))
    }
}

/// Fills the lanes' RAM, then revisits it `revisits` times, writing. `zero` is a block of zeros.
pub(crate) fn write(kernel: &Kernel, lanes: &mut [Writer<'_>], zero: &[Cell], revisits: u64) {
    for group in lanes.chunks_mut(2) {
        match group {
            [a, b] if a.ram.len() == b.ram.len() => write_in_step(kernel, [a, b], zero, revisits),
            _ => group.iter_mut().for_each(|lane| write_in_step(kernel, [lane], zero, revisits)),
        }
    }
}

fn write_in_step<const LANES: usize>(
    kernel: &Kernel,
    mut lanes: [&mut Writer<'_>; LANES],
    zero: &[Cell],
    revisits: u64,
) {
    let blocks = Blocks { cells: zero.len() };
    let n = lanes[0].ram.len() / blocks.cells;
    let nrom = lanes[0].rom.map_or(0, |rom| rom.cells.len() / blocks.cells);

    for lane in &mut lanes {
        lane.ram[blocks.at(0)].copy_from_slice(lane.block);
    }
    for i in 0..n {
        kernel.mix_pwx(lanes.each_mut().map(|lane| {
            let (filled, empty) = lane.ram.split_at_mut(blocks.at(i).end);
            let from = &filled[blocks.at(i)];
            let with = match lane.rom {
                Some(rom) if i == 0 => rom.block(nrom - 1, blocks.cells),
                Some(rom) if i & 1 == 1 => rom.block(index(from) & (nrom - 1), blocks.cells),
                _ if i > 1 => &filled[blocks.earlier(from, i)],
                _ => zero,
            };
            let to = empty.get_mut(blocks.at(0)).unwrap_or(lane.block);
            (Step::Copy { from, with, to }, &mut *lane.sboxes)
        }));
    }
    for i in 0..revisits {
        kernel.mix_pwx(lanes.each_mut().map(|Lane { block, sboxes, ram, rom }| {
            let step = match rom {
                Some(rom) if i & 1 == 1 => {
                    Step::Read { with: rom.block(index(block) & (nrom - 1), blocks.cells), block }
                }
                _ => Step::Write { with: &mut ram[blocks.picked(block, floor2(n))], block },
            };
            (step, &mut **sboxes)
        }));
    }
}

/// Revisits the whole RAM `revisits` times, without writing.
pub(crate) fn read(kernel: &Kernel, lanes: &mut [Reader<'_>], revisits: u64) {
    for group in lanes.chunks_mut(2) {
        match group {
            [a, b] if a.sboxes.in_step_with(b.sboxes) => read_in_step(kernel, [a, b], revisits),
            _ => group.iter_mut().for_each(|lane| read_in_step(kernel, [lane], revisits)),
        }
    }
}

fn read_in_step<const LANES: usize>(
    kernel: &Kernel,
    mut lanes: [&mut Reader<'_>; LANES],
    revisits: u64,
) {
    let blocks = Blocks { cells: lanes[0].block.len() };
    for i in 0..revisits {
        kernel.mix_pwx(lanes.each_mut().map(|Lane { block, sboxes, ram, rom }| {
            let with = match rom {
                Some(rom) if i & 1 == 1 => {
                    rom.block(index(block) & (rom.cells.len() / blocks.cells - 1), blocks.cells)
                }
                _ => &ram[blocks.picked(block, ram.len() / blocks.cells)],
            };
            (Step::Read { block, with }, &mut **sboxes)
        }));
    }
}

/// Both passes with MixSalsa: the classic and WORM modes, and filling S-boxes.
pub(crate) fn salsa(
    kernel: &Kernel,
    block: &mut [Cell],
    ram: &mut [Cell],
    scratch: &mut [Cell],
    revisits: u64,
) {
    let blocks = Blocks { cells: block.len() };
    let n = ram.len() / blocks.cells;
    for saved in ram.chunks_mut(blocks.cells) {
        saved.copy_from_slice(block);
        kernel.mix_salsa(saved, block);
    }
    for _ in 0..revisits {
        let with = ram[blocks.picked(block, n)].as_flattened();
        let sum = block.as_flattened().iter().zip(with).map(|(a, b)| a ^ b);
        scratch.as_flattened_mut().iter_mut().zip(sum).for_each(|(byte, sum)| *byte = sum);
        kernel.mix_salsa(scratch, block);
    }
}
