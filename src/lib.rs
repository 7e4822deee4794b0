//! The yescrypt password hash, with its ROM and its hash encryption.
//!
//! ```
//! use yescrypt_rom::{Hash, Hasher, Params, Setting};
//!
//! let salt = [7; 16]; // Use random bytes.
//! let setting = Setting::new(Params::for_cost(1)?, &salt)?;
//! let mut hasher = Hasher::new();
//! let stored = hasher.hash(b"correct horse", &setting, None, None)?.to_string();
//!
//! let hash: Hash = stored.parse()?;
//! assert!(hasher.verify(b"correct horse", &hash, None, None)?);
//! assert!(!hasher.verify(b"wrong horse", &hash, None, None)?);
//! # Ok::<(), yescrypt_rom::Error>(())
//! ```
//!
//! A *ROM* is a large table that a password guesser must hold too. A *key* encrypts salt and
//! digest. A marked hash says which of each it needs:
//!
//! ```
//! use yescrypt_rom::{Error, Hasher, Key, Memory, Params, Rom, RomShape, Setting, build_rom};
//!
//! let shape = RomShape::fit(8 << 20)?;
//! let mut memory = Memory::new(shape.bytes())?;
//! build_rom(&mut memory, b"a secret seed", shape, 112, &|_fraction| ())?;
//! let rom = Rom::new(&memory)?;
//! let key = Key::new(&[1; 32])?;
//!
//! let params = Params::for_rom(shape, 1 << 20)?;
//! let setting = Setting::marked(params, &[7; 16], Some(rom.digest().id()), Some(&key))?;
//! let mut hasher = Hasher::new();
//! let hash = hasher.hash(b"correct horse", &setting, Some(rom), Some(&key))?;
//!
//! assert!(hasher.verify(b"correct horse", &hash, Some(rom), Some(&key))?);
//! let without_rom = hasher.verify(b"correct horse", &hash, None, Some(&key));
//! assert_eq!(without_rom, Err(Error::WrongRom));
//! # Ok::<(), Error>(())
//! ```
//!
//! The crate is for Linux. It starts threads only in [`build_rom`], and has no global state.

mod encoding;
mod error;
mod hash;
mod hasher;
mod kernel;
mod key;
mod mark;
mod memory;
mod params;
mod passes;
pub mod plain;
#[cfg(target_arch = "x86_64")]
mod processor;
mod reads;
mod rom;
mod run;
mod setting;
mod sha;
mod wipe;

pub use encoding::{from_hex, to_hex};
pub use error::Error;
pub use hash::Hash;
pub use hasher::{Derivation, Hasher, Job};
pub use kernel::Kernel;
pub use key::Key;
pub use mark::{KeyId, RomId};
pub use memory::Memory;
pub use params::{Mode, Params, RomShape};
pub use reads::RomReads;
pub use rom::{Rom, RomDigest, build_rom, build_rom_on};
pub use setting::Setting;
pub use sha::sha256;
pub use wipe::wipe_stack;
