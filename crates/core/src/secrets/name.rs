//! The names of ROMs and keys.

use std::fmt;
use std::str::FromStr;

use crate::{Fault, Result, fault};

/// A ROM's or key's name, in lower case. It is safe as a file name and in a log line.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(String);

impl FromStr for Name {
    type Err = Fault;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.to_ascii_lowercase();
        let valid = name.len() <= 64
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            && name != "none";
        let rule = "a name has 1 to 64 letters, digits, `-`, `_` and `.`, starts with a letter or \
                    digit, and is not `none`";
        if valid { Ok(Self(name)) } else { Err(fault!(Invalid, "{rule}")) }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
