//! The one table of hash methods: how each is recognised, its cost, and where it cuts a password
//! short. What only a conversion asks of that table is in `extras::methods`.

use yescrypt_rom::{Mode, Params, Setting};

use super::digests;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Method {
    Yescrypt,
    GostYescrypt,
    Scrypt,
    Sha512Crypt,
    Sha256Crypt,
    Bcrypt,
    Md5Crypt,
    Nt,
    Sha1Crypt,
    SunMd5,
    /// Any other `$id$`, which a later libcrypt may know.
    Other,
    BsdiDes,
    /// DES, and bigcrypt, which adds 11 characters for each further 8 bytes of the password.
    Des,
    /// `{SSHA}` or a relative, by its name.
    Digest(&'static str),
}

/// Each method's prefix and name, and the length of its digest. The first prefix that fits counts.
pub(crate) const TABLE: [(Method, &str, &str, usize); 13] = [
    (Method::Yescrypt, "$y$", "yescrypt", 43),
    (Method::GostYescrypt, "$gy$", "gost-yescrypt", 43),
    (Method::Scrypt, "$7$", "scrypt", 43),
    (Method::Sha512Crypt, "$6$", "sha512crypt", 86),
    (Method::Sha256Crypt, "$5$", "sha256crypt", 43),
    (Method::Bcrypt, "$2", "bcrypt", 31),
    (Method::Md5Crypt, "$1$", "md5crypt", 22),
    (Method::Nt, "$3$", "nt", 32),
    (Method::Sha1Crypt, "$sha1$", "sha1crypt", 28),
    (Method::SunMd5, "$md5", "sunmd5", 22),
    (Method::Other, "$", "other", 0),
    (Method::BsdiDes, "_", "descrypt", 11),
    (Method::Des, "", "descrypt", 11),
];

impl Method {
    /// The method that `crypt()` would take a hash or a setting for. DES has no prefix.
    pub fn of(text: &[u8]) -> Self {
        let row = TABLE.iter().find(|(_, prefix, ..)| text.starts_with(prefix.as_bytes()));
        digests::name(text).map_or(row.map_or(Self::Des, |row| row.0), Self::Digest)
    }

    /// For scrypt's relatives, the cost in a setting, which is `Some(None)` if it cannot be read.
    pub fn params(self, setting: &[u8]) -> Option<Option<Params>> {
        let third = setting.split(|&byte| byte == b'$').nth(2).unwrap_or_default();
        match self {
            Self::Scrypt => Some(scrypt_params(third)),
            Self::Yescrypt | Self::GostYescrypt => {
                let setting = format!("$y${}$", String::from_utf8_lossy(third)).parse();
                Some(setting.ok().as_ref().map(Setting::params))
            }
            _ => None,
        }
    }
}

/// Whether a setting's method ignores part of `password`, which may then hide a typing error.
pub fn may_cut_short(setting: &[u8], password: &[u8]) -> bool {
    match Method::of(setting) {
        // The older variants of bcrypt also mishandle bytes above 127.
        Method::Bcrypt => {
            let is_mended = matches!(setting.get(2), Some(b'b' | b'y'));
            password.len() >= 72 || !is_mended && !password.is_ascii()
        }
        Method::Nt => password.len() >= 128,
        // The DES family drops each byte's top bit too.
        Method::Des | Method::BsdiDes => password.len() >= 8 || !password.is_ascii(),
        _ => false,
    }
}

/// The value of a character in crypt's alphabet.
pub(crate) fn digit(c: u8) -> Option<u32> {
    match c {
        b'.'..=b'9' => Some(u32::from(c - b'.')),
        b'A'..=b'Z' => Some(u32::from(c - b'A') + 12),
        b'a'..=b'z' => Some(u32::from(c - b'a') + 38),
        _ => None,
    }
}

/// A number in crypt's alphabet, lowest six bits first.
pub(crate) fn number(text: &[u8]) -> Option<u32> {
    text.iter().try_rfold(0, |high, &c| Some(high << 6 | digit(c)?))
}

/// `$7$` has log2 N in one character, then r and p in five each.
fn scrypt_params(text: &[u8]) -> Option<Params> {
    let (log2_n, r, p) =
        (number(text.get(..1)?)?, number(text.get(1..6)?)?, number(text.get(6..11)?)?);
    // A cost too large to express is over any limit; one too small is for libcrypt to refuse.
    Params::new(Mode::Classic, 1 << log2_n.clamp(2, 31), r, p, 0).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn methods_that_cut_passwords_short() {
        let cuts = may_cut_short;
        assert!(cuts(b"abJnggxhB/yWI", b"12345678") && !cuts(b"abJnggxhB/yWI", b"1234567"));
        assert!(cuts(b"$2b$", &[b'x'; 72]) && !cuts(b"$2b$", &[b'x'; 71]));
        assert!(cuts(b"$2a$", b"caf\xe9") && !cuts(b"$6$", &[0xe9; 511]));
        assert!(!cuts(b"{SSHA}c2FsdA", &[0xe9; 511]));
    }
}
