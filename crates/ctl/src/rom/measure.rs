//! Measuring hashes under load, for `bench` and `tune`.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use yescrypt_core::size::Size;
use yescrypt_core::{Result, fault};
use yescrypt_rom::{Derivation, Hasher, Kernel, Memory, Params, Rom, RomShape};

use super::build::{LANES, build, fit};
use super::memory::check_plain_room;

/// A ROM in this process's own memory, from a public seed.
pub fn scratch_rom(size: Size) -> Result<(RomShape, Memory)> {
    let shape = fit(size)?;
    check_plain_room("the ROM", shape.bytes())?;
    let mut memory = Memory::new(shape.bytes())?;
    build(&mut memory, b"for measuring", shape, LANES.min(shape.nrom() as u32 / 8))?;
    Ok((shape, memory))
}

/// How the hashes are run.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// One at a time in reused memory.
    Single,
    /// In pairs in reused memory, as `yescryptd` does under load.
    Interleaved,
    /// One at a time in new memory, as the setuid helper does.
    Fresh,
}

#[derive(Clone, Copy)]
pub struct Load<'a> {
    pub kernel: Kernel,
    pub params: Params,
    pub rom: Option<Rom<'a>>,
    pub threads: usize,
    pub style: Style,
}

pub struct Measured {
    /// Hashes a second, over all threads.
    pub rate: f64,
    /// In seconds, sorted.
    latencies: Vec<f64>,
}

impl Measured {
    pub fn percentile(&self, fraction: f64) -> f64 {
        self.latencies[((self.latencies.len() - 1) as f64 * fraction).round() as usize]
    }

    pub fn mean(&self) -> f64 {
        self.latencies.iter().sum::<f64>() / self.latencies.len() as f64
    }
}

impl Load<'_> {
    fn at_once(&self) -> usize {
        if self.style == Style::Interleaved { Hasher::INTERLEAVE } else { 1 }
    }

    pub fn memory(&self) -> u64 {
        self.params.memory().saturating_mul((self.threads * self.at_once()) as u64)
    }

    pub fn measure(&self, duration: Duration) -> Result<Measured> {
        check_plain_room("hashing", self.memory())?;
        let each: Result<Vec<Vec<f64>>> = thread::scope(|scope| {
            let threads: Vec<_> =
                (0..self.threads).map(|_| scope.spawn(|| self.one_thread(duration))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().or(Err(fault!(System, "a thread failed")))?)
                .collect()
        });
        let each = each?;
        let rate = each
            .iter()
            .map(|times| (times.len() * self.at_once()) as f64 / times.iter().sum::<f64>())
            .sum();
        let mut latencies = each.concat();
        latencies.sort_by(f64::total_cmp);
        Ok(Measured { rate, latencies })
    }

    fn one_thread(&self, duration: Duration) -> Result<Vec<f64>> {
        // No password is used twice, or the cache would already hold the ROM blocks that it reads.
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let mut hasher = Hasher::with_kernel(self.kernel);
        let mut once = || -> Result<f64> {
            let mut work = [(); Hasher::INTERLEAVE]
                .map(|()| (NEXT.fetch_add(1, Ordering::Relaxed).to_le_bytes(), [0; 32]));
            let some = work.iter_mut().take(self.at_once());
            let mut some: Vec<_> = some
                .map(|(password, out)| Derivation { password, salt: b"salt", rom: self.rom, out })
                .collect();
            let start = Instant::now();
            hasher.kdf_many(&self.params, &mut some)?;
            if self.style == Style::Fresh {
                hasher = Hasher::with_kernel(self.kernel);
            }
            Ok(start.elapsed().as_secs_f64())
        };
        if self.style != Style::Fresh {
            once()?;
        }
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.is_empty() || start.elapsed() < duration {
            times.push(once()?);
        }
        Ok(times)
    }
}
