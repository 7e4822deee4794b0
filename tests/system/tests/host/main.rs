//! The installed product, on throw-away hosts. docs/testing.md says what each part covers.
#![allow(clippy::unwrap_used)]

mod ansible;
mod application_keys;
mod authselect;
mod callers;
mod checking;
mod compliance;
mod crypt_library;
mod cures;
mod damage;
mod databases;
mod directory;
mod faults;
mod fleet;
mod formats;
mod guest;
mod keys;
mod layouts;
mod lifecycle;
mod machine;
mod manual;
mod many;
mod model;
mod package;
mod plugin_packages;
mod plugins;
mod policy;
mod programs;
mod protect;
mod protect_stdin;
mod races;
mod readers;
mod recipes;
mod rom;
mod scripting;
mod sealing;
mod secrets;
mod separation;
mod servers;
mod service;
mod sickness;
mod switching;
mod together;
mod tool;
mod truth;
mod upgrades;
mod varlink;
mod watcher;
mod web_hashes;
mod web_sites;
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
    pub use system_tests::tpm::Tpm;
    pub use yescrypt_protocol::{Action, Reply};
}
