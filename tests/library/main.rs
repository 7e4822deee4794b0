//! The hash library, through its public interface.
#![allow(clippy::unwrap_used)]

mod agreement;
#[cfg(target_arch = "x86_64")]
mod oracle;
mod strings;
mod vectors;
mod wiping;

use yescrypt_rom::{Kernel, Memory, Mode, Params, RomShape, build_rom};

/// The slow checkers (valgrind, qemu) set `YESCRYPT_SMALL` and leave out what needs much memory.
fn size_limit() -> u64 {
    let set = |name| std::env::var_os(name).is_some();
    match (set("YESCRYPT_SMALL"), set("YESCRYPT_SLOW")) {
        (true, _) => 4 << 20,
        (_, false) => 1 << 30,
        (_, true) => u64::MAX,
    }
}

fn kernels() -> Vec<Kernel> {
    Kernel::available(6).unwrap()
}

fn random_bytes(rng: &mut fastrand::Rng, lengths: std::ops::RangeInclusive<usize>) -> Vec<u8> {
    (0..rng.usize(lengths)).map(|_| rng.u8(..)).collect()
}

fn built(seed: &[u8], shape: RomShape, lanes: u32) -> Memory {
    let mut memory = Memory::new(shape.bytes()).unwrap();
    build_rom(&mut memory, seed, shape, lanes, &|_| ()).unwrap();
    memory
}

/// Small parameters of any mode, and for a third of them a ROM.
fn random_case(rng: &mut fastrand::Rng) -> (Params, Option<Memory>) {
    let mode = rng.choice([Mode::Classic, Mode::Worm, Mode::ReadWrite, Mode::ReadWrite]).unwrap();
    let (n, r) = (1 << rng.u32(2..=7), rng.u32(1..=9));
    let p = rng.u32(1..=(n as u32 / 4).min(7));
    let t = if mode == Mode::Classic { 0 } else { rng.u32(0..=3) };
    let params = Params::new(mode, n, r, p, t).unwrap();
    if mode != Mode::ReadWrite || rng.u8(..3) == 0 {
        return (params, None);
    }
    let shape = RomShape::new(r, 1 << rng.u32(3..=7)).unwrap();
    let rom = built(&random_bytes(rng, 0..=40), shape, rng.u32(1..=shape.nrom() as u32 / 8));
    (params.with_rom(shape.nrom()).unwrap(), Some(rom))
}
