//! The ROM: its shape, building it in given memory, and recognising a finished one.

use std::num::NonZero;
use std::str::FromStr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering, fence};
use std::{fmt, thread};

use crate::encoding::{from_hex, to_hex};
use crate::error::{Error, require};
use crate::kernel::{Cell, Kernel};
use crate::mark::RomId;
use crate::params::RomShape;
use crate::passes::Writer;
use crate::reads::{RomCells, RomReads};
use crate::run::{Purpose, Run, Scheduler, Task};
use crate::wipe::scrubbed;

/// A finished ROM ends with this tag and its digest.
const TAG: &[u8; 16] = b"yescrypt-ROMhash";
const TRAILER: usize = 48;

/// What identifies a ROM. It follows from the seed, the shape and the number of lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RomDigest(pub [u8; 32]);

impl RomDigest {
    /// The id by which marked hashes name the ROM.
    pub fn id(&self) -> RomId {
        RomId::of(&self.0)
    }
}

impl fmt::Display for RomDigest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        to_hex(&self.0, &mut text);
        f.write_str(&text)
    }
}

impl FromStr for RomDigest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut digest = [0; 32];
        from_hex(text, &mut digest).map(|()| Self(digest))
    }
}

/// Memory that holds a finished ROM.
#[derive(Clone, Copy)]
pub struct Rom<'a> {
    bytes: &'a [u8],
    digest: &'a [u8; 32],
    pub(crate) reads: Option<&'a RomReads>,
}

impl<'a> Rom<'a> {
    /// Checks that `bytes` end in a ROM's trailer. The rest is not read.
    pub fn new(bytes: &'a [u8]) -> Result<Self, Error> {
        let (body, digest) = bytes.split_last_chunk().ok_or(Error::NotARom)?;
        require(body.ends_with(TAG), Error::NotARom)?;
        Ok(Self { bytes, digest, reads: None })
    }

    /// The same ROM, for one hash whose reads are to be noted.
    pub fn noting(self, reads: &'a RomReads) -> Self {
        Self { reads: Some(reads), ..self }
    }

    /// The digest in the trailer.
    pub fn digest(&self) -> RomDigest {
        RomDigest(*self.digest)
    }

    /// The whole ROM.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }
}

/// Builds a ROM in `memory`, which must have exactly its size, on all cores.
///
/// The number of `lanes` changes the contents, so keep it with the seed; Openwall's `initrom` uses
/// 112. `progress` is told the fraction done. The trailer is written last, so an interrupted
/// build is never taken for a ROM.
pub fn build_rom(
    memory: &mut [u8],
    seed: &[u8],
    shape: RomShape,
    lanes: u32,
    progress: &(dyn Fn(f64) + Sync),
) -> Result<RomDigest, Error> {
    let threads = thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN);
    build_rom_on(threads, memory, seed, shape, lanes, progress)
}

/// As [`build_rom`], on a given number of threads. That number does not change the contents.
pub fn build_rom_on(
    threads: NonZero<usize>,
    memory: &mut [u8],
    seed: &[u8],
    shape: RomShape,
    lanes: u32,
    progress: &(dyn Fn(f64) + Sync),
) -> Result<RomDigest, Error> {
    let params = shape.half(lanes)?;
    let size = memory.len();
    require(size as u64 == shape.bytes(), Error::Params("the memory must have the ROM's size"))?;
    memory[size - TRAILER..].fill(0);

    let done = AtomicU64::new(0);
    let scheduler: Scheduler<'_> = &|all, work| {
        in_pairs(threads, all, &|pair| {
            work(pair);
            let done = done.fetch_add(pair.len() as u64, Ordering::Relaxed) + pair.len() as u64;
            progress(done as f64 / (3.0 * f64::from(lanes)));
        });
    };
    let run = Run { kernel: &Kernel::best(), purpose: Purpose::Rom, params, scheduler };
    let pass = |salt: &[u8], ram: &mut [Cell], rom: Option<&[Cell]>| {
        let (mut digest, rom) = ([0; 32], rom.map(|cells| RomCells { cells, reads: None }));
        run.run(&mut [Task { password: seed, salt, ram, rom, out: &mut digest }]).map(|()| digest)
    };
    let (first, second) = memory.as_chunks_mut().0.split_at_mut(size / 128);
    let digest = scrubbed(|| {
        let digest = pass(TAG, first, None)?;
        let digest = pass(&digest, second, Some(first))?;
        pass(&digest, first, Some(second))
    })?;

    // Another process may be watching for the trailer.
    fence(Ordering::SeqCst);
    memory[size - TRAILER..].copy_from_slice(&[&TAG[..], &digest].concat());
    Ok(RomDigest(digest))
}

/// Hands out the lanes two at a time. If a thread cannot be started, the others do its share.
fn in_pairs(
    threads: NonZero<usize>,
    lanes: &mut [Writer<'_>],
    work: &(dyn Fn(&mut [Writer<'_>]) + Sync),
) {
    let threads = threads.get().min(lanes.len().div_ceil(2));
    // From the end, because the last lane is the longest.
    let queue = Mutex::new(lanes.rchunks_mut(2));
    let next = || queue.lock().ok()?.next();
    let worker = || scrubbed(|| std::iter::from_fn(next).for_each(work));
    thread::scope(|scope| {
        for _ in 1..threads {
            let _ = thread::Builder::new().spawn_scoped(scope, worker);
        }
        worker();
    });
}
