//! Building, loading and releasing ROMs.

pub mod build;
pub mod create;
pub mod load;
pub mod measure;
pub mod memory;
pub mod nodes;
pub mod segment;
pub mod shm_keys;
pub mod sums;
pub mod users;
pub mod watcher;
