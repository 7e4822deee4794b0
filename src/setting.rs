//! A setting: the parameters and salt of a `$y$` string.

use std::fmt;
use std::str::FromStr;

use zeroize::Zeroizing;

use crate::encoding::{read_bytes, read_number, write_bytes, write_number};
use crate::error::{Error, require};
use crate::key::Key;
use crate::mark::{AFTER_MARK, KeyId, MARK, RomId};
use crate::params::{Mode, Params};
use crate::wipe::scrubbed;

const MAX_SALT: usize = 64;
const FLAVOURS: [(Mode, u32); 3] = [(Mode::Classic, 0), (Mode::Worm, 1), (Mode::ReadWrite, 47)];

// Bits of the mask that says which optional parameters follow.
const HAS_P: u32 = 1;
const HAS_T: u32 = 2;
const HAS_ROM: u32 = 8;

pub(crate) type Salt = Zeroizing<Vec<u8>>;

/// `$y$parameters$salt`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    params: Params,
    salt: Salt,
}

impl Setting {
    /// A setting with a salt of up to 64 bytes.
    pub fn new(params: Params, salt: &[u8]) -> Result<Self, Error> {
        require(salt.len() <= MAX_SALT, Error::Params("a salt has at most 64 bytes"))?;
        Ok(Self { params, salt: salt.to_vec().into() })
    }

    /// A setting that names its ROM and its key. With neither, it is what libxcrypt would make.
    pub fn marked(
        params: Params,
        random: &[u8; 16],
        rom: Option<RomId>,
        key: Option<&Key>,
    ) -> Result<Self, Error> {
        Self::marked_with(params, random, rom, key)
    }

    /// As [`Self::marked`], with a salt of 16 bytes or more. Each mark takes 9 of the 64.
    pub fn marked_with(
        params: Params,
        salt: &[u8],
        rom: Option<RomId>,
        key: Option<&Key>,
    ) -> Result<Self, Error> {
        require(salt.len() >= AFTER_MARK, Error::Params("a marked salt has at least 16 bytes"))?;
        require(rom.is_some() == params.nrom().is_some(), Error::WrongRom)?;
        let mut salt = [rom.map(RomId::mark).as_slice().as_flattened(), salt].concat();
        require(salt.len() <= MAX_SALT, Error::Params("a salt has at most 64 bytes"))?;
        let Some(key) = key else { return Self::new(params, &salt) };
        scrubbed(|| key.decrypt(&mut salt));
        Self::new(params, &salt)?.with_key_mark(key.id())
    }

    /// The parameters.
    pub fn params(&self) -> Params {
        self.params
    }

    /// The salt as it is written, marks included.
    pub fn salt(&self) -> &[u8] {
        &self.salt
    }

    /// The key that the setting is marked with.
    pub fn key_id(&self) -> Option<KeyId> {
        KeyId::in_salt(&self.salt)
    }

    /// The ROM that the setting is marked with. Under a key, only that key reveals it.
    pub fn rom_id(&self, key: Option<&Key>) -> Option<RomId> {
        self.params.nrom()?;
        RomId::in_salt(&self.true_salt(key).ok()?)
    }

    /// The salt that [`Self::marked_with`] was given: decrypted, and without marks.
    pub fn unmarked_salt(&self, key: Option<&Key>) -> Result<Zeroizing<Vec<u8>>, Error> {
        let mut salt = self.true_salt(key)?;
        if self.params.nrom().and(RomId::in_salt(&salt)).is_some() {
            salt.drain(..MARK);
        }
        Ok(salt)
    }

    /// The setting that the same hash would have under no key.
    pub fn decrypted(&self, key: &Key) -> Result<Self, Error> {
        Ok(Self { params: self.params, salt: self.true_salt(Some(key))? })
    }

    /// The salt that yescrypt itself is given.
    pub(crate) fn true_salt(&self, key: Option<&Key>) -> Result<Salt, Error> {
        let marked = self.key_id();
        require(marked.is_none() || marked == key.map(Key::id), Error::WrongKey)?;
        let mut salt = self.without_key_mark().salt;
        key.inspect(|key| scrubbed(|| key.encrypt(&mut salt)));
        Ok(salt)
    }

    pub(crate) fn without_key_mark(&self) -> Self {
        let start = self.key_id().map_or(0, |_| MARK);
        Self { params: self.params, salt: self.salt[start..].to_vec().into() }
    }

    pub(crate) fn with_key_mark(&self, id: KeyId) -> Result<Self, Error> {
        let fits = (AFTER_MARK..=MAX_SALT - MARK).contains(&self.salt.len());
        require(fits, Error::SaltUnfitForKey)?;
        Ok(Self { params: self.params, salt: [&id.mark()[..], &self.salt].concat().into() })
    }
}

fn parse_params(text: &str) -> Result<Params, Error> {
    let text = &mut text.bytes();
    let power = |log2: u32| 1u64.checked_shl(log2).unwrap_or(0);

    let flavour = read_number(text, 0)?;
    let known = FLAVOURS.into_iter().find(|&(_, number)| number == flavour);
    let (mode, _) = known.ok_or(Error::Syntax("unknown flavour of yescrypt"))?;
    let n = power(read_number(text, 1)?);
    let r = read_number(text, 1)?;

    let mask = if text.len() == 0 { 0 } else { read_number(text, 1)? };
    let unknown = mask & !(HAS_P | HAS_T | HAS_ROM);
    require(unknown == 0, Error::Syntax("the hash has a withdrawn or unknown parameter"))?;
    let mut field =
        |bit: u32, minimum: u32| (mask & bit != 0).then(|| read_number(text, minimum)).transpose();
    let (p, t, log2_nrom) = (field(HAS_P, 2)?, field(HAS_T, 1)?, field(HAS_ROM, 1)?);
    require(text.len() == 0, Error::Syntax("the parameters have stray characters"))?;

    let params = Params::new(mode, n, r, p.unwrap_or(1), t.unwrap_or(0))?;
    log2_nrom.map_or(Ok(params), |log2| params.with_rom(power(log2)))
}

impl FromStr for Setting {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let fields = text.strip_prefix("$y$").ok_or(Error::Syntax("it does not start with $y$"))?;
        let (params, salt) = fields.split_once('$').ok_or(Error::Syntax("a field is missing"))?;
        let mut bytes = Zeroizing::new([0; MAX_SALT]);
        let length = read_bytes(salt, &mut *bytes)?;
        Self::new(parse_params(params)?, &bytes[..length])
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let params = &self.params;
        let optional = [
            (HAS_P, params.p(), 2),
            (HAS_T, params.t(), 1),
            (HAS_ROM, params.nrom().map_or(0, u64::ilog2), 1),
        ];
        let mut present = optional.into_iter().filter(|(_, value, minimum)| value >= minimum);
        let mask: u32 = present.clone().map(|(bit, ..)| bit).sum();
        let flavour = FLAVOURS.into_iter().find(|&(mode, _)| mode == params.mode());

        f.write_str("$y$")?;
        write_number(f, flavour.ok_or(fmt::Error)?.1, 0)?;
        write_number(f, params.n().ilog2(), 1)?;
        write_number(f, params.r(), 1)?;
        if mask != 0 {
            write_number(f, mask, 1)?;
        }
        present.try_for_each(|(_, value, minimum)| write_number(f, value, minimum))?;
        f.write_str("$")?;
        write_bytes(f, &self.salt)
    }
}
