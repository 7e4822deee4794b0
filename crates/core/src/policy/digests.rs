//! `{SSHA}` and its relatives, which directories hold: base64 of a digest and then its salt.
//!
//! They are computed only inside a wrapped hash, whose setting is the scheme and the salt's base64.

use base64ct::{Base64, Base64Unpadded, Encoding};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha384, Sha512};

use crate::Bytes;

/// A scheme's name and its digest of a password and a salt.
type Scheme = (&'static str, fn(&[u8], &[u8]) -> Bytes);

const SCHEMES: [Scheme; 8] = [
    ("{SHA}", digest::<Sha1>),
    ("{SSHA}", digest::<Sha1>),
    ("{SHA256}", digest::<Sha256>),
    ("{SSHA256}", digest::<Sha256>),
    ("{SHA384}", digest::<Sha384>),
    ("{SSHA384}", digest::<Sha384>),
    ("{SHA512}", digest::<Sha512>),
    ("{SSHA512}", digest::<Sha512>),
];

#[inline(never)]
fn digest<Function: Digest>(password: &[u8], salt: &[u8]) -> Bytes {
    Function::new().chain_update(password).chain_update(salt).finalize().to_vec().into()
}

/// The scheme that `text` starts with, and the rest.
fn split(text: &[u8]) -> Option<(Scheme, &str)> {
    let (name, rest) = text.split_at(text.iter().position(|&byte| byte == b'}')? + 1);
    let scheme = SCHEMES.iter().find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name))?;
    Some((*scheme, str::from_utf8(rest).ok()?))
}

fn written(name: &str, digest_and_salt: &[u8]) -> Bytes {
    let encoded = Bytes::from(Base64::encode_string(digest_and_salt).into_bytes());
    [name.as_bytes(), &encoded].concat().into()
}

/// The name of the scheme of a hash or a setting.
pub fn name(text: &[u8]) -> Option<&'static str> {
    Some(split(text)?.0.0)
}

/// A whole hash as [`hash`] would spell it, and its setting.
pub fn parse(text: &[u8]) -> Option<(Bytes, Vec<u8>)> {
    let ((name, digest), rest) = split(text)?;
    let bytes = Bytes::from(Base64Unpadded::decode_vec(rest.trim_end_matches('=')).ok()?);
    let salt = bytes.get(digest(b"", b"").len()..)?;
    if salt.is_empty() == name.starts_with("{SS") {
        return None;
    }
    Some((written(name, &bytes), format!("{name}{}", Base64Unpadded::encode_string(salt)).into()))
}

/// The hash of `password` under a setting from [`parse`].
pub fn hash(password: &[u8], setting: &[u8]) -> Option<Bytes> {
    let ((name, digest), salt) = split(setting)?;
    let salt = Base64Unpadded::decode_vec(salt).ok()?;
    let bytes = Bytes::from([&digest(password, &salt)[..], &salt].concat());
    let hash = written(name, &bytes);
    yescrypt_rom::wipe_stack();
    Some(hash)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_gives_its_hash_again_however_that_was_spelt() {
        let known = "{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=";
        let (spelt, setting) = parse(b"{sha}W6ph5Mm5Pz8GgiULbPgzG37mj9g").unwrap();
        assert_eq!(&spelt[..], known.as_bytes());
        assert_eq!(hash(b"password", &setting), Some(spelt));
        for bad in [known.replace("SHA", "SSHA"), known.replace("SHA", "SHA256")] {
            assert_eq!(parse(bad.as_bytes()), None, "{bad}");
        }
    }
}
