//! The hashes that applications store, as `yescryptd` and `yescryptctl` read them. The setuid
//! program does not link this crate.
#![forbid(unsafe_code)]

pub mod convert;
pub mod label;
pub mod limits;
pub mod web;
pub mod wrapping;
