//! The administrator's tool for pam_yescrypt. docs/architecture.md says what each folder does.

mod accounts;
mod application;
mod commands;
mod conf;
mod convert;
mod pam;
mod plan;
mod rom;
mod status;
mod store;
mod system;
mod ui;
mod units;

pub use commands::main;
/// The reader and the writer of tables, for the fuzzer.
pub use convert::table::check_round_trip;
/// The stored formats that only this tool reads, for their tests.
pub use store::{export, records};
pub use ui::output::exact;
