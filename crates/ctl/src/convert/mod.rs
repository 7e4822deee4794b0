//! Protecting hashes without their passwords.

pub mod directory;
pub mod files;
pub mod ldif;
mod protector;
pub mod rekey;
pub mod scan;
pub mod stream;
pub mod undo;

pub use protector::Protector;
