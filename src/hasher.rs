//! Hashing and checking passwords.

use crate::error::{Error, require};
use crate::hash::{Digest, Hash};
use crate::kernel::Kernel;
use crate::key::Key;
use crate::mark::RomId;
use crate::memory::Memory;
use crate::params::Params;
use crate::reads::RomCells;
use crate::rom::Rom;
use crate::run::{Purpose, Run, Task};
use crate::setting::{Salt, Setting};
use crate::wipe::scrubbed;

/// Cells between the RAMs of two hashes. With none, both would fill one set of the L1 cache at the
/// same moment, and push the S-boxes out of it.
const GAP: usize = 37;

/// Computes hashes on the calling thread. It keeps its RAM, and wipes it before each call returns.
pub struct Hasher {
    kernel: Kernel,
    ram: Option<Memory>,
    wipes_later: bool,
    /// The size and number of the hashes whose RAM has not been wiped yet.
    unwiped: Option<(u64, usize)>,
}

/// One of the hashes given to [`Hasher::hash_many`].
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// The password.
    pub password: &'a [u8],
    /// The parameters and salt.
    pub setting: &'a Setting,
    /// The ROM, if the parameters name one.
    pub rom: Option<Rom<'a>>,
    /// The key. If the setting has no key mark, the result is in Openwall's encrypted form.
    pub key: Option<&'a Key>,
}

/// One of the derivations given to [`Hasher::kdf_many`].
pub struct Derivation<'a> {
    /// The password.
    pub password: &'a [u8],
    /// The salt.
    pub salt: &'a [u8],
    /// The ROM, if the parameters name one.
    pub rom: Option<Rom<'a>>,
    /// Where the result goes.
    pub out: &'a mut [u8],
}

impl Default for Hasher {
    fn default() -> Self {
        Self::new()
    }
}

impl Hasher {
    /// How many hashes with equal parameters run side by side. Each needs its own RAM.
    // A third gains nothing, because its S-boxes do not fit the L1 cache.
    pub const INTERLEAVE: usize = 2;

    /// A hasher with the fastest kernel.
    pub fn new() -> Self {
        Self::with_kernel(Kernel::best())
    }

    /// A hasher with a chosen kernel.
    pub fn with_kernel(kernel: Kernel) -> Self {
        Self { kernel, ram: None, wipes_later: false, unwiped: None }
    }

    /// A hasher for a server that replies first. Its calls leave their RAM as it is, unless the
    /// next would not overwrite it whole. **That RAM lets a guesser skip the hash,** so call
    /// [`Hasher::wipe`] before going idle. Dropping the hasher wipes it too.
    pub fn wiping_later() -> Self {
        Self { wipes_later: true, ..Self::new() }
    }

    /// Wipes what the last call has left in the RAM.
    pub fn wipe(&mut self) {
        self.ram.iter_mut().for_each(Memory::wipe);
        self.unwiped = None;
    }

    /// Chooses the kernel for the next hashes.
    pub fn set_kernel(&mut self, kernel: Kernel) {
        self.kernel = kernel;
    }

    /// The RAM that is being kept for the next hash. Dropping the hasher returns it.
    pub fn held_bytes(&self) -> u64 {
        self.ram.as_ref().map_or(0, |ram| (ram.len() - 64 * GAP) as u64)
    }

    /// Hashes a password. See [`Job`] for `rom` and `key`.
    ///
    /// A setting can ask for any amount of memory and time. If it is not trusted, check
    /// [`Params::footprint`] and [`Params::work`] first.
    pub fn hash(
        &mut self,
        password: &[u8],
        setting: &Setting,
        rom: Option<Rom<'_>>,
        key: Option<&Key>,
    ) -> Result<Hash, Error> {
        self.hash_many(&[Job { password, setting, rom, key }]).remove(0)
    }

    /// Whether `password` is the one that `hash` was made from.
    pub fn verify(
        &mut self,
        password: &[u8],
        hash: &Hash,
        rom: Option<Rom<'_>>,
        key: Option<&Key>,
    ) -> Result<bool, Error> {
        Ok(self.hash(password, hash.setting(), rom, key)?.matches(hash))
    }

    /// Hashes every job. Neighbours with equal parameters run interleaved, which is faster.
    pub fn hash_many(&mut self, jobs: &[Job<'_>]) -> Vec<Result<Hash, Error>> {
        let alike = jobs.chunk_by(|a, b| a.setting.params() == b.setting.params());
        let mut results = Vec::with_capacity(jobs.len());
        self.then_wipe(|hasher| {
            for group in alike.flat_map(|alike| alike.chunks(Self::INTERLEAVE)) {
                match hasher.hash_alike(group) {
                    Ok(hashes) => results.extend(hashes.into_iter().map(Ok)),
                    Err(error) if group.len() == 1 => results.push(Err(error)),
                    // One job's fault, or a lack of memory for both, must not fail the other.
                    Err(_) => results.extend(group.chunks(1).flat_map(|job| hasher.hash_many(job))),
                }
            }
        });
        results
    }

    /// One wipe serves a whole call, because each hash in it overwrites the RAM of the last.
    fn then_wipe<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let result = scrubbed(|| work(self));
        if !self.wipes_later {
            self.wipe();
        }
        result
    }

    fn hash_alike(&mut self, jobs: &[Job<'_>]) -> Result<Vec<Hash>, Error> {
        require(self.kernel.rounds() == 6, Error::Params("a stored hash has six pwxform rounds"))?;
        let salts = jobs.iter().map(Job::salt).collect::<Result<Vec<_>, _>>()?;
        let blank =
            |job: &Job<'_>| Hash { setting: job.setting.clone(), digest: Digest::default() };
        let mut hashes: Vec<Hash> = jobs.iter().map(blank).collect();

        let mut derivations = Vec::new();
        for ((job, salt), hash) in jobs.iter().zip(&salts).zip(&mut hashes) {
            let out = &mut hash.digest[..];
            derivations.push(Derivation { password: job.password, salt, rom: job.rom, out });
        }
        self.derive(&jobs[0].setting.params(), &mut derivations)?;
        for (job, hash) in jobs.iter().zip(&mut hashes) {
            job.key.inspect(|key| key.encrypt(&mut hash.digest[..]));
        }
        Ok(hashes)
    }

    /// yescrypt as a key derivation function: fills `out`.
    pub fn kdf(
        &mut self,
        password: &[u8],
        salt: &[u8],
        params: &Params,
        rom: Option<Rom<'_>>,
        out: &mut [u8],
    ) -> Result<(), Error> {
        self.kdf_many(params, &mut [Derivation { password, salt, rom, out }])
    }

    /// Several derivations with the same parameters, interleaved.
    pub fn kdf_many(&mut self, params: &Params, all: &mut [Derivation<'_>]) -> Result<(), Error> {
        let mut groups = all.chunks_mut(Self::INTERLEAVE);
        self.then_wipe(|hasher| groups.try_for_each(|some| hasher.derive(params, some)))
    }

    fn derive(&mut self, params: &Params, derivations: &mut [Derivation<'_>]) -> Result<(), Error> {
        let roms = derivations.iter().map(|derivation| rom_cells(params, derivation.rom));
        let roms = roms.collect::<Result<Vec<_>, _>>()?;
        let needed = params.memory().saturating_mul(derivations.len() as u64);
        let layout = Some((params.memory(), derivations.len()));
        if self.wipes_later && self.unwiped != layout {
            self.wipe();
        }
        self.unwiped = layout;
        if self.held_bytes() < needed {
            self.ram = None;
            let ram = Memory::new(needed.saturating_add(64 * GAP as u64));
            self.ram
                .insert(ram.or(Err(Error::OutOfMemory { bytes: needed }))?)
                .populate(needed as usize);
        }
        let (Some(ram), kernel) = (&mut self.ram, &self.kernel) else { return Ok(()) };
        let cells = |params: &Params| (params.memory() / 64) as usize;
        let run = |purpose: Purpose, params: Params, tasks: &mut [Task<'_>]| {
            Run { kernel, purpose, params, scheduler: &|lanes, work| work(lanes) }.run(tasks)
        };

        let mut prehashed = [[0; 32]; Self::INTERLEAVE];
        let mut tasks = Vec::new();
        let gap = if derivations.len() > 1 { 64 * GAP } else { 0 };
        let all = ram.prefix(needed as usize + gap).as_chunks_mut().0;
        let parts = all.chunks_mut(cells(params) + GAP);
        for ((derivation, ram), rom) in derivations.iter_mut().zip(parts).zip(roms) {
            let Derivation { password, salt, out, .. } = derivation;
            tasks.push(Task { password, salt, ram: &mut ram[..cells(params)], rom, out });
        }
        if let Some(small) = params.prehash() {
            let mut first = Vec::new();
            for (task, out) in tasks.iter_mut().zip(&mut prehashed) {
                first.push(Task { ram: &mut task.ram[..cells(&small)], out, ..*task });
            }
            run(Purpose::Prehash, small, &mut first)?;
            tasks.iter_mut().zip(&prehashed).for_each(|(task, hashed)| task.password = hashed);
        }
        run(Purpose::Normal, *params, &mut tasks)
    }
}

impl Job<'_> {
    /// The salt for yescrypt, once the key and the ROM are known to be the marked ones.
    fn salt(&self) -> Result<Salt, Error> {
        let salt = self.setting.true_salt(self.key)?;
        let marked = self.setting.params().nrom().and(RomId::in_salt(&salt));
        let given = self.rom.map(|rom| rom.digest().id());
        require(marked.is_none() || marked == given, Error::WrongRom)?;
        Ok(salt)
    }
}

fn rom_cells<'a>(params: &Params, rom: Option<Rom<'a>>) -> Result<Option<RomCells<'a>>, Error> {
    let Some(size) = params.rom_bytes() else { return Ok(None) };
    let rom = rom.filter(|rom| rom.bytes().len() as u64 == size).ok_or(Error::WrongRom)?;
    Ok(Some(RomCells { cells: rom.bytes().as_chunks().0, reads: rom.reads }))
}
