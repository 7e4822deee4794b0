//! The site key, and the cipher that it applies to salts and digests.

use std::fmt;
use std::mem::ManuallyDrop;

use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::error::Error;
use crate::mark::KeyId;
use crate::memory::Memory;
use crate::wipe::scrubbed;
use crate::{encoding, sha};

/// A 256-bit key, on a page of its own that is left out of core dumps and wiped on drop.
pub struct Key {
    bytes: Memory,
    id: KeyId,
}

impl Key {
    /// Copies a key. Fails only for want of memory.
    pub fn new(bytes: &[u8; 32]) -> Result<Self, Error> {
        let mut page = Memory::new(32)?;
        scrubbed(|| {
            page.copy_from_slice(bytes);
            let id = KeyId::of(&sha::hmac(bytes, b"pam_yescrypt key id"));
            Ok(Self { bytes: page, id })
        })
    }

    /// Reads 64 hex digits.
    pub fn from_hex(text: &str) -> Result<Self, Error> {
        let mut bytes = Zeroizing::new([0; 32]);
        encoding::from_hex(text, &mut *bytes).or(Err(Error::Syntax("a key is 64 hex digits")))?;
        Self::new(&bytes)
    }

    /// The id by which marked hashes name this key.
    pub fn id(&self) -> KeyId {
        self.id
    }

    /// The secret itself, for storing it.
    pub fn expose(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn encrypt(&self, data: &mut [u8]) {
        (0..6).for_each(|round| self.feistel(round, data));
    }

    pub(crate) fn decrypt(&self, data: &mut [u8]) {
        (0..6).rev().for_each(|round| self.feistel(round, data));
    }

    /// One round on at most 64 bytes. An odd last byte gives each half a nibble.
    ///
    /// Interleaving a salt's rounds with a digest's gains nothing.
    fn feistel(&self, round: u8, data: &mut [u8]) {
        let (length, half) = (data.len() as u8, data.len() / 2);
        let (left, rest) = data.split_at_mut(half);
        let (right, odd) = rest.split_at_mut(half);
        let (source, target, source_nibble) =
            if round & 1 == 0 { (left, right, 0x0f) } else { (right, left, 0xf0) };

        // Every caller wipes the stack, so its own wiping would only cost time.
        let mut sha = ManuallyDrop::new(Sha256::new_with_prefix([0, 32, length, round]));
        sha.update(self.expose());
        sha.update(source);
        odd.iter().for_each(|byte| sha.update([byte & source_nibble]));
        let pad = sha.finalize_reset();

        target.iter_mut().zip(&pad).for_each(|(byte, pad)| *byte ^= pad);
        odd.iter_mut().for_each(|byte| *byte ^= pad[half] & !source_nibble);
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({})", self.id)
    }
}
