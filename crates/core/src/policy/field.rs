//! What an account's hash field holds, and whether checking it is affordable.

use yescrypt_rom::{Hash, Params};

use super::Method;
use crate::size::Size;
use crate::{Result, fault, sys};

/// "A few passes": how many times `max_memory` one hash may mix.
const PASSES: u64 = 4;

pub enum HashField {
    Empty,
    /// Locked, or nothing that any password matches.
    Unusable,
    Yescrypt(Hash),
    /// A hash for the system's `crypt_r`, with its cost if it is a kind of scrypt.
    Foreign(Option<Params>),
}

impl HashField {
    pub fn of(field: &[u8]) -> Self {
        let Ok(text) = str::from_utf8(field) else { return Self::Unusable };
        if text.is_empty() {
            return Self::Empty;
        }
        if text.starts_with("$y$") {
            return text.parse().map_or(Self::Unusable, Self::Yescrypt);
        }
        if text.len() < 13 || text.starts_with(['!', '*']) || !sys::crypt::knows(field) {
            return Self::Unusable;
        }
        match Method::of(field).params(field) {
            Some(None) => Self::Unusable,
            params => Self::Foreign(params.flatten()),
        }
    }

    /// The cost, if the method has yescrypt's kind of cost.
    pub fn params(&self) -> Option<Params> {
        match self {
            Self::Yescrypt(hash) => Some(hash.setting().params()),
            Self::Foreign(params) => *params,
            Self::Empty | Self::Unusable => None,
        }
    }
}

/// Refuses a cost beyond `max_memory`, before anything is allocated.
pub fn check_cost(params: &Params, max_memory: Size) -> Result<()> {
    let limit = max_memory.0;
    let cure = "raise max_memory in yescrypt.conf, or use a cheaper hash";
    if params.memory() > limit || params.footprint() - params.memory() > limit / 8 {
        let needed = Size(params.footprint());
        let fault =
            fault!(Refused, "the hash needs {needed} of RAM, over max_memory ({max_memory})");
        return Err(fault.cure(cure));
    }
    if params.work() > limit.saturating_mul(PASSES) {
        let cause = format!("more than {PASSES} passes over max_memory ({max_memory})");
        return Err(fault!(Refused, "the hash needs {cause}").cure(cure));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_field_holds() {
        let digest = "MpcIFGNF/2yn.6pugGKCS3k6Js5sbJ7j3qLBBqKLUk4";
        let kind = |field: &str| match HashField::of(field.replace('@', digest).as_bytes()) {
            HashField::Empty => ("empty", None),
            HashField::Unusable => ("unusable", None),
            HashField::Yescrypt(hash) => ("ours", Some(hash.setting().params().memory())),
            HashField::Foreign(params) => ("foreign", params.map(|params| params.memory())),
        };
        assert_eq!(kind(""), ("empty", None));
        assert_eq!(kind("$y$j9T$salt$@"), ("ours", Some(16 << 20)));
        assert_eq!(kind("$gy$j75$salt$@"), ("foreign", Some(1 << 20)));
        assert_eq!(kind("$7$CU..../....salt$@"), ("foreign", Some(64 << 20)));
        assert_eq!(kind("$5$salt$@"), ("foreign", None));
        for field in ["*", "x", "!$y$j9T$salt$@", "*$5$salt$@", "$y$j9T$salt$cut", "$gy$$salt$@"] {
            assert_eq!(kind(field), ("unusable", None), "{field}");
        }
    }
}
