//! Mixing one block: the only code that differs between processors, and the choice among them.
#![allow(unsafe_code)]

mod entry;
mod lane;
mod mix;
#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
mod neon;
mod portable;
#[cfg(target_arch = "x86_64")]
mod tracked;
#[cfg(target_arch = "x86_64")]
mod vectors;
#[cfg(target_arch = "x86_64")]
mod x86;

use crate::error::Error;
pub use entry::Kernel;
pub(crate) use lane::{Cell, Sboxes, Step};

impl Kernel {
    /// The fastest kernel for this processor.
    pub fn best() -> Self {
        Self::all::<6>()[0]
    }

    /// Every kernel that this processor can run, fastest first.
    ///
    /// Hashes use six `rounds` of pwxform. Four, two and one exist only for measurement.
    pub fn available(rounds: u32) -> Result<Vec<Self>, Error> {
        match rounds {
            6 => Ok(Self::all::<6>()),
            4 => Ok(Self::all::<4>()),
            2 => Ok(Self::all::<2>()),
            1 => Ok(Self::all::<1>()),
            _ => Err(Error::Params("pwxform rounds must be 6, 4, 2 or 1")),
        }
    }

    /// The kernel with this name, if this processor can run it.
    pub fn named(name: &str) -> Option<Self> {
        Self::all::<6>().into_iter().find(|kernel| kernel.name == name)
    }

    fn all<const ROUNDS: u32>() -> Vec<Self> {
        let mut kernels = Vec::new();
        #[cfg(target_arch = "x86_64")]
        kernels.extend(x86::kernels::<ROUNDS>());
        #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
        kernels.push(Self::of::<neon::Neon, ROUNDS>("neon"));
        kernels.push(Self::of::<portable::Portable, ROUNDS>("portable"));
        kernels
    }
}
