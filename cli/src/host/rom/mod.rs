//! Building, loading and releasing ROMs.

pub mod build;
pub mod load;
pub mod memory;
pub mod segment;
pub mod users;
