//! The installed product, on throw-away hosts. docs/testing.md says what each part covers.
#![allow(clippy::unwrap_used)]

mod authselect;
mod callers;
mod checking;
mod compliance;
mod faults;
mod fleet;
mod guest;
mod keys;
mod layouts;
mod lifecycle;
mod package;
mod policy;
mod programs;
mod rom;
mod secrets;
mod servers;
mod service;
mod switching;
mod tool;
mod writes;

/// What every test file uses.
mod prelude {
    pub use system_tests::host::{BOTH_DEBIANS, DEBIAN_12};
    pub use system_tests::libpam::hex;
    pub use system_tests::log;
    pub use system_tests::raw::{self, MATCH, as_user, ask};
    pub use system_tests::script::*;
    pub use system_tests::shell::*;
    pub use system_tests::terminal::Terminal;
    pub use yescrypt_protocol::{Action, Reply};
}
