//! What the service tells the administrator: its counters, and a bounded number of log lines.

pub mod log_limit;
pub mod statistics;
