//! What a command means to do, as a value.
//!
//! A command surveys the machine, changes nothing, and returns a [`Plan`]. The [`executor`] carries
//! it out, and is the only code that knows `--dry-run`, `--force` and `--json`.

pub mod executor;
mod steps;

pub use steps::{Plan, Stdout};
