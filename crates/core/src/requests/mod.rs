//! Who gets in, and who may change a password. Start at [`dispatch`].

pub mod caller;
pub mod change;
pub mod check;
mod dispatch;
pub mod rehash;
pub mod throttle;

pub use dispatch::{Work, dispatch, earliest, log_refusal};
