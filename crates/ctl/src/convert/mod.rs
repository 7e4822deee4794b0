//! Converting hashes without their passwords, in the account files and in applications' tables.
//!
//! A reader gives records, [`field`] says what each password field holds, the [`converter`] gives
//! it exactly one [`outcome`], and a writer puts the new value in its place.

pub mod account_files;
pub mod converter;
pub mod rekey;
pub mod table;
#[cfg(test)]
pub mod tests;
pub mod undo;
mod work;

pub use yescrypt_hashes::convert::{field, keys, outcome, protect};
