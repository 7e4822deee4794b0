//! Varlink, which applications speak: JSON objects on a stream, each ended by a NUL.

pub mod answer;
pub mod question;
