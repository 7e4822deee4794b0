//! Reading the PAM stacks, switching them, and proving the result.

mod authselect;
mod debian;
mod manager;
pub mod proof;
mod signals;
pub mod stacks;
pub mod switch;
#[allow(unsafe_code)]
mod transaction;
