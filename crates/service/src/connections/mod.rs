//! The two listening sockets and their connections. Nothing here looks inside a message.

pub mod connection;
pub mod delayed;
#[allow(unsafe_code)]
pub mod listeners;
#[allow(unsafe_code)]
pub mod socket;
pub mod table;
