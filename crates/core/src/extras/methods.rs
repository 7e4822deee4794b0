//! Taking a stored hash apart, to name it or to wrap it. A login never does either.

use base64ct::{Base64Unpadded, Encoding};

use crate::Bytes;
use crate::policy::digests::{split, written};
use crate::policy::method::{Method, TABLE, digit, number};

impl Method {
    fn name_and_length(self) -> (&'static str, usize) {
        let row = TABLE.iter().find(|row| row.0 == self);
        let name = if let Self::Digest(name) = self { name } else { "" };
        row.map_or((name, 0), |row| (row.2, row.3))
    }

    pub fn name(self) -> &'static str {
        self.name_and_length().0
    }

    /// A hash's setting and its digest. A `$` between them belongs to neither.
    fn split(self, hash: &[u8]) -> Option<(&[u8], &[u8])> {
        match self {
            Self::Bcrypt => hash.split_at_checked(29),
            Self::BsdiDes => hash.split_at_checked(9),
            Self::Des => hash.split_at_checked(2),
            _ => hash.iter().rposition(|&c| c == b'$').map(|at| (&hash[..at], &hash[at + 1..])),
        }
    }

    /// All of a whole hash but its digest, in the form that gives that hash again.
    pub fn setting(self, hash: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Digest(_) => Some(parse_digest(hash)?.1),
            // libcrypt tells bigcrypt from DES by the setting's length alone.
            Self::Des if hash.len() > 13 => Some([&hash[..2], b"............"].concat()),
            _ => Some(self.split(hash)?.0.to_vec()),
        }
    }

    /// Whether `hash` is all there, and nothing more. libcrypt looks only at its start.
    pub fn is_whole(self, hash: &[u8]) -> bool {
        let is_encoded = |text: &[u8]| text.iter().all(|&c| digit(c).is_some());
        let Some((setting, digest)) = self.split(hash) else {
            return parse_digest(hash).is_some();
        };
        let fits = digest.len() == self.name_and_length().1;
        let has_rounds = |least, most| self.rounds(hash).is_some_and(|n| least <= n && n <= most);
        is_encoded(digest)
            && match self {
                Self::Sha512Crypt | Self::Sha256Crypt => fits && has_rounds(1000, 999_999_999),
                Self::Bcrypt => fits && has_rounds(1 << 4, 1 << 31),
                Self::BsdiDes => fits && is_encoded(&setting[1..]),
                Self::Des => !digest.is_empty() && digest.len() % 11 == 0 && is_encoded(setting),
                Self::Other => true,
                _ => fits,
            }
    }

    /// The number of rounds in a setting, for the methods that let it be chosen.
    pub fn rounds(self, setting: &[u8]) -> Option<u64> {
        let third = || str::from_utf8(setting).ok()?.split(['$', ',']).nth(2);
        match self {
            Self::Sha512Crypt | Self::Sha256Crypt => {
                third()?.strip_prefix("rounds=").unwrap_or("5000").parse().ok()
            }
            Self::SunMd5 => third()?.strip_prefix("rounds=").unwrap_or("0").parse().ok(),
            Self::Sha1Crypt => third()?.parse().ok(),
            Self::Bcrypt => 1u64.checked_shl(third()?.parse().ok()?),
            Self::BsdiDes => number(setting.get(1..5)?).map(u64::from),
            _ => None,
        }
    }
}

/// A whole `{SSHA}` hash, or a relative, as a login would spell it, and its setting.
pub fn parse_digest(text: &[u8]) -> Option<(Bytes, Vec<u8>)> {
    let ((name, digest), rest) = split(text)?;
    let bytes = Bytes::from(Base64Unpadded::decode_vec(rest.trim_end_matches('=')).ok()?);
    let salt = bytes.get(digest(b"", b"").len()..)?;
    if salt.is_empty() == name.starts_with("{SS") {
        return None;
    }
    Some((written(name, &bytes), format!("{name}{}", Base64Unpadded::encode_string(salt)).into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::digests;
    use crate::sys::crypt;

    #[test]
    fn each_method_is_known_whole_and_its_setting_gives_the_hash_again() {
        for (setting, name, rounds) in [
            ("ab", "descrypt", None),
            ("ab............", "descrypt", None),
            ("_J9..salt", "descrypt", Some(725)),
            ("$1$saltsalt", "md5crypt", None),
            ("$md5,rounds=100$saltsalt$", "sunmd5", Some(100)),
            ("$3$", "nt", None),
            ("$sha1$1000$salt", "sha1crypt", Some(1000)),
            ("$5$salt", "sha256crypt", Some(5000)),
            ("$6$rounds=1000$salt", "sha512crypt", Some(1000)),
            ("$2y$04$saltsaltsaltsaltsaltse", "bcrypt", Some(16)),
            ("$7$86..../....salt", "scrypt", None),
            ("$gy$j75$salt", "gost-yescrypt", None),
            ("$y$j75$salt", "yescrypt", None),
        ] {
            let hash = crypt::hash(b"a long password", setting.as_bytes()).unwrap();
            let method = Method::of(&hash);
            assert_eq!((method.name(), method.rounds(&hash)), (name, rounds));
            assert!(method.is_whole(&hash), "{setting}");
            assert!(!method.is_whole(&hash[..hash.len() - 1]), "{setting}");
            assert!(!method.is_whole(&[&hash[..], b"x"].concat()), "{setting}");
            let again = crypt::hash(b"a long password", &method.setting(&hash).unwrap());
            assert_eq!(again, Some(hash), "{setting}");
        }
    }

    #[test]
    fn a_setting_gives_its_hash_again_however_that_was_spelt() {
        let known = "{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=";
        let (spelt, setting) = parse_digest(b"{sha}W6ph5Mm5Pz8GgiULbPgzG37mj9g").unwrap();
        assert_eq!(&spelt[..], known.as_bytes());
        assert_eq!(digests::hash(b"password", &setting), Some(spelt));
        for bad in [known.replace("SHA", "SSHA"), known.replace("SHA", "SHA256")] {
            assert_eq!(parse_digest(bad.as_bytes()), None, "{bad}");
        }
    }
}
