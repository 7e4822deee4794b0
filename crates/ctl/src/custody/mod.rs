//! Importing, removing and sealing secrets.

pub mod merge;
pub mod removal;
pub mod sealing;
