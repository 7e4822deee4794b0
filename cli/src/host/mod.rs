//! Looking at this machine and changing it. Nothing here knows the command line.

pub mod accounts;
pub mod application;
pub mod boot;
pub mod conf;
pub mod copies;
pub mod description;
pub mod directory;
pub mod exposure;
pub mod handover;
pub mod health;
pub mod installation;
pub mod measure;
pub mod merge;
pub mod pam;
pub mod parallel;
pub mod process;
pub mod protect;
pub mod rekey;
pub mod removal;
pub mod rom;
pub mod sealing;
pub mod secrets;
pub mod service;
pub mod shm_keys;
