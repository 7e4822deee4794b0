//! Why a call has no verdict.

use std::{fmt, io};

use crate::stream::SOCKET;

/// Why a call has no verdict. None of these means that the password is wrong.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The caller is in no group that has a key, or not in that of the hash's key.
    Denied,
    /// A ROM or key is missing or damaged.
    Unavailable(String),
    /// Too many calls are waiting.
    Overloaded,
    /// The password or the hash is malformed.
    Invalid(String),
    /// The service is away, or said something that makes no sense.
    Io(io::Error),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Denied => f.write_str(
                "yescryptd denies this process the key; add its user to the group that \
                 `yescryptctl key list` shows, and restart it",
            ),
            Self::Unavailable(cause) | Self::Invalid(cause) => f.write_str(cause),
            Self::Overloaded => f.write_str("yescryptd is overloaded; try again later"),
            Self::Io(error) => write!(
                f,
                "cannot ask yescryptd at {SOCKET}: {error}; run `systemctl enable \
                 yescryptd-varlink.socket` and `systemctl restart yescryptd`"
            ),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}
