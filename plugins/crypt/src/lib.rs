//! A library to preload. `crypt()` and its relatives then send marked hashes to `yescryptd`, and
//! leave all others to libcrypt.
//!
//! The service gives only a verdict. So a right password gives the hash back, and a wrong one fails
//! as libxcrypt does for a bad setting. docs/crypt.md has a table of the results.

#[allow(unsafe_code)]
mod exports;
mod verdict;
