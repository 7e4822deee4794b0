//! Talking to the administrator.

pub mod input;
pub mod journal;
pub mod output;
mod steps;

pub(crate) use output::{note, say};
pub use steps::Steps;
