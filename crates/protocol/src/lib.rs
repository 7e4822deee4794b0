//! What the PAM module and its helpers say to each other. docs/formats.md lists the fields.
//!
//! A released message keeps its meaning for ever: a screen locker holds the old module through an
//! upgrade. A new field needs a new version, served beside the old ones.
#![allow(missing_docs, reason = "only this project uses it, and most names say it all")]
#![forbid(unsafe_code)]

#[cfg(feature = "client")]
pub mod client;
mod escape;
mod frame;
mod reader;
mod reply;
mod request;

#[cfg(feature = "client")]
pub use client::{LATENCY_BOUNDS, LIBEXECDIR, SOCKET, receive_reply};
pub use escape::Escaped;
pub use frame::{HEADER, MAX_FRAME, Malformed, frame_length};
pub use reader::Frame;
pub use reply::{AccountState, Ageing, Reply};
pub use request::{Action, Change, MAX_NAME, MAX_PASSWORD, MAX_REMEMBER, Request, View};

use std::time::Duration;

/// How the helper's answer to a probe starts if it would check passwords, but with no sandbox.
pub const NO_SANDBOX: &str = "passwords are checked outside the sandbox";

/// How long a helper that has answered a question about an account waits for one more request.
pub const FOLLOW_UP: Duration = Duration::from_secs(120);
