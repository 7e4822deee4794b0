//! Sealing and unsealing a host's secrets, and supplying them after a boot.

pub mod files;
pub mod seal;
pub mod supply;
