//! Applications' tables and directories: reading them as records, and writing them back.

pub mod census;
mod changes;
mod columns;
mod detect;
mod findings;
mod ldif;
pub mod options;
pub mod reader;
mod record;
mod round_trip;
mod rows;
pub mod sql;
pub mod stream;
pub mod writer;

pub use round_trip::check_round_trip;
