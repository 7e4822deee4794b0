//! The rules of `protect`: which fields get wrapped, which get the key, and which are right.

use yescrypt_core::policy::wrapped::Wrapped;
use yescrypt_core::policy::{Method, Policy, Scheme};
use yescrypt_core::{Bytes, Result, fault, sys};
use yescrypt_protocol::MAX_PASSWORD;
use yescrypt_rom::{Hash, Setting};

use super::field::{Content, Field};
use super::keys::{NamedKey, secret, without_key};
use super::outcome::{Decision, NewHash, Outcome, Work};
use crate::label::DJANGO;
use crate::web::WebHash;
use crate::wrapping::Wrapping;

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
        // The packed form is the shorter one for bcrypt, but no login could check it.
        if let Some(old) = field.packable().filter(|_| self.is_for_an_application()) {
            return self.pack(policy, field, old);
        }
        match &field.content {
            Content::Web(old) => {
                let name = old.setting.name();
                let fault = fault!(Refused, "only an application's key can wrap a {name} hash");
                Err(fault.cure("name such a key with --key"))
            }
            Content::Yescrypt(hash) => self.for_yescrypt(policy, field, hash),
            Content::Old(old) => self.wrap(policy, field, old),
            Content::Clear => self.for_clear_text(field),
            _ => Err(field.why_left()),
        }
    }

    /// As [`Self::decide`], for an application that sends one of its own fields. It must not learn
    /// what its key makes of bytes that it chose, and must not get a hash from shadow under its
    /// key. So a hash with no key is wrapped, or is refused.
    pub fn decide_for_caller(&self, policy: &Policy, field: &Field<'_>) -> Result<Decision> {
        let hash = match &field.content {
            Content::Yescrypt(hash) if hash.setting().key_id().is_none() => hash,
            _ => return self.decide(policy, field),
        };
        let has_rom = hash.setting().params().nrom().is_some();
        if has_rom || Wrapping::of(hash.setting(), None)?.is_some() {
            let fault = fault!(Refused, "it has a ROM or is wrapped, but has no key");
            return Err(fault.cure("have root convert it, with `yescryptctl protect --stdin`"));
        }
        self.wrap(policy, field, &without_key(hash, &None)?)
    }

    fn is_for_an_application(&self) -> bool {
        self.key.as_ref().is_some_and(|key| key.group.is_some())
    }

    fn for_yescrypt(&self, policy: &Policy, field: &Field<'_>, hash: &Hash) -> Result<Decision> {
        let (old_key, params) = (NamedKey::of(&policy.secrets, hash)?, hash.setting().params());
        if let Some((old, new)) = old_key.as_ref().zip(self.key.as_ref()) {
            old.check_move_to(new)?;
        }
        let rom = policy.rom_of(hash.setting(), secret(&old_key))?;
        let wrapped = Wrapping::of(hash.setting(), secret(&old_key))?;
        // libcrypt must be able to compute the inner hash.
        let can_wrap = rom.is_none() && wrapped.is_none();
        let wrap = || self.wrap(policy, field, &without_key(hash, &old_key)?);

        let usual = self.scheme.params;
        let is_cheap = params.memory() < usual.memory() || params.t() < usual.t();
        // A wrapping of a `$y$` hash would not fit Django's column.
        let has_room = field.parts.label != DJANGO;
        if can_wrap && has_room && (self.scheme.rom.is_some() || self.wrap_cheap && is_cheap) {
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
        let wrapping = Wrapping::Text(Wrapped { setting: setting.into() });
        self.make_wrapping(policy, field, &wrapping, Wrapped::around(old))
    }

    fn pack(&self, policy: &Policy, field: &Field<'_>, old: WebHash) -> Result<Decision> {
        let password = old.outer_password();
        self.make_wrapping(policy, field, &Wrapping::Packed(old.setting), password)
    }

    fn make_wrapping(
        &self,
        policy: &Policy,
        field: &Field<'_>,
        wrapping: &Wrapping,
        password: Bytes,
    ) -> Result<Decision> {
        let setting = wrapping.new_setting(&self.scheme, secret(&self.key))?;
        if let Some(key) = &self.key {
            key.check_cost(policy, self.scheme.params, Some(wrapping), self.scheme.params)?;
        }
        Ok(Decision::Needs(Work::Make(NewHash { password, setting, frame: field.frame() })))
    }

    fn for_clear_text(&self, field: &Field<'_>) -> Result<Decision> {
        let password = field.clear_text();
        // A server that calls `crypt()` could not pass on a longer one.
        if password.len() > MAX_PASSWORD || password.contains(&0) {
            let fault = fault!(Refused, "it has over {MAX_PASSWORD} bytes, or a NUL");
            return Err(fault.cure("set a new password"));
        }
        let (rom, salt) = (self.scheme.rom.as_ref().map(|rom| rom.digest.id()), sys::random()?);
        let setting = Setting::marked(self.scheme.params, &salt, rom, secret(&self.key))?;
        Ok(Decision::Needs(Work::Make(NewHash { password, setting, frame: field.frame() })))
    }
}
