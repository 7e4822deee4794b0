//! Listing, writing, exporting and importing a site's recipes, seeds and keys.

pub mod export;
pub mod exported;
pub mod inventory;
pub mod records;
pub mod removed;
pub mod sealed;
pub mod writer;

pub use writer::Store;
