//! A buffer for secrets whose length is not known in advance.

use std::io::{self, Write};

use yescrypt_core::Bytes;

/// Unlike a `Vec`, it leaves no unwiped copy behind when it grows.
#[derive(Default)]
pub struct Wiped(pub Bytes);

impl Wiped {
    pub fn reserve(&mut self, more: usize) {
        if self.0.capacity() - self.0.len() < more {
            let mut larger = Bytes::from(Vec::with_capacity(2 * self.0.len() + more));
            larger.extend_from_slice(&self.0);
            self.0 = larger;
        }
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len());
        self.0.extend_from_slice(bytes);
    }
}

impl Write for Wiped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.extend(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
