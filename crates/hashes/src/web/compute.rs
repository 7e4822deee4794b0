//! Computing the old methods.

use argon2::{Algorithm, Block, Version};
use base64ct::{Base64, Encoding};
use hmac::{Hmac, KeyInit, Mac};
use md5::Md5;
use pbkdf2::pbkdf2_hmac;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha384, Sha512};
use yescrypt_core::size::Size;
use yescrypt_core::sys::crypt;
use yescrypt_core::{Bytes, Result, fault};
use yescrypt_rom::{Hasher, Mode, Params};
use zeroize::Zeroizing;

use super::method::{ALPHABET, Argon2, BcryptInput, Function, Method, WebSetting};

/// Django and Werkzeug both take this many bytes from scrypt.
pub(super) const SCRYPT_LENGTH: usize = 64;
/// Drupal cuts its digest to this many characters.
pub(super) const DRUPAL_LENGTH: usize = 43;

/// The outer hash's password. No login can send a NUL, and `yescryptctl verify` stops at a line
/// feed, so an old digest is no password even to a release that knows nothing of this wrapping.
pub(super) fn around(digest: &[u8]) -> Bytes {
    [b"\0\n", digest].concat().into()
}

impl WebSetting {
    /// The outer hash's password, from what was typed. Nothing of the work stays in memory.
    pub fn outer_password(&self, typed: &[u8]) -> Result<Bytes> {
        self.check_cost()?;
        let digest = self.digest(typed);
        yescrypt_rom::wipe_stack();
        Ok(around(&digest?))
    }

    // It needs a frame of its own, so that the caller can wipe what it left on the stack.
    #[inline(never)]
    fn digest(&self, password: &[u8]) -> Result<Bytes> {
        let salt = &self.salt[..];
        Ok(match self.method {
            Method::Pbkdf2 { function, rounds } => pbkdf2(function, rounds, password, salt),
            Method::Scrypt { cost, r, p } => {
                let mut out = Bytes::from(vec![0; SCRYPT_LENGTH]);
                let params = Params::new(Mode::Classic, 1 << cost, r, p, 0)?;
                Hasher::new().kdf(password, salt, &params, None, &mut out)?;
                out
            }
            Method::Argon2(cost) => argon2(cost, password, salt)?,
            Method::Bcrypt { input, variant, cost } => {
                let setting = format!("$2{}${cost:02}$", char::from(variant));
                bcrypt(&bcrypt_input(input, password), &[setting.as_bytes(), salt].concat())?
            }
            Method::Phpass { cost } => phpass::<Md5>(cost, password, salt),
            Method::Drupal { cost } => {
                let mut out = phpass::<Sha512>(cost, password, salt);
                out.truncate(DRUPAL_LENGTH);
                out
            }
            Method::Apr1 => md5crypt(b"$apr1$", password, salt),
            Method::Md5Crypt => md5crypt(b"$1$", password, salt),
            Method::PasswordThenSalt(function) => digest_of(function, password, salt),
            Method::SaltThenPassword(function) => digest_of(function, salt, password),
        })
    }
}

fn digest_of(function: Function, first: &[u8], second: &[u8]) -> Bytes {
    fn with<D: Digest>(first: &[u8], second: &[u8]) -> Bytes {
        D::new().chain_update(first).chain_update(second).finalize().to_vec().into()
    }
    match function {
        Function::Md5 => with::<Md5>(first, second),
        Function::Sha1 => with::<Sha1>(first, second),
        Function::Sha256 => with::<Sha256>(first, second),
        Function::Sha384 => with::<Sha384>(first, second),
        Function::Sha512 => with::<Sha512>(first, second),
    }
}

fn pbkdf2(function: Function, rounds: u32, password: &[u8], salt: &[u8]) -> Bytes {
    let derive = match function {
        Function::Md5 => pbkdf2_hmac::<Md5>,
        Function::Sha1 => pbkdf2_hmac::<Sha1>,
        Function::Sha256 => pbkdf2_hmac::<Sha256>,
        Function::Sha384 => pbkdf2_hmac::<Sha384>,
        Function::Sha512 => pbkdf2_hmac::<Sha512>,
    };
    let mut out = Bytes::from(vec![0; function.length()]);
    derive(password, salt, rounds, &mut out);
    out
}

fn argon2(cost: Argon2, password: &[u8], salt: &[u8]) -> Result<Bytes> {
    let failed = |error: argon2::Error| fault!(Invalid, "Argon2 refuses the old hash: {error}");
    let algorithm = if cost.is_hybrid { Algorithm::Argon2id } else { Algorithm::Argon2i };
    let version = Version::try_from(cost.version).map_err(failed)?;
    let params = argon2::Params::new(cost.kib, cost.passes, cost.lanes, None).map_err(failed)?;

    // The crate would not wipe memory of its own.
    let mut memory = Zeroizing::new(Vec::new());
    memory.try_reserve_exact(params.block_count()).map_err(|_| {
        let needed = Size(u64::from(cost.kib) << 10);
        fault!(System, "the old Argon2 hash needs {needed} of memory, which is not free")
            .cure("free some, or raise the service's memory limit")
    })?;
    memory.resize(params.block_count(), Block::new());

    let mut out = Bytes::from(vec![0; cost.length as usize]);
    argon2::Argon2::new(algorithm, version, params)
        .hash_password_into_with_memory(password, salt, &mut out, &mut memory[..])
        .map_err(failed)?;
    Ok(out)
}

fn bcrypt_input(input: BcryptInput, password: &[u8]) -> Bytes {
    match input {
        // bcrypt reads no more than this, and libcrypt would refuse over 511 bytes.
        BcryptInput::Password => password[..password.len().min(72)].to_vec().into(),
        BcryptInput::Sha256Hex => {
            let mut hex = String::with_capacity(64);
            yescrypt_rom::to_hex(&Sha256::digest(password), &mut hex);
            hex.into_bytes().into()
        }
        BcryptInput::WordPress => {
            let mac = Hmac::<Sha384>::new_from_slice(b"wp-sha384").expect("HMAC takes any key");
            let digest = mac.chain_update(password).finalize().into_bytes();
            Base64::encode_string(&digest).into_bytes().into()
        }
    }
}

fn bcrypt(password: &[u8], setting: &[u8]) -> Result<Bytes> {
    let hash = crypt::hash(password, setting);
    let digest = hash.as_ref().and_then(|hash| hash.get(setting.len()..)).ok_or_else(|| {
        fault!(System, "libcrypt cannot compute the old bcrypt hash")
            .cure("install a libcrypt that has bcrypt")
    })?;
    Ok(digest.to_vec().into())
}

fn phpass<D: Digest>(cost: u32, password: &[u8], salt: &[u8]) -> Bytes {
    let mut digest = D::new().chain_update(salt).chain_update(password).finalize();
    for _ in 0..1u32 << cost {
        digest = D::new().chain_update(digest).chain_update(password).finalize();
    }
    encoded(&digest)
}

fn md5crypt(magic: &[u8], password: &[u8], salt: &[u8]) -> Bytes {
    let other = Md5::new_with_prefix(password).chain_update(salt).chain_update(password).finalize();
    let mut first = Md5::new_with_prefix(password).chain_update(magic).chain_update(salt);
    for piece in password.chunks(other.len()) {
        first.update(&other[..piece.len()]);
    }
    let mut length = password.len();
    while length > 0 {
        first.update([if length & 1 == 1 { 0 } else { password[0] }]);
        length >>= 1;
    }

    let mut digest = first.finalize();
    for round in 0..1000 {
        let (head, tail) =
            if round % 2 == 1 { (password, &digest[..]) } else { (&digest[..], password) };
        let mut next = Md5::new_with_prefix(head);
        if round % 3 != 0 {
            next.update(salt);
        }
        if round % 7 != 0 {
            next.update(password);
        }
        digest = next.chain_update(tail).finalize();
    }
    encoded(&[12, 6, 0, 13, 7, 1, 14, 8, 2, 15, 9, 3, 5, 10, 4, 11].map(|place| digest[place]))
}

/// Bytes in the alphabet of `crypt()`, lowest six bits first.
fn encoded(bytes: &[u8]) -> Bytes {
    let mut text = Bytes::from(Vec::with_capacity(2 * bytes.len()));
    for group in bytes.chunks(3) {
        let value = group.iter().rfold(0, |high, &byte| high << 8 | usize::from(byte));
        text.extend((0..=group.len()).map(|place| ALPHABET[value >> (6 * place) & 63]));
    }
    text
}
