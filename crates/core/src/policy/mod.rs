//! The configuration, what a hash field holds, and what a new hash should be.

pub mod config;
pub mod digests;
mod field;
pub(crate) mod method;
mod prepared;
mod scheme;
pub mod upgrade;
pub mod wrapped;

pub use field::{HashField, check_cost};
pub use method::{Method, may_cut_short};
pub use prepared::{CheckedRom, Prepared};
pub use scheme::{Policy, Scheme};
