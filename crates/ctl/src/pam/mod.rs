//! Reading the PAM stacks, switching them, and proving the result.

mod advice;
mod authselect;
mod control;
mod debian;
mod findings;
pub mod handover;
mod manager;
mod nullok;
mod profiles;
pub mod proof;
mod rule;
mod signals;
pub mod stacks;
pub mod switch;
