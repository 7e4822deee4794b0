//! The rules of `protect --undo`: putting back what an old copy has, where the password is still
//! the same.

use std::collections::BTreeMap;

use yescrypt_core::policy::wrapped::Wrapped;
use yescrypt_core::policy::{Method, Policy};
use yescrypt_core::{Bytes, Fault, Result, fault};
use yescrypt_hashes::wrapping::Wrapping;
use yescrypt_rom::Hash;

use super::field::{Content, Field, Place};
use super::keys::{NamedKey, secret, without_key};
use super::outcome::{Candidate, Decision, Outcome, Work};

/// A hash's setting, and the id of its record. A password in the clear has an empty setting.
type Index = (Vec<u8>, Vec<u8>);

/// The fields of an old copy.
#[derive(Default)]
pub struct Originals(BTreeMap<Index, Vec<(Bytes, Place)>>);

pub fn no_original() -> Fault {
    fault!(Absent, "the old copy has no hash of its present password").cure("set a new password")
}

/// What `protect` would have hashed of an old field, and the key that the field is under.
fn substance(policy: &Policy, field: &Field<'_>) -> Option<(Bytes, Option<NamedKey>)> {
    match &field.content {
        Content::Yescrypt(hash) => {
            let key = NamedKey::of(&policy.secrets, hash).ok()?;
            Some((without_key(hash, &key).ok()?, key))
        }
        Content::Old(old) => Some((old.clone(), None)),
        Content::Clear => Some((field.clear_text(), None)),
        _ => None,
    }
}

fn setting_of(hash: &[u8]) -> Vec<u8> {
    Method::of(hash).setting(hash).unwrap_or_default()
}

impl Originals {
    pub fn add(&mut self, policy: &Policy, id: &[u8], value: &[u8], place: Place) {
        let field = Field::read(value, place);
        let is_clear = matches!(field.content, Content::Clear);
        let as_text = substance(policy, &field)
            .map(|(old, _)| if is_clear { Vec::new() } else { setting_of(&old) });
        // bcrypt may have been wrapped in either form.
        let packed = field.packable().map(|old| old.setting.to_bytes());
        for setting in as_text.into_iter().chain(packed) {
            let fields = self.0.entry((setting, id.to_vec())).or_default();
            if !fields.iter().any(|(known, _)| **known == value) {
                fields.push((value.to_vec().into(), place));
            }
        }
    }

    /// The fields with this setting in the record `id`. A salt that only one record has finds that
    /// record under any id, since an account may have been renamed.
    fn find(&self, setting: &[u8], id: &[u8]) -> impl Iterator<Item = Field<'_>> {
        let own = self.0.get(&(setting.to_vec(), id.to_vec()));
        let from_setting = self.0.range((setting.to_vec(), Vec::new())..);
        let mut alike = from_setting.take_while(|((known, _), _)| known == setting);
        let only = alike.next().filter(|_| alike.next().is_none()).map(|(_, fields)| fields);
        own.or(only).into_iter().flatten().map(|(value, place)| Field::read(value, *place))
    }

    /// The error says why the field must stay as it is.
    pub fn decide(&self, policy: &Policy, id: &[u8], field: &Field<'_>) -> Result<Decision> {
        match &field.content {
            Content::Yescrypt(hash) => self.for_yescrypt(policy, id, field, hash),
            // A hash of ours may hide behind a prefix that we do not know.
            _ if field.parts.hash.windows(3).any(|part| part == b"$y$") && !field.is_whole() => {
                Err(field.why_left())
            }
            _ => Ok(Decision::Made(Outcome::AlreadyRight)),
        }
    }

    fn for_yescrypt(
        &self,
        policy: &Policy,
        id: &[u8],
        field: &Field<'_>,
        hash: &Hash,
    ) -> Result<Decision> {
        let key = NamedKey::of(&policy.secrets, hash)?;
        let present = without_key(hash, &key)?;
        let usable = |old: Field<'_>| {
            let (substance, old_key) = substance(policy, &old)?;
            if let Some((key, old_key)) = key.as_ref().zip(old_key.as_ref()) {
                key.check_move_to(old_key).ok()?;
            }
            Some((substance, field.restored(&old)?))
        };

        // The hash may only have been given a key.
        let own_setting = setting_of(&present);
        let mut same = self.find(&own_setting, id).filter_map(usable);
        if let Some((_, restored)) = same.find(|(old, _)| *old == present) {
            let is_as_it_was = field.restored(field).as_ref() == Some(&restored);
            let outcome =
                if is_as_it_was { Outcome::AlreadyRight } else { Outcome::Converted(restored) };
            return Ok(Decision::Made(outcome));
        }

        let candidate = |(password, field)| Candidate { password, field };
        let candidates: Vec<_> = match Wrapping::of(hash.setting(), secret(&key))? {
            None if key.is_none() && hash.setting().params().nrom().is_none() => {
                return Ok(Decision::Made(Outcome::AlreadyRight));
            }
            None => self.find(b"", id).filter_map(usable).map(candidate).collect(),
            Some(Wrapping::Text(wrapped)) => {
                let olds = self.find(&wrapped.setting, id).filter_map(usable);
                olds.map(|(old, field)| candidate((Wrapped::around(&old), field))).collect()
            }
            Some(Wrapping::Packed(setting)) => {
                let parts = |old: Field<'_>| {
                    Some((old.packable()?.outer_password(), field.restored(&old)?))
                };
                self.find(&setting.to_bytes(), id).filter_map(parts).map(candidate).collect()
            }
        };
        if candidates.is_empty() {
            return Err(no_original());
        }
        policy.prepare(hash.setting().clone(), &policy.scheme_of(hash.setting())?)?;
        Ok(Decision::Needs(Work::Match { hash: hash.clone(), candidates }))
    }
}
