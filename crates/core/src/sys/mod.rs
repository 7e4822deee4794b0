//! Safe wrappers of what `std` and `nix` lack. They decide nothing.

mod basics;
pub mod crypt;
pub mod nss;
pub mod process;
pub mod sandbox;
pub mod shm;
pub mod xattr;

pub use basics::{Bytes, checked, prefetch, random, whole_file_write_lock};
