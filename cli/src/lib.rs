//! The administrator's tool for pam_yescrypt.
//!
//! `commands` reads the command line, `host` does the work, and `ui` talks to the administrator.

mod commands;
mod host;
mod ui;

pub use commands::main;
/// The reader of directories' dumps, for its tests.
pub use host::protect::ldif;
/// The stored formats that only this tool reads, for their tests.
pub use host::secrets::{export, records};
pub use ui::output::exact;
