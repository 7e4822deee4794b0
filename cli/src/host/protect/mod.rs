//! Protecting hashes without their passwords.

pub mod files;
mod protector;
mod scan;
pub mod stream;
pub mod undo;

pub use protector::Protector;
