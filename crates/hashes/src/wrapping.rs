//! What a `$y$` hash keeps of an old one, in either of the two forms.

use yescrypt_core::policy::may_cut_short;
use yescrypt_core::policy::wrapped::{MARK, Wrapped};
use yescrypt_core::policy::{Method, Scheme};
use yescrypt_core::{Bytes, Result, fault, sys};
use yescrypt_rom::{Key, Params, Setting};

use crate::web::WebSetting;

/// The salt that is left beside a key's mark, and what a ROM's mark takes of it.
const SALT_ROOM: usize = 55;
const ROM_MARK: usize = 9;
/// The longest password that libcrypt takes.
const MAX_FOR_CRYPT: usize = 511;

/// The old hash's method, cost and salt.
pub enum Wrapping {
    /// The form that the setuid helper can check too.
    Text(Wrapped),
    /// The form that only `yescryptd` and `yescryptctl` can check.
    Packed(WebSetting),
}

impl Wrapping {
    /// `None` for a hash that wraps nothing, or without the key that would show it.
    pub fn of(setting: &Setting, key: Option<&Key>) -> Result<Option<Self>> {
        match Wrapped::of(setting, key) {
            Some(old) => Ok(Some(Self::Text(old))),
            None => Ok(WebSetting::of(setting, key).transpose()?.map(Self::Packed)),
        }
    }

    /// The old method's name, for reports.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Text(old) => old.method().name(),
            Self::Packed(old) => old.name(),
        }
    }

    /// The old method's cost, if libcrypt computes it and it is of yescrypt's kind.
    pub fn params(&self) -> Option<Params> {
        match self {
            Self::Text(old) => old.params(),
            Self::Packed(_) => None,
        }
    }

    /// Whether the old method ignores part of `typed`, which may then hide a typing error.
    pub fn may_cut_short(&self, typed: &[u8]) -> bool {
        match self {
            Self::Text(old) => may_cut_short(&old.setting, typed),
            Self::Packed(old) => old.may_cut_short(typed),
        }
    }

    /// Whether `typed` is too long to have been the old hash's password.
    pub fn cannot_match(&self, typed: &[u8]) -> bool {
        let Self::Text(old) = self else { return false };
        typed.len() > MAX_FOR_CRYPT && !matches!(old.method(), Method::Bcrypt | Method::Digest(_))
    }

    /// Whether the old method's time grows with the password's length.
    pub fn slows_with_length(&self) -> bool {
        use Method::{Md5Crypt, Sha1Crypt, Sha256Crypt, Sha512Crypt};
        match self {
            Self::Text(old) => {
                matches!(old.method(), Md5Crypt | Sha1Crypt | Sha256Crypt | Sha512Crypt)
            }
            Self::Packed(old) => old.slows_with_length(),
        }
    }

    /// The RAM that [`Self::password`] takes.
    pub fn memory(&self) -> u64 {
        match self {
            Self::Text(_) => 0,
            Self::Packed(old) => old.memory(),
        }
    }

    /// What to give the core library in place of `typed`. That library computes the text form's
    /// old method itself, and takes a packed wrapping for an ordinary hash.
    pub fn password(&self, typed: &[u8]) -> Result<Bytes> {
        match self {
            Self::Text(old) if old.method() == Method::Bcrypt => {
                Ok(typed[..typed.len().min(MAX_FOR_CRYPT)].to_vec().into())
            }
            Self::Text(_) => Ok(typed.to_vec().into()),
            Self::Packed(old) => old.outer_password(typed),
        }
    }

    /// The setting of a new wrapping under `scheme`, whose key is `key`.
    pub fn new_setting(&self, scheme: &Scheme, key: Option<&Key>) -> Result<Setting> {
        let room = SALT_ROOM - scheme.rom.as_ref().map_or(0, |_| ROM_MARK);
        let salt = match self {
            Self::Text(old) => text_salt(&old.setting, room)?,
            Self::Packed(old) => old.pack()?,
        };
        let rom = scheme.rom.as_ref().map(|rom| rom.digest.id());
        Ok(Setting::marked_with(scheme.params, &salt, rom, key)?)
    }
}

fn text_salt(setting: &[u8], room: usize) -> Result<Vec<u8>> {
    let (length, most) = (setting.len(), room - MARK.len());
    if length > most {
        let fault = fault!(Refused, "its setting has {length} bytes, and only {most} fit");
        return Err(fault.cure("set a new password, or wait for a login"));
    }
    let mut salt = [&MARK, setting, b"\0", &sys::random::<16>()?[..]].concat();
    salt.truncate(room);
    Ok(salt)
}
