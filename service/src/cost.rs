//! How costly an application's hash may be, so that it cannot keep the workers from logins.
#![forbid(unsafe_code)]

use yescrypt_host::policy::wrapped::Wrapped;
use yescrypt_host::size::Size;
use yescrypt_host::{Result, fault};
use yescrypt_rom::{Key, Setting};

/// A hash may mix this much, or four times what the site's hashes do.
const MAX_WORK: u64 = 512 << 20;
/// For the old method of a wrapped hash. Each is a few seconds, and far above any usual setting.
const MAX_ROUNDS: u64 = 2_000_000;
const MAX_BCRYPT: u64 = 15;

/// A caller can edit a hash's cost, and a user may have chosen that of the one that it wraps.
pub fn check(setting: &Setting, key: &Key, usual_work: u64) -> Result<()> {
    let (limit, cure) = (MAX_WORK.max(usual_work.saturating_mul(4)), "set a new password");
    let wrapped = Wrapped::of(setting, Some(key));
    for params in wrapped.iter().filter_map(Wrapped::params).chain([setting.params()]) {
        if params.work().max(params.footprint()) > limit {
            let fault = fault!(Invalid, "the hash mixes over {}, which is too costly", Size(limit));
            return Err(fault.cure(cure));
        }
    }
    if wrapped.is_some_and(|old| has_too_many_rounds(&String::from_utf8_lossy(&old.setting))) {
        return Err(fault!(Invalid, "the hash wraps one that is too costly").cure(cure));
    }
    Ok(())
}

fn has_too_many_rounds(old: &str) -> bool {
    let (rounds, limit) = match old.split(['$', ',']).collect::<Vec<_>>()[..] {
        ["", "sha1", rounds, ..] => (rounds, MAX_ROUNDS),
        ["", method, cost, ..] if method.starts_with('2') => (cost, MAX_BCRYPT),
        ["", _, field, ..] => (field.strip_prefix("rounds=").unwrap_or("0"), MAX_ROUNDS),
        _ => return false,
    };
    !rounds.parse().is_ok_and(|rounds: u64| rounds <= limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_method_with_rounds_has_a_limit() {
        for usual in ["ab", "$1$salt", "$6$123456789", "$5$rounds=656000$s", "$2y$15$s", "$md5$s"] {
            assert!(!has_too_many_rounds(usual), "{usual}");
        }
        for costly in
            ["$6$rounds=2000001$s", "$2b$16$s", "$sha1$9000000$s", "$md5,rounds=9000000$s"]
        {
            assert!(has_too_many_rounds(costly), "{costly}");
        }
    }
}
