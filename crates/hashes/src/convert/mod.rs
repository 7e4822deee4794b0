//! What becomes of a password field. The tool and Varlink's `Protect` both decide here.
#![allow(missing_docs, reason = "only this project uses it, and most names say it all")]

pub mod field;
pub mod holds;
pub mod keys;
pub mod outcome;
pub mod protect;
