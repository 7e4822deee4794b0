//! A site's recipes, seeds and keys: plain, sealed, set aside and exported.

pub mod export;
pub mod exported;
pub mod inventory;
mod memory;
pub mod records;
pub mod removed;
pub mod secret;
pub mod tpm;
pub mod vault;
pub mod writer;

pub use writer::Store;
