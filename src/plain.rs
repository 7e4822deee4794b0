//! yescrypt written to be read: slow, and wiping nothing. Every kernel is tested against it.
//!
//! Integers are little-endian. A *cell* is sixteen 32-bit words and a *block* is 2r cells. During
//! the passes a cell is held permuted, `held[i] = natural[5i mod 16]`; pwxform works on that
//! order and Salsa20 on the natural one.

use std::array;

use crate::params::{Mode, Params, RomShape};
use crate::run::Purpose;
use crate::sha::{hmac, pbkdf2, sha256};

type Cell = [u32; 16];
type Block = Vec<Cell>;

/// Derives `length` bytes. `rom` must be the ROM that `params` name, or empty if they name none.
pub fn kdf(password: &[u8], salt: &[u8], params: &Params, rom: &[u8], length: usize) -> Vec<u8> {
    let rom = read_blocks(rom, params.r());
    let mut password = password.to_vec();
    if let Some(small) = params.prehash() {
        password = run(Purpose::Prehash, &password, salt, &small, &rom, 32).0;
    }
    run(Purpose::Normal, &password, salt, params, &rom, length).0
}

/// Builds a ROM, or gives `None` if it is too small for so many lanes.
pub fn rom(seed: &[u8], shape: RomShape, lanes: u32) -> Option<Vec<u8>> {
    let half = Params::new(Mode::ReadWrite, shape.nrom() / 2, shape.r(), lanes, 0).ok()?;
    let (digest, first) = run(Purpose::Rom, seed, b"yescrypt-ROMhash", &half, &[], 32);
    let (digest, second) = run(Purpose::Rom, seed, &digest, &half, &first, 32);
    let (digest, first) = run(Purpose::Rom, seed, &digest, &half, &second, 32);
    let mut rom = bytes([first, second].concat().concat());
    rom.splice(rom.len() - 48.., b"yescrypt-ROMhash".iter().copied().chain(digest));
    Some(rom)
}

/// Gives the output, and the RAM as the run left it.
fn run(
    purpose: Purpose,
    password: &[u8],
    salt: &[u8],
    params: &Params,
    rom: &[Block],
    length: usize,
) -> (Vec<u8>, Vec<Block>) {
    let (n, p) = (params.n() as usize, params.p() as usize);
    let classic = params.mode() == Mode::Classic;
    let label: &[u8] = if purpose == Purpose::Prehash { b"yescrypt-prehash" } else { b"yescrypt" };
    let mut secret = if classic { password.to_vec() } else { hmac(label, password).to_vec() };
    let mut start = vec![0; 128 * params.r() as usize * p];
    pbkdf2(&secret, salt, &mut start);
    if !classic {
        secret = start[..32].to_vec();
    }
    let mut blocks = read_blocks(&start, params.r());
    blocks.iter_mut().flatten().for_each(|cell| *cell = permuted(*cell));

    let mut ram = vec![Block::new(); n];
    let total = params.revisits();
    if params.mode() == Mode::ReadWrite {
        let own = if purpose == Purpose::Rom { total } else { total / p as u64 };
        let (own, total) = (own.next_multiple_of(2), total.next_multiple_of(2));
        let share = n / p / 2 * 2;
        let mut mixers = Vec::new();
        for (i, x) in blocks.iter_mut().enumerate() {
            let mut mixer = Mixer::pwx(&mut x[..2]);
            if i == 0 {
                secret = hmac(&bytes([natural(x[x.len() - 1])]), &secret).to_vec();
            }
            let part = &mut ram[i * share..if i == p - 1 { n } else { (i + 1) * share }];
            let reach = floor2(part.len());
            fill(x, part, true, rom, &mut mixer);
            revisit(x, &mut part[..reach], own, true, rom, &mut mixer);
            mixers.push(mixer);
        }
        for (x, mixer) in blocks.iter_mut().zip(&mut mixers) {
            revisit(x, &mut ram, total - own, false, rom, mixer);
        }
    } else {
        for x in &mut blocks {
            fill(x, &mut ram, false, &[], &mut Mixer::Salsa);
            revisit(x, &mut ram, total, false, &[], &mut Mixer::Salsa);
        }
    }

    let mut out = vec![0; length.max(32)];
    pbkdf2(&secret, &bytes(blocks.concat().into_iter().map(natural)), &mut out);
    if !classic && purpose != Purpose::Prehash {
        let client_key = hmac(&out[..32], b"Client Key");
        out[..32].copy_from_slice(&sha256(&client_key));
    }
    out.truncate(length);
    (out, ram)
}

fn fill(x: &mut [Cell], ram: &mut [Block], look_back: bool, rom: &[Block], mixer: &mut Mixer) {
    for i in 0..ram.len() {
        ram[i] = x.to_vec();
        if !rom.is_empty() && i == 0 {
            xor(x, &rom[rom.len() - 1]);
        } else if !rom.is_empty() && i % 2 == 1 {
            xor(x, &rom[index(x) % rom.len()]);
        } else if look_back && i > 1 {
            xor(x, &ram[index(x) % floor2(i) + i - floor2(i)]);
        }
        mixer.mix(x);
    }
}

fn revisit(
    x: &mut [Cell],
    ram: &mut [Block],
    count: u64,
    write: bool,
    rom: &[Block],
    mixer: &mut Mixer,
) {
    for i in 0..count {
        if !rom.is_empty() && i % 2 == 1 {
            xor(x, &rom[index(x) % rom.len()]);
        } else {
            let j = index(x) % ram.len();
            xor(x, &ram[j]);
            if write {
                ram[j] = x.to_vec();
            }
        }
        mixer.mix(x);
    }
}

enum Mixer {
    Salsa,
    Pwx { tables: [Vec<[u64; 2]>; 3], cursor: usize },
}

impl Mixer {
    /// Makes a lane's S-boxes from the first two cells of its block, which change too.
    fn pwx(x: &mut [Cell]) -> Self {
        let mut blocks = vec![Block::new(); 96];
        fill(x, &mut blocks, false, &[], &mut Self::Salsa);
        let entries: Vec<[u64; 2]> = blocks.concat().into_iter().flat_map(pairs).collect();
        Self::Pwx { tables: [512, 256, 0].map(|at| entries[at..at + 256].to_vec()), cursor: 0 }
    }

    fn mix(&mut self, block: &mut [Cell]) {
        let last = block.len() - 1;
        let mut state = [block[last]];
        let input = block.to_vec();
        for (i, cell) in input.into_iter().enumerate() {
            xor(&mut state, &[cell]);
            let (mixed, place) = match self {
                Self::Salsa => (salsa(state[0], 8), i / 2 + i % 2 * (block.len() / 2)),
                Self::Pwx { tables, cursor } => (pwxform(state[0], tables, cursor), i),
            };
            (state[0], block[place]) = (mixed, mixed);
        }
        if let Self::Pwx { .. } = self {
            block[last] = salsa(block[last], 2);
        }
    }
}

fn pwxform(cell: Cell, tables: &mut [Vec<[u64; 2]>; 3], cursor: &mut usize) -> Cell {
    let [s0, s1, s2] = tables;
    let mut pairs = pairs(cell);
    for round in 0..6 {
        for pair in &mut pairs {
            let add = s0[(pair[0] >> 4 & 255) as usize];
            let xor = s1[(pair[0] >> 36 & 255) as usize];
            for (k, word) in pair.iter_mut().enumerate() {
                *word = ((*word >> 32) * (*word & 0xffff_ffff)).wrapping_add(add[k]) ^ xor[k];
            }
            if round != 0 && round != 5 {
                s2[*cursor] = *pair;
                *cursor += 1;
            }
        }
    }
    tables.rotate_right(1);
    *cursor %= 256;
    array::from_fn(|i| (pairs[i / 4][i / 2 % 2] >> (i % 2 * 32)) as u32)
}

fn salsa(held: Cell, rounds: usize) -> Cell {
    const COLUMNS: [[usize; 4]; 4] = [[0, 4, 8, 12], [5, 9, 13, 1], [10, 14, 2, 6], [15, 3, 7, 11]];
    const ROWS: [[usize; 4]; 4] = [[0, 1, 2, 3], [5, 6, 7, 4], [10, 11, 8, 9], [15, 12, 13, 14]];
    let input = natural(held);
    let mut x = input;
    for quarters in [COLUMNS, ROWS].into_iter().cycle().take(rounds) {
        for [a, b, c, d] in quarters {
            x[b] ^= x[a].wrapping_add(x[d]).rotate_left(7);
            x[c] ^= x[b].wrapping_add(x[a]).rotate_left(9);
            x[d] ^= x[c].wrapping_add(x[b]).rotate_left(13);
            x[a] ^= x[d].wrapping_add(x[c]).rotate_left(18);
        }
    }
    permuted(array::from_fn(|i| x[i].wrapping_add(input[i])))
}

fn xor(block: &mut [Cell], other: &[Cell]) {
    block.iter_mut().flatten().zip(other.iter().flatten()).for_each(|(a, b)| *a ^= b);
}

fn index(block: &[Cell]) -> usize {
    block[block.len() - 1][0] as usize
}

fn floor2(n: usize) -> usize {
    1 << n.ilog2()
}

fn pairs(cell: Cell) -> [[u64; 2]; 4] {
    let word = |k: usize| u64::from(cell[2 * k]) | u64::from(cell[2 * k + 1]) << 32;
    array::from_fn(|j| [word(2 * j), word(2 * j + 1)])
}

fn permuted(natural: Cell) -> Cell {
    array::from_fn(|i| natural[5 * i % 16])
}

fn natural(held: Cell) -> Cell {
    array::from_fn(|i| held[13 * i % 16])
}

fn read_blocks(bytes: &[u8], r: u32) -> Vec<Block> {
    let words: Vec<u32> = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    words.as_chunks().0.chunks(2 * r as usize).map(<[Cell]>::to_vec).collect()
}

fn bytes(cells: impl IntoIterator<Item = Cell>) -> Vec<u8> {
    cells.into_iter().flatten().flat_map(u32::to_le_bytes).collect()
}
