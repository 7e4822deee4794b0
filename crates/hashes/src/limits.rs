//! How costly an application's hash may be, so that it cannot keep `yescryptd` from logins.

use yescrypt_core::policy::Method;
use yescrypt_core::size::Size;
use yescrypt_core::{Result, fault};
use yescrypt_rom::Params;

use crate::wrapping::Wrapping;

/// The longest password of an application, which is what web frameworks allow.
pub const MAX_PASSWORD: usize = 4096;
/// A hash may mix this much, or four times what the site's hashes do.
const MAX_WORK: u64 = 512 << 20;
/// For the old method of a wrapped hash. Each is a few seconds, and far above any usual setting.
const MAX_ROUNDS: u64 = 2_000_000;
const MAX_BCRYPT: u64 = 1 << 15;

/// A caller can edit a hash's cost.
pub fn check_cost(params: Params, usual: Params) -> Result<()> {
    let limit = MAX_WORK.max(usual.work().saturating_mul(4));
    if params.work().max(params.footprint()) <= limit {
        return Ok(());
    }
    let fault = fault!(Invalid, "the hash mixes over {}, which is too costly", Size(limit));
    Err(fault.cure("set a new password, or raise `memory` or `time` in yescrypt.conf"))
}

/// A user may have chosen the cost of the old hash.
pub fn check_wrapped(old: &Wrapping, usual: Params, max_memory: Size) -> Result<()> {
    let old = match old {
        Wrapping::Text(old) => old,
        Wrapping::Packed(old) if old.memory() > max_memory.0 => {
            let (name, needed) = (old.name(), Size(old.memory()));
            let cause = format!("needs {needed} of RAM, over max_memory ({max_memory})");
            let fault = fault!(Invalid, "the old {name} hash {cause}");
            return Err(fault.cure("raise max_memory in yescrypt.conf, or set a new password"));
        }
        Wrapping::Packed(old) => return old.check_cost(),
    };
    if has_too_many_rounds(&old.setting) {
        let fault = fault!(Invalid, "the old method's rounds make it too costly for yescryptd");
        return Err(fault.cure("set a new password"));
    }
    old.params().map_or(Ok(()), |params| check_cost(params, usual))
}

fn has_too_many_rounds(setting: &[u8]) -> bool {
    let method = Method::of(setting);
    let limit = match method {
        Method::Bcrypt => MAX_BCRYPT,
        Method::Sha512Crypt | Method::Sha256Crypt | Method::Sha1Crypt => MAX_ROUNDS,
        Method::SunMd5 | Method::BsdiDes => MAX_ROUNDS,
        _ => return false,
    };
    method.rounds(setting).is_none_or(|rounds| rounds > limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_method_with_rounds_has_a_limit() {
        for usual in [
            "ab",
            "$1$salt",
            "$6$123456789",
            "$5$rounds=656000$s",
            "$2y$15$s",
            "$md5$s",
            "_J9..salt",
        ] {
            assert!(!has_too_many_rounds(usual.as_bytes()), "{usual}");
        }
        for costly in [
            "_zzzzsalt",
            "$6$rounds=2000001$s",
            "$2b$16$s",
            "$sha1$9000000$s",
            "$md5,rounds=9000000$s",
        ] {
            assert!(has_too_many_rounds(costly.as_bytes()), "{costly}");
        }
    }
}
