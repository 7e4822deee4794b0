//! The hashes of web frameworks and mail servers that `crypt()` cannot compute, and their packed
//! wrapping. docs/formats.md has the format.

mod compute;
mod method;
mod packed;
mod parse;
#[cfg(test)]
mod tests;

pub use method::WebSetting;
pub use parse::WebHash;
pub(crate) use parse::{from_base64, from_hex};
