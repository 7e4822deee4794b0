//! A site's ROMs and keys: the folder, its records, and attaching a loaded ROM.

mod folder;
mod name;
pub mod pages;
pub mod records;
pub mod rom;
pub mod sealed;

pub use folder::{FOLDER, FileKind, Lookup, Secrets, key_hint, no_site_key};
pub use name::Name;
pub use records::{Owner, Recipe};
