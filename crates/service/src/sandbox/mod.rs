//! The process that parses and hashes applications' calls. Start at [`process`].
//!
//! A sandbox serves the callers who are in one set of groups. It opens those groups' keys and
//! attaches the ROMs. Then it gives up root and the right to open anything, and only then does it
//! read a call. It never has a client's socket, since the service passes bytes both ways.
#![forbid(unsafe_code)]

mod answers;
pub mod channel;
pub mod keyring;
mod member;
pub mod process;
mod stored;
