//! Reading each program's way to write a hash.

use base64ct::{Base64Unpadded, Encoding};
use yescrypt_core::{Bytes, Result, fault};

use super::compute::{DRUPAL_LENGTH, SCRYPT_LENGTH, around};
use super::method::{Argon2, BcryptInput, Function, Method, WebSetting, is_encoded, value_of};
use crate::label::{CRYPT, DJANGO, Labelled};

/// A whole old hash.
#[derive(Clone)]
pub struct WebHash {
    /// Its method, cost and salt.
    pub setting: WebSetting,
    /// The label that its program needs in front of the wrapped hash.
    pub new_label: &'static [u8],
    digest: Bytes,
}

type Parts = Option<(WebSetting, Bytes)>;
/// A prefix, the label for the wrapped hash, and what reads the text after the prefix.
type Format = (&'static str, &'static [u8], fn(&str) -> Parts);

const FORMATS: [Format; 16] = [
    ("pbkdf2_sha256$", DJANGO, |rest| django_pbkdf2(Function::Sha256, rest)),
    ("pbkdf2_sha1$", DJANGO, |rest| django_pbkdf2(Function::Sha1, rest)),
    ("argon2$argon2", DJANGO, argon2),
    ("scrypt$", DJANGO, django_scrypt),
    ("bcrypt$", DJANGO, |rest| bcrypt(BcryptInput::Password, rest)),
    ("bcrypt_sha256$", DJANGO, |rest| bcrypt(BcryptInput::Sha256Hex, rest)),
    ("md5$", DJANGO, |rest| django_digest(Function::Md5, rest)),
    ("sha1$", DJANGO, |rest| django_digest(Function::Sha1, rest)),
    ("$wp$", b"", |rest| bcrypt_fields(BcryptInput::WordPress, rest)),
    ("$P$", b"", |rest| phpass(|cost| Method::Phpass { cost }, 22, rest)),
    ("$H$", b"", |rest| phpass(|cost| Method::Phpass { cost }, 22, rest)),
    ("$S$", b"", |rest| phpass(|cost| Method::Drupal { cost }, DRUPAL_LENGTH, rest)),
    ("$argon2", b"", argon2),
    ("$apr1$", b"", |rest| md5crypt(Method::Apr1, rest)),
    ("scrypt:", b"", werkzeug_scrypt),
    ("pbkdf2:", b"", werkzeug_pbkdf2),
];

impl WebHash {
    /// `None` if the field has none of these formats, and an error if it only starts like one.
    pub fn parse(field: &Labelled<'_>) -> Option<Result<Self>> {
        let (label, text) = (str::from_utf8(field.label).ok()?, str::from_utf8(field.hash).ok()?);
        let (start, new_label, parts) = if label.is_empty() {
            let (prefix, new_label, read) = FORMATS.iter().find(|row| text.starts_with(row.0))?;
            (*prefix, *new_label, read(&text[prefix.len()..]))
        } else {
            (label, CRYPT, under_scheme(label, text)?)
        };
        Some(Self::from_parts(parts, new_label).ok_or_else(|| {
            fault!(Damaged, "it starts with {start}, but is no whole hash of that kind")
                .cure("set a new password")
        }))
    }

    /// The hash that `hex` is, given that it is an unsalted MD5 digest.
    pub fn bare_md5(hex: &[u8]) -> Option<Self> {
        let digest = from_hex(str::from_utf8(hex).ok()?)?;
        Self::from_parts(raw(Method::PasswordThenSalt(Function::Md5), b"", digest, 16), b"")
    }

    /// A bcrypt hash as `crypt()` writes it. Its packed wrapping is shorter than the other kind.
    pub fn bcrypt(hash: &[u8]) -> Option<Self> {
        Self::from_parts(bcrypt(BcryptInput::Password, str::from_utf8(hash).ok()?), b"")
    }

    fn from_parts(parts: Parts, new_label: &'static [u8]) -> Option<Self> {
        parts.map(|(setting, digest)| Self { setting, new_label, digest })
    }

    /// Whether the hash could be the start of a longer one, with nothing to show it.
    pub fn may_be_cut_off(&self) -> bool {
        match self.setting.method {
            Method::Argon2(argon2) => ![16, 32, 64].contains(&argon2.length),
            // The salt comes last, and may have any length.
            Method::PasswordThenSalt(_) => !self.setting.salt.is_empty(),
            _ => false,
        }
    }

    /// The password of a `$y$` hash that wraps this one.
    pub fn outer_password(&self) -> Bytes {
        around(&self.digest)
    }
}

/// What follows a `{SCHEME}` of OpenLDAP, 389-ds or Dovecot. `None` for a scheme that is not here.
fn under_scheme(label: &str, text: &str) -> Option<Parts> {
    let scheme = label.strip_prefix('{')?.strip_suffix('}')?.to_ascii_uppercase();
    let (name, encoding) = scheme.split_once('.').unwrap_or((&scheme, ""));
    let decode = match encoding {
        "" => None,
        "HEX" => Some(from_hex as fn(&str) -> _),
        "B64" | "BASE64" => Some(from_base64 as _),
        _ => return None,
    };
    let read: fn(&str) -> Parts = match name {
        "ARGON2" | "ARGON2I" | "ARGON2ID" => |text| argon2(text.strip_prefix("$argon2")?),
        "PBKDF2" if text.starts_with("$1$") || decode.is_some() => dovecot_pbkdf2,
        "PBKDF2" | "PBKDF2-SHA1" => |text| directory_pbkdf2(Function::Sha1, text),
        "PBKDF2-SHA256" => |text| directory_pbkdf2(Function::Sha256, text),
        "PBKDF2-SHA512" => |text| directory_pbkdf2(Function::Sha512, text),
        // To Dovecot this is md5crypt, and to OpenLDAP a plain digest.
        "MD5" if text.starts_with("$1$") || decode.is_some() => {
            |text| md5crypt(Method::Md5Crypt, text.strip_prefix("$1$")?)
        }
        _ => {
            let (function, is_salted) = digest_scheme(name)?;
            // Dovecot takes hex or base64 for a digest with no salt, and tells them by length.
            let is_hex = !is_salted && text.len() == 2 * function.length();
            let decode = decode.unwrap_or(if is_hex { from_hex } else { from_base64 });
            return Some(decode(text).and_then(|bytes| digest(function, is_salted, &bytes)));
        }
    };
    Some(match decode {
        Some(decode) => decode(text).and_then(|bytes| read(str::from_utf8(&bytes).ok()?)),
        None => read(text),
    })
}

/// The function of a scheme such as `SSHA256`, and whether it has a salt.
fn digest_scheme(name: &str) -> Option<(Function, bool)> {
    Some(match name {
        "PLAIN-MD5" | "LDAP-MD5" => (Function::Md5, false),
        "SHA" => (Function::Sha1, false),
        "SSHA" => (Function::Sha1, true),
        _ => match Function::named(name) {
            Some(function) => (function, false),
            None => (Function::named(name.strip_prefix('S')?)?, true),
        },
    })
}

fn digest(function: Function, is_salted: bool, bytes: &[u8]) -> Parts {
    let (digest, salt) = bytes.split_at_checked(function.length())?;
    let method = Method::PasswordThenSalt(function);
    (is_salted != salt.is_empty())
        .then_some((WebSetting::new(method, salt)?, digest.to_vec().into()))
}

fn django_pbkdf2(function: Function, rest: &str) -> Parts {
    let [rounds, salt, digest] = fields(rest, '$')?;
    pbkdf2(function, rounds, salt.as_bytes(), from_base64(digest)?)
}

fn werkzeug_pbkdf2(rest: &str) -> Parts {
    let [cost, salt, digest] = fields(rest, '$')?;
    let [function, rounds] = fields(cost, ':')?;
    pbkdf2(Function::named(function)?, rounds, salt.as_bytes(), from_hex(digest)?)
}

fn dovecot_pbkdf2(text: &str) -> Parts {
    let [salt, rounds, digest] = fields(text.strip_prefix("$1$")?, '$')?;
    pbkdf2(Function::Sha1, rounds, salt.as_bytes(), from_hex(digest)?)
}

fn directory_pbkdf2(function: Function, text: &str) -> Parts {
    let [rounds, salt, digest] = fields(text, '$')?;
    // OpenLDAP writes a dot for a plus.
    let decode = |text: &str| from_base64(&zeroize::Zeroizing::new(text.replace('.', "+")));
    pbkdf2(function, rounds, &decode(salt)?, decode(digest)?)
}

fn pbkdf2(function: Function, rounds: &str, salt: &[u8], digest: Bytes) -> Parts {
    raw(Method::Pbkdf2 { function, rounds: number(rounds)? }, salt, digest, function.length())
}

fn django_scrypt(rest: &str) -> Parts {
    let [n, salt, r, p, digest] = fields(rest, '$')?;
    scrypt([n, r, p], salt, from_base64(digest)?)
}

fn werkzeug_scrypt(rest: &str) -> Parts {
    let [cost, salt, digest] = fields(rest, '$')?;
    scrypt(fields(cost, ':')?, salt, from_hex(digest)?)
}

fn scrypt([n, r, p]: [&str; 3], salt: &str, digest: Bytes) -> Parts {
    let cost = number(n).filter(|n| n.is_power_of_two())?.ilog2();
    let method = Method::Scrypt { cost, r: number(r)?, p: number(p)? };
    raw(method, salt.as_bytes(), digest, SCRYPT_LENGTH)
}

fn django_digest(function: Function, rest: &str) -> Parts {
    let [salt, digest] = fields(rest, '$')?;
    raw(Method::SaltThenPassword(function), salt.as_bytes(), from_hex(digest)?, function.length())
}

/// What follows `$argon2`. Version 16 was written with no version.
fn argon2(rest: &str) -> Parts {
    let [kind, version, cost, salt, digest] = fields(rest, '$').or_else(|| {
        fields(rest, '$').map(|[kind, cost, salt, digest]| [kind, "v=16", cost, salt, digest])
    })?;
    // Node's library writes the three in another order.
    let cost: [&str; 3] = fields(cost, ',')?;
    let named = |name: &str| number(cost.iter().find_map(|field| field.strip_prefix(name))?);
    let digest = from_base64(digest)?;
    let argon2 = Argon2 {
        is_hybrid: matches!(kind, "i" | "id").then_some(kind == "id")?,
        version: number(version.strip_prefix("v=")?)?,
        kib: named("m=")?,
        passes: named("t=")?,
        lanes: named("p=")?,
        length: digest.len().try_into().ok()?,
    };
    Some((WebSetting::new(Method::Argon2(argon2), &from_base64(salt)?)?, digest))
}

fn bcrypt(input: BcryptInput, hash: &str) -> Parts {
    bcrypt_fields(input, hash.strip_prefix('$')?)
}

fn bcrypt_fields(input: BcryptInput, rest: &str) -> Parts {
    let [kind, cost, rest] = fields(rest, '$')?;
    let (&[b'2', variant], 2) = (kind.as_bytes(), cost.len()) else { return None };
    let (salt, digest) = rest.split_at_checked(22)?;
    written(Method::Bcrypt { input, variant, cost: number(cost)? }, salt, digest, 31)
}

fn phpass(method: fn(u32) -> Method, length: usize, rest: &str) -> Parts {
    let cost = value_of(*rest.as_bytes().first()?)?;
    written(method(cost), rest.get(1..9)?, rest.get(9..)?, length)
}

fn md5crypt(method: Method, rest: &str) -> Parts {
    let [salt, digest] = fields(rest, '$')?;
    written(method, salt, digest, 22)
}

/// The parts of a hash whose digest was decoded, and must have `length` bytes.
fn raw(method: Method, salt: &[u8], digest: Bytes, length: usize) -> Parts {
    (digest.len() == length).then_some((WebSetting::new(method, salt)?, digest))
}

/// The parts of a hash whose digest is in the alphabet of `crypt()`, and is kept as it is written.
fn written(method: Method, salt: &str, digest: &str, length: usize) -> Parts {
    let digest = is_encoded(digest.as_bytes()).then(|| digest.as_bytes().to_vec())?;
    raw(method, salt.as_bytes(), digest.into(), length)
}

fn fields<const N: usize>(text: &str, separator: char) -> Option<[&str; N]> {
    text.splitn(N + 1, separator).collect::<Vec<_>>().try_into().ok()
}

fn number(text: &str) -> Option<u32> {
    text.bytes().all(|c| c.is_ascii_digit()).then(|| text.parse().ok())?
}

pub(crate) fn from_base64(text: &str) -> Option<Bytes> {
    Some(Base64Unpadded::decode_vec(text.trim_end_matches('=')).ok()?.into())
}

pub(crate) fn from_hex(text: &str) -> Option<Bytes> {
    Some(base16ct::mixed::decode_vec(text).ok()?.into())
}
