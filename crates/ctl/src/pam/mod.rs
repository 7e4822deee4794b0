//! Reading the PAM stacks, switching them, and proving the result.

mod advice;
mod authselect;
pub mod bypass;
mod debian;
pub mod findings;
pub mod lockers;
mod profiles;
pub mod proof;
mod rule;
pub mod stacks;
pub mod switch;
