//! A seed or a key, and the files that hold one or stand for one.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use yescrypt_core::secrets::{FOLDER, sealed};
use yescrypt_core::{Result, fields, files};
use yescrypt_rom::{sha256, to_hex, wipe_stack};
use zeroize::Zeroizing;

use crate::system::folders;

pub type Text = Zeroizing<String>;

/// The name under which a sealed secret is kept. It is a digest of the secret, so two secrets can
/// never be mixed up.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(String);

impl Borrow<str> for Slot {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl Slot {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it is a key's, which logins need, and not a seed's.
    pub fn is_key(&self) -> bool {
        self.0.starts_with("key-")
    }
}

/// A seed or a key. Its digits are not checked, because a damaged one must be sealed too.
#[derive(Clone)]
pub struct Secret {
    pub slot: Slot,
    /// Its field, such as `key = 01ab…`, with a line feed.
    pub line: Text,
}

fn is_secret(line: &fields::Line<'_>) -> bool {
    line.key == "key" || line.key == "seed"
}

impl Secret {
    /// `field` is `key` or `seed`.
    pub fn new(field: &str, bytes: &[u8]) -> Self {
        let mut digits = Text::from(String::with_capacity(2 * bytes.len()));
        to_hex(bytes, &mut digits);
        Self::from_digits(field, &digits)
    }

    fn from_digits(field: &str, digits: &str) -> Self {
        let mut line = Text::from([field, " = ", digits, "\n"].concat());
        line.make_ascii_lowercase();
        let mut slot = format!("{field}-");
        to_hex(&sha256(line.as_bytes())[..12], &mut slot);
        wipe_stack();
        Self { slot: Slot(slot), line }
    }

    /// Every secret in a file of fields.
    pub fn all_in(bytes: &[u8]) -> Vec<Self> {
        let text = fields::text(bytes);
        let lines = fields::lines(&text).filter(is_secret);
        lines.map(|line| Self::from_digits(&line.key, line.value.unwrap_or(""))).collect()
    }
}

/// A secret, with the public fields that go before it in its file.
pub struct SecretRecord {
    pub public: String,
    pub secret: Secret,
}

impl SecretRecord {
    pub fn plain(&self) -> Text {
        [self.public.as_str(), &self.secret.line].concat().into()
    }

    /// The fields with the secret's slot in its place.
    pub fn sealed(&self) -> Text {
        format!("{}sealed = {}\n", self.public, self.secret.slot.0).into()
    }
}

pub enum Content {
    Plain(Secret),
    Sealed(Slot),
    /// An export, or another file with several secrets, which cannot be sealed.
    Several,
}

pub struct SecretFile {
    pub path: PathBuf,
    /// Whether it is in use, and neither set aside nor a stray copy.
    pub is_live: bool,
    pub content: Content,
    public: String,
}

impl SecretFile {
    /// `None` for a file that has nothing to do with a secret.
    fn parse(path: PathBuf, bytes: &[u8]) -> Option<Self> {
        let (text, mut secrets) = (fields::text(bytes), Secret::all_in(bytes));
        let content = match secrets.pop() {
            None => Content::Sealed(Slot(sealed::slot(&text)?.into())),
            Some(only) if secrets.is_empty() && !text.contains("export_checksum") => {
                Content::Plain(only)
            }
            Some(_) => Content::Several,
        };
        let others = fields::lines(&text).filter(|line| !is_secret(line) && line.key != "sealed");
        // A line with no value may be a piece of a damaged secret, so it is left out.
        let public = others.filter_map(|line| Some(format!("{} = {}\n", line.key, line.value?)));
        let is_live = path.parent() == Some(Path::new(FOLDER))
            && path.extension().is_some_and(|suffix| suffix == "key" || suffix == "seed");
        Some(Self { path, is_live, content, public: public.collect() })
    }

    /// All of them, whatever their names, because a copy made by hand gives a secret away too.
    pub fn all() -> Result<Vec<Self>> {
        let paths = folders::list(FOLDER).chain(folders::list(Path::new(FOLDER).join("removed")));
        let mut all = Vec::new();
        for path in paths.filter(|path| path.is_file()) {
            let bytes = files::read(&path)?.unwrap_or_default();
            all.extend(Self::parse(path, &bytes));
        }
        all.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(all)
    }

    /// `None` while its secret is in the clear.
    pub fn slot(&self) -> Option<&Slot> {
        if let Content::Sealed(slot) = &self.content { Some(slot) } else { None }
    }

    /// The slot of its one secret, sealed or not.
    pub fn secret(&self) -> Option<&Slot> {
        if let Content::Plain(secret) = &self.content { Some(&secret.slot) } else { self.slot() }
    }

    /// This file's fields, completed by its secret.
    pub fn with(&self, secret: Secret) -> SecretRecord {
        SecretRecord { public: self.public.clone(), secret }
    }
}

/// The slots that these files stand for.
pub fn slots<'a>(files: impl IntoIterator<Item = &'a SecretFile>) -> BTreeSet<&'a Slot> {
    files.into_iter().filter_map(SecretFile::slot).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn content(text: &str) -> Option<(SecretFile, Option<Secret>)> {
        let file = SecretFile::parse("a.key".into(), text.as_bytes())?;
        let secret = if let Content::Plain(it) = &file.content { Some(it.clone()) } else { None };
        Some((file, secret))
    }

    #[test]
    fn a_file_is_sealed_and_unsealed_without_a_change() {
        let (file, secret) = content("format = 1\r\nid = x\r\nKEY = 'AB'\r\ncd\r\n").unwrap();
        let record = file.with(secret.unwrap());
        assert!(record.secret.slot == Secret::new("key", &[0xab]).slot);
        assert!(!record.sealed().contains("\nkey") && !record.sealed().contains("\ncd"));

        let (sealed, _) = content(&record.sealed()).unwrap();
        assert!(sealed.slot() == Some(&record.secret.slot));
        assert_eq!(*sealed.with(record.secret).plain(), "format = 1\nid = x\nkey = ab\n");
    }

    #[test]
    fn a_secret_in_the_clear_is_never_overlooked() {
        assert!(content("format = 1\nr = 9\n").is_none());
        assert!(content("format = 1\nsealed = key-00\nkey = ab\n").unwrap().1.is_some());
        for text in ["key = ab\nseed = cd\n", "key = ab\nexport_checksum = 00\n"] {
            assert!(matches!(content(text).unwrap().0.content, Content::Several));
        }
    }
}
