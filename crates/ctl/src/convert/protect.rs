//! The rules of `protect`: which fields get wrapped, which get the key, and which are right.

use yescrypt_core::policy::wrapped::{MARK, Wrapped};
use yescrypt_core::policy::{Method, Policy, Scheme};
use yescrypt_core::{Bytes, Result, fault, sys};
use yescrypt_protocol::MAX_PASSWORD;
use yescrypt_rom::{Hash, Setting};

use super::field::{Content, Field};
use super::keys::{NamedKey, secret, without_key};
use super::outcome::{Decision, Outcome};
use super::work::{NewHash, Work};

/// The salt that is left beside a key's mark, and what a ROM's mark takes of it.
const SALT_ROOM: usize = 55;
const ROM_MARK: usize = 9;

pub struct Protection {
    pub scheme: Scheme,
    key: Option<NamedKey>,
    /// Whether a `$y$` hash is wrapped just because it is cheaper than the scheme.
    wrap_cheap: bool,
}

impl Protection {
    pub fn new(policy: &Policy, scheme: Scheme, wrap_cheap: bool) -> Result<Self> {
        if scheme.rom.is_none() && scheme.key.is_none() {
            let fault = fault!(Invalid, "the policy has no ROM and no key to protect hashes with");
            return Err(fault.cure("run `yescryptctl setup`"));
        }
        let key = scheme.key.as_ref().map(|name| NamedKey::named(&policy.secrets, name));
        let key = key.transpose()?;
        // This fails now, and not in the middle of the input, if the ROM is not loaded.
        policy.prepare_new(&scheme)?;
        Ok(Self { scheme, key, wrap_cheap })
    }

    /// The error says why the field must stay as it is.
    pub fn decide(&self, policy: &Policy, field: &Field<'_>) -> Result<Decision> {
        match &field.content {
            Content::Yescrypt(hash) => self.for_yescrypt(policy, field, hash),
            Content::Old(old) => self.wrap(policy, field, old),
            Content::Clear => self.for_clear_text(field),
            _ => Err(field.why_left()),
        }
    }

    fn for_yescrypt(&self, policy: &Policy, field: &Field<'_>, hash: &Hash) -> Result<Decision> {
        let (old_key, params) = (NamedKey::of(&policy.secrets, hash)?, hash.setting().params());
        if let Some((old, new)) = old_key.as_ref().zip(self.key.as_ref()) {
            old.check_move_to(new)?;
        }
        let rom = policy.rom_of(hash.setting(), secret(&old_key))?;
        let wrapped = Wrapped::of(hash.setting(), secret(&old_key));
        // libcrypt must be able to compute the inner hash.
        let can_wrap = rom.is_none() && wrapped.is_none();
        let wrap = || self.wrap(policy, field, &without_key(hash, &old_key)?);

        let usual = self.scheme.params;
        let is_cheap = params.memory() < usual.memory() || params.t() < usual.t();
        if can_wrap && (self.scheme.rom.is_some() || self.wrap_cheap && is_cheap) {
            match wrap() {
                // A hash whose setting is too long to be wrapped can still get the key.
                Err(_) if self.key.is_some() || old_key.is_some() => (),
                other => return other,
            }
        }
        let Some(key) = &self.key else {
            if rom.is_some() || old_key.is_some() {
                return Ok(Decision::Made(Outcome::AlreadyRight));
            }
            let fault = fault!(Refused, "it is wrapped already, and the policy has no key for it");
            return Err(fault.cure("set `key` in yescrypt.conf, or wait for a login"));
        };
        key.check_cost(policy, params, wrapped.as_ref(), usual)?;
        if hash.setting().key_id() == Some(key.key.id()) {
            return Ok(Decision::Made(Outcome::AlreadyRight));
        }
        match hash.rekey(secret(&old_key), Some(&key.key)) {
            Ok(new) => Ok(Decision::Made(Outcome::Converted(field.frame().around(&new)))),
            // The salt is too short for a key's mark.
            Err(_) if can_wrap => wrap(),
            Err(why) => Err(why.into()),
        }
    }

    fn wrap(&self, policy: &Policy, field: &Field<'_>, old: &[u8]) -> Result<Decision> {
        let setting = Method::of(old).setting(old).ok_or_else(|| field.why_left())?;
        let room = SALT_ROOM - self.scheme.rom.as_ref().map_or(0, |_| ROM_MARK);
        let (length, most) = (setting.len(), room - MARK.len());
        if length > most {
            let fault = fault!(Refused, "its setting has {length} bytes, and only {most} fit");
            return Err(fault.cure("set a new password, or wait for a login"));
        }
        let mut salt = [&MARK, &setting[..], b"\0", &sys::random::<16>()?[..]].concat();
        salt.truncate(room);
        if let Some(key) = &self.key {
            let (usual, wrapped) = (self.scheme.params, Wrapped { setting: setting.into() });
            key.check_cost(policy, usual, Some(&wrapped), usual)?;
        }
        self.make(field, Wrapped::around(old), &salt)
    }

    fn for_clear_text(&self, field: &Field<'_>) -> Result<Decision> {
        let password = field.parts.hash;
        if password.len() > MAX_PASSWORD || password.contains(&0) {
            let fault = fault!(Refused, "it has over {MAX_PASSWORD} bytes, or a NUL");
            return Err(fault.cure("set a new password"));
        }
        self.make(field, password.to_vec().into(), &sys::random::<16>()?[..])
    }

    fn make(&self, field: &Field<'_>, password: Bytes, salt: &[u8]) -> Result<Decision> {
        let rom = self.scheme.rom.as_ref().map(|rom| rom.digest.id());
        let setting = Setting::marked_with(self.scheme.params, salt, rom, secret(&self.key))?;
        Ok(Decision::Needs(Work::Make(NewHash { password, setting, frame: field.frame() })))
    }
}
