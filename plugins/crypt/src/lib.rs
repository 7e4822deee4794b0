//! A library to preload. `crypt()` and its relatives then send marked hashes to `yescryptd`, and
//! leave all others to libcrypt.
//!
//! The service gives only a verdict. So a right password gives the hash back, a wrong one gives
//! text that is no hash, and with no verdict the result is null.

#[allow(unsafe_code)]
mod exports;
mod verdict;
