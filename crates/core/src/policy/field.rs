//! What an account's hash field holds, and whether checking it is affordable.

use yescrypt_rom::{Hash, Mode, Params, Setting};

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
        cost_of(field).transpose().map_or(Self::Unusable, Self::Foreign)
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

/// The cost in a setting of one of scrypt's relatives, or an error if it cannot be read.
pub(super) fn cost_of(setting: &[u8]) -> Option<Result<Params, ()>> {
    if let Some(rest) = setting.strip_prefix(b"$7$") {
        return Some(scrypt_params(rest).ok_or(()));
    }
    let rest = setting.strip_prefix(b"$gy$").or(setting.strip_prefix(b"$y$"))?;
    let params = String::from_utf8_lossy(rest.split(|&byte| byte == b'$').next()?);
    Some(format!("$y${params}$").parse().map(|setting: Setting| setting.params()).or(Err(())))
}

/// `$7$` has log2 N in one character, then r and p in five each, lowest six bits first.
fn scrypt_params(text: &[u8]) -> Option<Params> {
    let digits = (b'.'..=b'9').chain(b'A'..=b'Z').chain(b'a'..=b'z');
    let number = |field: &[u8]| {
        let digit = |c: &u8| digits.clone().position(|digit| digit == *c);
        field.iter().try_rfold(0u32, |high, c| Some(high << 6 | digit(c)? as u32))
    };
    let (log2_n, r, p) =
        (number(text.get(..1)?)?, number(text.get(1..6)?)?, number(text.get(6..11)?)?);
    // A cost too large to express is over any limit; one too small is for libcrypt to refuse.
    Params::new(Mode::Classic, 1 << log2_n.clamp(2, 31), r, p, 0).ok()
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
