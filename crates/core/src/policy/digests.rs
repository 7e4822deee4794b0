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
pub(crate) fn split(text: &[u8]) -> Option<(Scheme, &str)> {
    let (name, rest) = text.split_at(text.iter().position(|&byte| byte == b'}')? + 1);
    let scheme = SCHEMES.iter().find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name))?;
    Some((*scheme, str::from_utf8(rest).ok()?))
}

pub(crate) fn written(name: &str, digest_and_salt: &[u8]) -> Bytes {
    let encoded = Bytes::from(Base64::encode_string(digest_and_salt).into_bytes());
    [name.as_bytes(), &encoded].concat().into()
}

/// The name of the scheme of a hash or a setting.
pub fn name(text: &[u8]) -> Option<&'static str> {
    Some(split(text)?.0.0)
}

/// The hash of `password` under such a setting.
pub fn hash(password: &[u8], setting: &[u8]) -> Option<Bytes> {
    let ((name, digest), salt) = split(setting)?;
    let salt = Base64Unpadded::decode_vec(salt).ok()?;
    let bytes = Bytes::from([&digest(password, &salt)[..], &salt].concat());
    let hash = written(name, &bytes);
    yescrypt_rom::wipe_stack();
    Some(hash)
}
