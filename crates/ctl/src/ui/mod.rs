//! Talking to the administrator.

pub mod input;
pub mod output;

pub(crate) use output::{note, say};
