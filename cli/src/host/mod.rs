//! Looking at this machine and changing it. Nothing here knows the command line.

pub mod accounts;
pub mod boot;
pub mod conf;
pub mod description;
pub mod installation;
pub mod measure;
pub mod pam;
pub mod process;
pub mod rekey;
pub mod rom;
pub mod secrets;
pub mod service;
pub mod shm_keys;
