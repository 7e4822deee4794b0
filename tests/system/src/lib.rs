//! Tests of the installed product. Each runs as root inside a throw-away host of its own.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

pub mod application;
pub mod host;
#[allow(unsafe_code)]
pub mod libpam;
pub mod log;
pub mod manual;
pub mod raw;
pub mod script;
pub mod shell;
#[allow(unsafe_code)]
pub mod terminal;
pub mod tpm;
