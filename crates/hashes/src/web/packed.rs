//! An old setting, packed into the salt of a `$y$` hash.

use yescrypt_core::{Result, fault, sys};
use yescrypt_rom::{Key, Setting};

use super::method::{
    ALPHABET, Argon2, BcryptInput, Function, Method, WebSetting, is_encoded, value_of,
};

/// What follows any ROM mark in the salt. It is written `WEB.`.
const MARK: [u8; 3] = [0x22, 0xd4, 0x00];
/// The mark counts only in a salt this long, so never in an ordinary one of 16 bytes. With a ROM
/// and a key, this is also the most that fits Django's column.
const LENGTH: usize = 30;
/// The most that fits beside the marks of a ROM and a key.
const ROOM: usize = 46;

impl WebSetting {
    /// The old setting that `setting` holds. `None` if it holds none, or without the key that
    /// would show it.
    pub fn of(setting: &Setting, key: Option<&Key>) -> Option<Result<Self>> {
        Self::unpack(&setting.unmarked_salt(key).ok()?)
    }

    /// As [`Self::of`], for a salt without the marks of a ROM and a key.
    pub fn unpack(salt: &[u8]) -> Option<Result<Self>> {
        let packed = salt.strip_prefix(&MARK).filter(|_| salt.len() >= LENGTH)?;
        Some(read_setting(&mut packed.iter().copied()).ok_or_else(|| {
            fault!(Damaged, "the hash wraps an old one that this release cannot read")
                .cure("upgrade pam_yescrypt, or set a new password")
        }))
    }

    /// The bytes that every wrapping of this setting starts with, and that no other's does.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut salt = MARK.to_vec();
        numbers_of(self.method).into_iter().for_each(|number| write_number(&mut salt, number));
        write_salt(&mut salt, &self.salt);
        salt
    }

    /// The salt of a new wrapping, to which the marks of the ROM and the key are still to be added.
    pub fn pack(&self) -> Result<Vec<u8>> {
        let mut salt = self.to_bytes();
        if salt.len() > ROOM {
            let length = self.salt.len();
            let fault =
                fault!(Refused, "the old hash's salt of {length} bytes is too long to keep");
            return Err(fault.cure("set a new password"));
        }
        let missing = LENGTH.saturating_sub(salt.len());
        salt.extend(&sys::random::<LENGTH>()?[..missing]);
        Ok(salt)
    }
}

/// The method's own number, and then its parameters.
fn numbers_of(method: Method) -> Vec<u32> {
    match method {
        Method::Pbkdf2 { function, rounds } => vec![1, function as u32, rounds],
        Method::Scrypt { cost, r, p } => vec![2, cost, r, p],
        Method::Argon2(Argon2 { is_hybrid, version, kib, passes, lanes, length }) => {
            vec![if is_hybrid { 4 } else { 3 }, version, kib, passes, lanes, length]
        }
        Method::Bcrypt { input, variant, cost } => vec![5, input as u32, variant.into(), cost],
        Method::Phpass { cost } => vec![6, cost],
        Method::Drupal { cost } => vec![7, cost],
        Method::Apr1 => vec![8],
        Method::Md5Crypt => vec![9],
        Method::PasswordThenSalt(function) => vec![10, function as u32],
        Method::SaltThenPassword(function) => vec![11, function as u32],
    }
}

fn read_setting(bytes: &mut impl Iterator<Item = u8>) -> Option<WebSetting> {
    let mut next = || read_number(bytes);
    let function = |number: u32| Function::ALL.get(number as usize).copied();
    let method = match next()? {
        1 => Method::Pbkdf2 { function: function(next()?)?, rounds: next()? },
        2 => Method::Scrypt { cost: next()?, r: next()?, p: next()? },
        number @ (3 | 4) => Method::Argon2(Argon2 {
            is_hybrid: number == 4,
            version: next()?,
            kib: next()?,
            passes: next()?,
            lanes: next()?,
            length: next()?,
        }),
        5 => Method::Bcrypt {
            input: *BcryptInput::ALL.get(next()? as usize)?,
            variant: next()?.try_into().ok()?,
            cost: next()?,
        },
        6 => Method::Phpass { cost: next()? },
        7 => Method::Drupal { cost: next()? },
        8 => Method::Apr1,
        9 => Method::Md5Crypt,
        10 => Method::PasswordThenSalt(function(next()?)?),
        11 => Method::SaltThenPassword(function(next()?)?),
        _ => return None,
    };
    WebSetting::new(method, &read_salt(bytes)?)
}

/// Seven bits to a byte, lowest first. The top bit says that another byte follows.
fn write_number(out: &mut Vec<u8>, mut number: u32) {
    while number > 127 {
        out.push(number as u8 | 128);
        number >>= 7;
    }
    out.push(number as u8);
}

fn read_number(bytes: &mut impl Iterator<Item = u8>) -> Option<u32> {
    let mut number = 0u64;
    for (shift, byte) in [0, 7, 14, 21, 28].into_iter().zip(bytes) {
        number |= u64::from(byte & 127) << shift;
        if byte < 128 {
            return number.try_into().ok();
        }
    }
    None
}

/// A salt in the alphabet of `crypt()` takes six bits for each character, and any other eight.
fn write_salt(out: &mut Vec<u8>, salt: &[u8]) {
    let is_text = is_encoded(salt);
    write_number(out, (salt.len() as u32).saturating_mul(2) | u32::from(is_text));
    if !is_text {
        return out.extend(salt);
    }
    for group in salt.chunks(4) {
        let value = group.iter().filter_map(|&c| value_of(c)).rfold(0, |high, low| high << 6 | low);
        out.extend(&value.to_le_bytes()[..group.len().min(3)]);
    }
}

fn read_salt(bytes: &mut impl Iterator<Item = u8>) -> Option<Vec<u8>> {
    let header = read_number(bytes)? as usize;
    let (length, is_text) = (header / 2, header % 2 == 1);
    let stored = if is_text { length - length / 4 } else { length };
    let bytes: Vec<u8> = bytes.take(stored).collect();
    if bytes.len() < stored {
        return None;
    }
    if !is_text {
        return Some(bytes);
    }
    let characters = |group: &[u8]| {
        let value = group.iter().rfold(0, |high, &byte| high << 8 | usize::from(byte));
        [0, 6, 12, 18].map(|shift| ALPHABET[value >> shift & 63])
    };
    Some(bytes.chunks(3).flat_map(characters).take(length).collect())
}
