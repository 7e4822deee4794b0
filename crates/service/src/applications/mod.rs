//! The privileged half of serving applications: who may use which keys, and handing each call to
//! a sandbox. Nothing here parses a call. Start at [`worker`].
#![forbid(unsafe_code)]

pub mod index;
mod process;
mod refusals;
mod watched;
pub mod worker;
