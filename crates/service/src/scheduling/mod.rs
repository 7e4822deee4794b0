//! Sharing out the workers and the memory.

pub mod fairness;
pub mod memory;
pub mod queue;
pub mod ram;
