//! What a password field holds. Only a whole field is a hash, and nothing is guessed from a value's
//! shape alone.

use base64ct::{Base64, Encoding};
use yescrypt_core::extras::parse_digest;
use yescrypt_core::policy::{HashField, Method, digests};
use yescrypt_core::{Bytes, Fault, fault};
use yescrypt_rom::Hash;

use super::holds::Holds;
use crate::label::{CRYPT, Labelled};
use crate::web::{self, WebHash};

/// Labels under which a server calls `crypt()`, so that they can stay in front of a new hash.
const KEPT_LABELS: [&str; 5] =
    ["{CRYPT}", "{SHA512-CRYPT}", "{SHA256-CRYPT}", "{DES-CRYPT}", "yescrypt"];
/// Labels of `crypt()`'s hashes that Dovecot or Spring computes by itself. They become `{CRYPT}`.
const CHANGED_LABELS: [&str; 4] = ["{BLF-CRYPT}", "{MD5-CRYPT}", "{MD5}", "{bcrypt}"];
const CLEAR_LABELS: [&str; 3] = ["{PLAIN}", "{CLEAR}", "{CLEARTEXT}"];

/// What the user says that a value with no prefix is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bare {
    Des,
    Md5,
    Sha1,
    Sha256,
    Plain,
}

/// Where a field stands, which decides how a value with no label is read.
#[derive(Clone, Copy)]
pub enum Place {
    /// The system's own files hold what `crypt()` makes, DES included, and no labels.
    AccountFile,
    Table(Option<Bare>),
    /// A directory takes any value without a label for a password in the clear.
    Directory(Option<Bare>),
}

pub enum Content {
    /// The field is empty, has only a lock, or names an account elsewhere.
    NoPassword,
    Yescrypt(Hash),
    /// A whole hash of another method, spelt as that method would spell it.
    Old(Bytes),
    /// A whole hash of a method that `crypt()` lacks.
    Web(WebHash),
    /// A password in the clear.
    Clear,
    /// The field starts like a hash of a method that we know, but is not a whole one.
    Damaged,
    /// The field has the form of a hash, of a method that we cannot compute.
    Foreign,
    /// Nothing says what the field is.
    Unknown,
}

pub struct Field<'a> {
    /// The white space and stray quotes on either side.
    margins: [&'a [u8]; 2],
    pub parts: Labelled<'a>,
    pub content: Content,
    place: Place,
}

impl<'a> Field<'a> {
    pub fn read(value: &'a [u8], place: Place) -> Self {
        let is_margin = |byte: &&u8| byte.is_ascii_whitespace() || b"\"'".contains(byte);
        let (before, rest) = value.split_at(value.iter().take_while(is_margin).count());
        let end = rest.len() - rest.iter().rev().take_while(is_margin).count();
        let mut field = Self {
            margins: [before, &rest[end..]],
            parts: Labelled::split(&rest[..end]),
            content: Content::Unknown,
            place,
        };
        field.content = match place {
            Place::AccountFile => in_account_file(&rest[..end]),
            Place::Table(bare) => in_table(&field.parts, bare),
            Place::Directory(Some(Bare::Plain)) if field.has_no_label() => Content::Clear,
            Place::Directory(_) if field.has_no_label() => unlabelled_in_directory(&field.parts),
            Place::Directory(_) => in_table(&field.parts, None),
        };
        let is_plain =
            matches!(place, Place::Table(Some(Bare::Plain)) | Place::Directory(Some(Bare::Plain)));
        match field.content {
            Content::Clear if field.parts.label.is_empty() => field.take_whole(value),
            // Passwords such as `!!!` and `{abc}def` only look like a lock or a label.
            Content::NoPassword | Content::Unknown if is_plain && !field.is_placeholder(value) => {
                field.content = Content::Clear;
                field.take_whole(value);
            }
            Content::Clear => field.take_rest(rest),
            // A server skips white space in base64, but would not skip it after the new hash.
            Content::Old(_) | Content::Web(_) if digests::name(field.parts.label).is_some() => {
                let spaces = rest[end..].iter().take_while(|c| c.is_ascii_whitespace()).count();
                let start = end - field.parts.hash.len();
                (field.parts.hash, field.margins[1]) = rest[start..].split_at(end - start + spaces);
            }
            _ => (),
        }
        field
    }

    /// Whether the value is one of the usual ways to say that an account has no password.
    fn is_placeholder(&self, value: &[u8]) -> bool {
        let is_usual_lock =
            [&b""[..], b"!", b"!!", b"*", b"!*", b"*LK*"].contains(&value.trim_ascii());
        let says_more = !self.parts.label.is_empty() || !self.parts.hash.is_empty();
        matches!(self.content, Content::NoPassword) && (is_usual_lock || says_more)
    }

    fn has_no_label(&self) -> bool {
        self.parts.label.is_empty() && !self.parts.hash.is_empty()
    }

    /// A password in the clear may begin with `!` and end in a space.
    fn take_whole(&mut self, value: &'a [u8]) {
        self.margins = [b"", b""];
        self.parts = Labelled { outer_lock: b"", label: b"", inner_lock: b"", hash: value };
    }

    /// As [`Self::take_whole`], for all that follows the label.
    fn take_rest(&mut self, text: &'a [u8]) {
        let hash = &text[self.parts.outer_lock.len() + self.parts.label.len()..];
        (self.parts, self.margins[1]) = (Labelled { inner_lock: b"", hash, ..self.parts }, b"");
    }

    /// What stands before and after a `$y$` hash that takes this one's place.
    pub fn frame(&self) -> Frame {
        let label = match (&self.content, self.place) {
            (Content::Web(old), _) => old.new_label,
            _ if self.parts.is_one_of(&KEPT_LABELS) => self.parts.label,
            (_, Place::Table(_) | Place::AccountFile) if self.parts.label.is_empty() => b"",
            _ => CRYPT,
        };
        let before = [self.margins[0], self.parts.outer_lock, label, self.parts.inner_lock];
        Frame { before: before.concat(), after: self.margins[1].to_vec() }
    }

    /// This field with the label and the hash of `old`. It keeps its own locks.
    pub fn restored(&self, old: &Field<'_>) -> Option<Bytes> {
        let Labelled { outer_lock, inner_lock, .. } = self.parts;
        // In front of a password in the clear, a lock would only be part of the password.
        if matches!(old.content, Content::Clear)
            && (!inner_lock.is_empty() || !outer_lock.is_empty() && old.parts.label.is_empty())
        {
            return None;
        }
        let [before, after] = self.margins;
        Some(
            [before, outer_lock, old.parts.label, inner_lock, old.parts.hash, after]
                .concat()
                .into(),
        )
    }

    /// Whether the field holds something that can be converted.
    pub fn is_whole(&self) -> bool {
        matches!(
            self.content,
            Content::Yescrypt(_) | Content::Old(_) | Content::Web(_) | Content::Clear
        )
    }

    /// The hash that a packed wrapping of this field would hold.
    pub fn packable(&self) -> Option<WebHash> {
        match &self.content {
            Content::Web(old) => Some(old.clone()),
            Content::Old(old) => WebHash::bcrypt(old),
            _ => None,
        }
    }

    /// The password of a field that has it in the clear.
    pub fn clear_text(&self) -> Bytes {
        decoded_clear_text(&self.parts).unwrap_or_else(|| self.parts.hash.to_vec().into())
    }

    pub fn looks_like_a_password(&self) -> bool {
        !matches!(self.content, Content::NoPassword | Content::Unknown)
    }

    /// Whether the field could be the start of a longer one, with nothing to show it.
    pub fn may_be_cut_off(&self) -> bool {
        match &self.content {
            Content::Damaged | Content::Clear => true,
            Content::Web(old) => old.may_be_cut_off(),
            // The salt of `{SSHA}` comes last, and may have any length.
            Content::Old(old) => old.starts_with(b"{SS") && !self.parts.hash.contains(&b'='),
            _ => false,
        }
    }

    /// Whether the field has a salt that is too long to be guessed along with the password.
    pub fn is_salted(&self) -> bool {
        let old = match &self.content {
            Content::Old(old) => old,
            Content::Web(old) => return old.setting.is_salted(),
            other => return matches!(other, Content::Yescrypt(_)),
        };
        match Method::of(old) {
            Method::Des | Method::BsdiDes | Method::Nt => false,
            // Six characters of base64 hold four bytes.
            method @ Method::Digest(name) => {
                method.setting(old).is_some_and(|setting| setting.len() >= name.len() + 6)
            }
            // These let a program choose a salt of any length. It is the setting's last part.
            method @ (Method::Md5Crypt | Method::Sha256Crypt | Method::Sha512Crypt) => {
                let setting = method.setting(old).unwrap_or_default();
                setting.rsplit(|&byte| byte == b'$').next().is_some_and(|salt| salt.len() >= 4)
            }
            _ => true,
        }
    }

    /// Why a field that is not whole must stay as it is.
    pub fn why_left(&self) -> Fault {
        match (&self.content, self.place) {
            (Content::Foreign, _) => fault!(Refused, "its method is not one that can be wrapped")
                .cure("set a new password"),
            (Content::Unknown, Place::Directory(_)) => {
                fault!(Refused, "it has no {{SCHEME}}, so the directory takes it for clear text")
                    .cure("give --bare plain to hash such values")
            }
            (Content::Unknown, _) => fault!(Refused, "it has no prefix that says what it is")
                .cure("say so with --bare, or if this is a header, name its column with --column"),
            _ => fault!(Invalid, "it is damaged, or of a method that libcrypt lacks")
                .cure("set a new password"),
        }
    }
}

/// The part of a field that stays when its hash is replaced.
pub struct Frame {
    before: Vec<u8>,
    after: Vec<u8>,
}

impl Frame {
    pub fn around(&self, hash: &Hash) -> Bytes {
        let text = Bytes::from(hash.to_string().into_bytes());
        [&self.before[..], &text, &self.after].concat().into()
    }
}

fn in_account_file(hash: &[u8]) -> Content {
    if let HashField::Yescrypt(hash) = HashField::of(hash) {
        return Content::Yescrypt(hash);
    }
    match Holds::of(hash) {
        Holds::Empty | Holds::Placeholder => Content::NoPassword,
        Holds::Damaged => Content::Damaged,
        Holds::Hash(_) => Content::Old(hash.to_vec().into()),
    }
}

fn unlabelled_in_directory(parts: &Labelled<'_>) -> Content {
    if parts.hash.is_empty() { Content::NoPassword } else { Content::Unknown }
}

fn in_table(parts: &Labelled<'_>, bare: Option<Bare>) -> Content {
    let hash = parts.hash;
    if parts.is_one_of(&CLEAR_LABELS) && !(hash.is_empty() && parts.inner_lock.is_empty()) {
        return Content::Clear;
    }
    if hash.is_empty() || parts.is_one_of(&["{SASL}"]) {
        return Content::NoPassword;
    }
    if decoded_clear_text(parts).is_some() {
        return Content::Clear;
    }
    if parts.label.is_empty() {
        return unlabelled(parts, bare);
    }
    if parts.is_one_of(&KEPT_LABELS) || parts.is_one_of(&CHANGED_LABELS) && hash[0] == b'$' {
        return of_crypt(hash);
    }
    // Dovecot also takes digests in hex, which could pass for base64.
    if digests::name(parts.label).is_some() && !hash.iter().all(u8::is_ascii_hexdigit) {
        let parsed = parse_digest(&Bytes::from([parts.label, hash].concat()));
        return parsed.map_or(Content::Damaged, |(spelt, _)| Content::Old(spelt));
    }
    if let Some(old) = WebHash::parse(parts) {
        return old.map_or(Content::Damaged, Content::Web);
    }
    if hash.len() >= 12 && is_one_word(hash) { Content::Foreign } else { Content::Unknown }
}

/// The password under one of Dovecot's labels such as `{PLAIN.B64}`.
fn decoded_clear_text(parts: &Labelled<'_>) -> Option<Bytes> {
    let label = str::from_utf8(parts.label).ok()?.to_ascii_uppercase();
    let (name, encoding) = label.split_once('.')?;
    let text = str::from_utf8(parts.hash).ok().filter(|_| parts.inner_lock.is_empty())?;
    match encoding {
        _ if !CLEAR_LABELS.contains(&&*format!("{name}}}")) => None,
        "B64}" | "BASE64}" => web::from_base64(text),
        "HEX}" => web::from_hex(text),
        _ => None,
    }
}

fn unlabelled(parts: &Labelled<'_>, bare: Option<Bare>) -> Content {
    let hash = parts.hash;
    let has_fields = hash.iter().filter(|&&byte| byte == b'$').count() >= 2;
    match WebHash::parse(parts) {
        Some(Ok(old)) => return Content::Web(old),
        // A password in the clear may happen to start like a hash.
        Some(Err(_)) if bare != Some(Bare::Plain) => return Content::Damaged,
        _ => (),
    }
    if has_fields && !matches!(Method::of(hash), Method::Other | Method::Des | Method::BsdiDes) {
        return of_crypt(hash);
    }
    let name = hash.strip_prefix(b"$").unwrap_or(hash).split(|&byte| byte == b'$').next();
    let is_a_name = |name: &[u8]| name.iter().all(|c| c.is_ascii_alphanumeric() || *c == b'_');
    if has_fields && hash.len() >= 30 && is_one_word(hash) && name.is_some_and(is_a_name) {
        return Content::Foreign;
    }
    // Django marks an account that has no password with `!` and 40 random characters.
    let is_djangos_mark =
        parts.outer_lock == b"!" && hash.len() == 40 && hash.iter().all(u8::is_ascii_alphanumeric);
    let digest = match bare {
        // MySQL puts `*` in front of a digest of its own, which is not SHA-1's.
        _ if parts.outer_lock.ends_with(b"*") => None,
        Some(Bare::Md5) => WebHash::bare_md5(hash).map(Content::Web),
        Some(Bare::Sha1) => from_hex("{SHA}", hash).map(Content::Old),
        Some(Bare::Sha256) => from_hex("{SHA256}", hash).map(Content::Old),
        _ => None,
    };
    match (digest, bare) {
        (Some(digest), _) => digest,
        _ if is_djangos_mark || hash == b"NULL" || hash == br"\N" => Content::NoPassword,
        (_, Some(Bare::Plain)) if looks_like_a_hash(parts) => Content::Foreign,
        (_, Some(Bare::Plain)) => Content::Clear,
        (_, Some(Bare::Des)) if matches!(Holds::of(hash), Holds::Hash(_)) => {
            Content::Old(hash.to_vec().into())
        }
        _ => Content::Unknown,
    }
}

/// Reads what should be a hash of `crypt()`, with nothing in front of it.
fn of_crypt(hash: &[u8]) -> Content {
    let method = Method::of(hash);
    match HashField::of(hash) {
        HashField::Yescrypt(hash) => Content::Yescrypt(hash),
        HashField::Foreign(_) if method.is_whole(hash) => Content::Old(hash.to_vec().into()),
        _ if method == Method::Other => Content::Foreign,
        _ => Content::Damaged,
    }
}

/// Whether a value is more likely some program's hash than a password. Hashing a hash as if it were
/// a password would lock its user out, so it is safer to leave it.
fn looks_like_a_hash(parts: &Labelled<'_>) -> bool {
    let text = parts.hash;
    let starts = [":pbkdf2", ":A:", ":B:", "U$", "{\""];
    let has_known_start = WebHash::parse(parts).is_some()
        || starts.iter().any(|start| text.starts_with(start.as_bytes()));
    let is_base64 = text.iter().all(|c| c.is_ascii_alphanumeric() || b"+/=".contains(c));
    let has_digit = text.iter().any(u8::is_ascii_digit);
    has_known_start && text.len() >= 20
        || has_digit && text.len() >= 32 && text.iter().all(u8::is_ascii_hexdigit)
        || has_digit && is_base64 && (text.len() >= 64 || text.len() >= 24 && text.ends_with(b"="))
}

fn is_one_word(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_graphic)
}

/// A digest in hex, spelt as the directories' scheme of that `name` would spell it.
fn from_hex(name: &str, hex: &[u8]) -> Option<Bytes> {
    let digest = Bytes::from(base16ct::mixed::decode_vec(hex).ok()?);
    let encoded = Bytes::from(Base64::encode_string(&digest).into_bytes());
    Some(parse_digest(&Bytes::from([name.as_bytes(), &encoded].concat()))?.0)
}
