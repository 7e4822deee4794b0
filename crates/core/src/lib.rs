//! What `yescrypt-helper`, `yescryptd` and `yescryptctl` share.
//!
//! Start reading at [`requests`]. Only [`sys`] may use `unsafe`. No path can be overridden.
#![allow(missing_docs, reason = "only this project uses it, and most names say it all")]

#[forbid(unsafe_code)]
pub mod accounts;
#[cfg(feature = "extras")]
#[forbid(unsafe_code)]
pub mod extras;
mod fault;
pub mod fields;
pub mod files;
pub mod log;
#[forbid(unsafe_code)]
pub mod policy;
#[forbid(unsafe_code)]
pub mod requests;
#[forbid(unsafe_code)]
pub mod secrets;
pub mod size;
#[allow(unsafe_code)]
pub mod sys;

pub use fault::{Context, Fault, FaultKind, Result};
pub use sys::Bytes;
