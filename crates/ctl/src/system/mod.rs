//! This machine's processes, units, cores and installed programs.

pub mod boot;
pub mod folders;
pub mod installation;
pub mod lines;
pub mod names;
pub mod parallel;
pub mod process;
pub mod running;
pub mod service;
pub mod wiped;
