//! Wrapped hashes: an old hash made the password of a `$y$` one. docs/formats.md has the format.

use yescrypt_rom::{Key, Params, Setting};

use super::{Method, digests};
use crate::sys::crypt;
use crate::{Bytes, Result, fault};

/// What follows any ROM mark in the salt. It is written `WRAPPED.yes1`.
pub const MARK: [u8; 9] = [0x62, 0xc7, 0x6c, 0x1b, 0xf4, 0x00, 0xbe, 0x8a, 0x0f];

/// What a wrapped hash keeps of the old one.
pub struct Wrapped {
    /// The old hash's method, cost and salt, as `crypt()` or [`digests::hash`] takes them.
    pub setting: Bytes,
}

impl Wrapped {
    /// `None` for a hash that wraps nothing, or without the key that would show it.
    pub fn of(setting: &Setting, key: Option<&Key>) -> Option<Self> {
        let salt = setting.unmarked_salt(key).ok()?;
        let old = salt.strip_prefix(&MARK)?.split(|&byte| byte == 0).next()?;
        Some(Self { setting: old.to_vec().into() })
    }

    pub fn method(&self) -> Method {
        Method::of(&self.setting)
    }

    /// The old method's cost, if it is of yescrypt's kind.
    pub fn params(&self) -> Option<Params> {
        self.method().params(&self.setting)?
    }

    /// The outer hash's password. Nobody can type a NUL, so a leaked old hash is no password.
    pub fn around(old_hash: &[u8]) -> Bytes {
        [b"\0", old_hash].concat().into()
    }

    /// The outer hash's password, from what was typed.
    pub fn password(&self, typed: &[u8]) -> Result<Bytes> {
        if let Some(old_hash) = digests::hash(typed, &self.setting) {
            return Ok(Self::around(&old_hash));
        }
        let readable = self.method().params(&self.setting) != Some(None);
        let old_hash =
            readable.then(|| crypt::hash(typed, &self.setting)).flatten().ok_or_else(|| {
                fault!(System, "libcrypt cannot compute the old hash that this one wraps")
                    .cure("free some memory, or install a libcrypt that has its method")
            })?;
        Ok(Self::around(&old_hash))
    }
}
