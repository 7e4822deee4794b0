//! The accounts, the files that hold their hashes, and what those hashes need.

pub mod archives;
pub mod copies;
pub mod description;
pub mod directory;
pub mod exposure;
pub mod rescue;
mod sieve;
pub mod survey;
