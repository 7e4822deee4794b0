//! Where sealed secrets are kept: in memory, and for a TPM, in one encrypted file too.

pub mod keeping;
pub mod memory;
pub mod method;
pub mod secret;
pub mod tpm;
