//! Cost parameters, checked when they are made.

use crate::error::{Error, require};
use crate::kernel::Sboxes;

/// The three flavours of yescrypt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// Plain scrypt.
    Classic,
    /// scrypt with a time parameter: write once, read many.
    Worm,
    /// What everybody means by yescrypt.
    ReadWrite,
}

/// A valid set of parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Params {
    mode: Mode,
    n: u64,
    r: u32,
    p: u32,
    t: u32,
    nrom: Option<u64>,
}

fn rule(holds: bool, text: &'static str) -> Result<(), Error> {
    require(holds, Error::Params(text))
}

fn check_nrom(nrom: u64) -> Result<(), Error> {
    let valid = nrom.is_power_of_two() && (2..=1 << 31).contains(&nrom);
    rule(valid, "NROM must be a power of two from 2 to 2^31")
}

impl Params {
    /// `n` blocks of 128·`r` bytes, in `p` lanes, with extra time `t`.
    pub fn new(mode: Mode, n: u64, r: u32, p: u32, t: u32) -> Result<Self, Error> {
        let n_valid = n.is_power_of_two() && (4..=1 << 31).contains(&n);
        rule(n_valid, "N must be a power of two from 4 to 2^31")?;
        rule(r > 0 && p > 0, "r and p must be at least 1")?;
        rule(u64::from(r) * u64::from(p) < 1 << 30, "r times p must be below 2^30")?;
        rule(t <= 1 << 30, "t must be at most 2^30")?;
        rule(mode != Mode::Classic || t == 0, "classic scrypt has no t")?;
        let lanes_fit = mode != Mode::ReadWrite || n / u64::from(p) >= 4;
        rule(lanes_fit, "each lane needs at least 4 blocks")?;
        Ok(Self { mode, n, r, p, t, nrom: None })
    }

    /// libxcrypt's cost factor, from 1 (1 MiB) to 11 (1 GiB). Its default is 5 (16 MiB).
    pub fn for_cost(cost: u32) -> Result<Self, Error> {
        rule((1..=11).contains(&cost), "the cost must be from 1 to 11")?;
        Self::for_memory(1 << (19 + cost))
    }

    /// Parameters that use `bytes` of RAM, or a little less. A power of two gives libxcrypt's.
    pub fn for_memory(bytes: u64) -> Result<Self, Error> {
        rule(bytes >= 4096, "a hash needs at least 4 KiB of RAM")?;
        let widest_block = if bytes <= 2 << 20 { 128 * 8 } else { 128 * 32 };
        let n = (bytes / widest_block).next_power_of_two();
        Self::new(Mode::ReadWrite, n, (bytes / 128 / n) as u32, 1, 0)
    }

    /// Parameters for a ROM, with the least N whose RAM reaches `bytes`.
    pub fn for_rom(shape: RomShape, bytes: u64) -> Result<Self, Error> {
        let n = bytes.div_ceil(128 * u64::from(shape.r())).next_power_of_two();
        Self::new(Mode::ReadWrite, n.max(4), shape.r(), 1, 0)?.with_rom(shape.nrom())
    }

    /// The same, reading a ROM of `nrom` blocks.
    pub fn with_rom(self, nrom: u64) -> Result<Self, Error> {
        rule(self.mode == Mode::ReadWrite, "only the read-write mode takes a ROM")?;
        check_nrom(nrom)?;
        Ok(Self { nrom: Some(nrom), ..self })
    }

    /// The same, with extra time `t`.
    pub fn with_time(self, t: u32) -> Result<Self, Error> {
        let timed = Self::new(self.mode, self.n, self.r, self.p, t)?;
        Ok(Self { nrom: self.nrom, ..timed })
    }

    /// The flavour.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Blocks of RAM.
    pub fn n(&self) -> u64 {
        self.n
    }

    /// A block's size, in units of 128 bytes.
    pub fn r(&self) -> u32 {
        self.r
    }

    /// Lanes.
    pub fn p(&self) -> u32 {
        self.p
    }

    /// Extra time.
    pub fn t(&self) -> u32 {
        self.t
    }

    /// Blocks of ROM.
    pub fn nrom(&self) -> Option<u64> {
        self.nrom
    }

    /// The size of the ROM that these parameters read.
    pub fn rom_bytes(&self) -> Option<u64> {
        self.nrom.map(|nrom| self.blocks(nrom))
    }

    /// Bytes of RAM: 128·r·N.
    pub fn memory(&self) -> u64 {
        self.blocks(self.n)
    }

    /// All that one hash allocates. With a large p this is far more than [`Self::memory`].
    pub fn footprint(&self) -> u64 {
        self.memory().saturating_add(self.lane_bytes())
    }

    /// Bytes mixed by one hash, to which its time is roughly proportional.
    pub fn work(&self) -> u64 {
        let p = u64::from(self.p);
        let blocks = match self.mode {
            Mode::ReadWrite => self.n + self.revisits() * p,
            Mode::Classic | Mode::Worm => (self.n + self.revisits()).saturating_mul(p),
        };
        // A lane's own bytes go through SHA-256 and Salsa20/8, which are much slower.
        self.blocks(blocks).saturating_add(self.lane_bytes().saturating_mul(8))
    }

    fn blocks(&self, count: u64) -> u64 {
        count.saturating_mul(128 * u64::from(self.r))
    }

    fn lane_bytes(&self) -> u64 {
        let p = u64::from(self.p);
        self.blocks(p + 2) + p * size_of::<Sboxes>() as u64
    }

    /// Blocks that each lane mixes after its RAM is filled, before rounding.
    pub(crate) fn revisits(&self) -> u64 {
        let (n, t) = (self.n, u64::from(self.t));
        let share = n / u64::from(self.p);
        match (self.mode, t) {
            (Mode::ReadWrite, 0) => share.div_ceil(3),
            (Mode::ReadWrite, 1) => (2 * share).div_ceil(3),
            (Mode::ReadWrite, _) => share * (t - 1),
            (_, 0) => n,
            (_, 1) => n + n / 2,
            (_, _) => n * t,
        }
    }

    /// The small first run that a large hash gets.
    pub(crate) fn prehash(&self) -> Option<Self> {
        let share = self.n / u64::from(self.p);
        let large = share >= 256 && share * u64::from(self.r) >= 131_072;
        (self.mode == Mode::ReadWrite && large).then_some(Self { n: self.n / 64, t: 0, ..*self })
    }
}

/// A ROM's block size and number of blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RomShape {
    r: u32,
    nrom: u64,
}

impl RomShape {
    /// `nrom` blocks of 128·`r` bytes.
    pub fn new(r: u32, nrom: u64) -> Result<Self, Error> {
        check_nrom(nrom)?;
        require((1..1 << 24).contains(&r), Error::Params("a ROM's r must be from 1 to 2^24"))?;
        Ok(Self { r, nrom })
    }

    /// The largest ROM within `bytes` whose r is from 9 to 32, shaped as by Openwall's `initrom`.
    pub fn fit(bytes: u64) -> Result<Self, Error> {
        let units = bytes / 128;
        require(
            units >= 32,
            Error::Params("that is too small for a ROM, which needs at least 4 KiB"),
        )?;
        let log2_nrom = units.ilog2() - 4;
        let r = (units >> log2_nrom) as u32;
        let halve = u32::from(r & 1 == 0 && r >= 18);
        Self::new(r >> halve, 1 << (log2_nrom + halve))
    }

    /// A block's size, in units of 128 bytes.
    pub fn r(&self) -> u32 {
        self.r
    }

    /// The number of blocks.
    pub fn nrom(&self) -> u64 {
        self.nrom
    }

    /// The size in bytes.
    pub fn bytes(&self) -> u64 {
        128 * u64::from(self.r) * self.nrom
    }

    /// Checks that the ROM can be built in this many lanes.
    pub fn check_lanes(&self, lanes: u32) -> Result<(), Error> {
        self.half(lanes).map(drop)
    }

    pub(crate) fn half(&self, lanes: u32) -> Result<Params, Error> {
        let fits = lanes > 0 && self.nrom / 8 >= u64::from(lanes);
        require(fits, Error::Params("a ROM needs at least one lane, and 8 blocks for each"))?;
        Params::new(Mode::ReadWrite, self.nrom / 2, self.r, lanes, 0)
    }
}
