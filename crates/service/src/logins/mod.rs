//! Answering the PAM module. Start at [`worker`].
#![forbid(unsafe_code)]

mod local;
pub mod request;
pub mod worker;
