//! What a hash field is, and which ROM and key it needs.

use std::collections::HashSet;
use std::sync::Arc;

use yescrypt_core::accounts::shadow::unlocked;
use yescrypt_core::policy::config::Config;
use yescrypt_core::policy::wrapped::Wrapped;
use yescrypt_core::policy::{HashField, check_cost, digests};
use yescrypt_core::secrets::{Lookup, Name, Secrets};
use yescrypt_rom::{Params, Setting};

/// Each method's prefix, name, and the length of its last field where that is known.
const METHODS: [(&str, &str, Option<usize>); 11] = [
    ("$y$", "yescrypt", Some(43)),
    ("$gy$", "gost-yescrypt", Some(43)),
    ("$7$", "scrypt", Some(43)),
    ("$6$", "sha512crypt", Some(86)),
    ("$5$", "sha256crypt", Some(43)),
    ("$2", "bcrypt", Some(53)),
    ("$1$", "md5crypt", Some(22)),
    ("$3$", "nt", Some(32)),
    ("$sha1$", "sha1crypt", Some(28)),
    ("$md5", "sunmd5", Some(22)),
    ("$", "other", None),
];

/// A ROM or key that a hash needs.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Dependency {
    /// The id in its mark, if it has one that can be read.
    pub id: Option<String>,
    /// The site's name for it, or `None` if this host lacks it.
    pub name: Option<Name>,
    /// The name of a key that this host has, but has not unsealed.
    pub sealed: Option<Name>,
}

/// What a hash field is. It holds nothing secret.
#[derive(PartialEq, Eq, Hash)]
pub struct Description {
    pub locked: bool,
    /// Also `empty` for no password, `damaged` for a hash that cannot be checked, and `none` for
    /// anything else that nothing matches.
    pub method: &'static str,
    pub params: Option<Params>,
    /// The method's own cost setting, for those that have no `params`.
    pub rounds: Option<u64>,
    /// The old method of a wrapped hash, which `rounds` is then about.
    pub wraps: Option<&'static str>,
    pub inner_params: Option<Params>,
    pub rom: Option<Dependency>,
    pub key: Option<Dependency>,
}

impl Description {
    pub fn of(secrets: &Secrets, field: &[u8]) -> Self {
        let hash = unlocked(field);
        let (locked, held) = (hash.len() < field.len() && field != b"*", HashField::of(hash));
        let known = method_of(hash);
        let digest = hash.rsplit(|&byte| byte == b'$').next().map(<[u8]>::len);
        let method = match &held {
            HashField::Yescrypt(hash) => {
                return Self { locked, ..Self::of_setting(secrets, hash.setting()) };
            }
            HashField::Empty if field.is_empty() => "empty",
            _ if hash.starts_with(b"{") => "damaged",
            HashField::Unusable if hash.starts_with(b"$") => "damaged",
            HashField::Empty | HashField::Unusable => "none",
            HashField::Foreign(_) => match known {
                Some(&(.., length @ Some(_))) if length != digest => "damaged",
                Some((_, name, _)) if !has_valid_rounds(name, hash) => "damaged",
                Some((_, name, _)) => name,
                None if is_des(hash) => "descrypt",
                // System V kept ageing after a comma. No password matches such a field.
                None if hash.split(|&byte| byte == b',').next().is_some_and(is_des) => "damaged",
                None => "none",
            },
        };
        let (params, rounds) = (held.params(), rounds(method, hash));
        Self {
            locked,
            method,
            params,
            rounds,
            wraps: None,
            inner_params: None,
            rom: None,
            key: None,
        }
    }

    pub fn of_setting(secrets: &Secrets, setting: &Setting) -> Self {
        let (mut key, mut rom, mut secret) = (None, None, None);
        if let Some(id) = setting.key_id() {
            let found = secrets.find_key(id);
            let sealed =
                if let Lookup::Sealed(name, _) = &found { Some(name.clone()) } else { None };
            let found = present(found);
            secret = found.map(|(_, key)| &**key);
            let name = found.map(|(name, _)| name.clone());
            key = Some(Dependency { id: Some(id.to_string()), name, sealed });
        }
        let decrypted = secret.and_then(|key| setting.decrypted(key).ok());
        let plain = decrypted.as_ref().unwrap_or(setting);
        if let Some(bytes) = setting.params().rom_bytes() {
            // Only the key reveals which ROM a keyed hash needs.
            let (id, hidden) = (plain.rom_id(None), key.is_some() && secret.is_none());
            let found = if hidden { None } else { present(secrets.find_rom(id, bytes)) };
            let name = found.map(|recipe| recipe.name.clone());
            rom = Some(Dependency { id: id.map(|id| id.to_string()), name, sealed: None });
        }
        let wrapped = Wrapped::of(plain, None);
        let wraps = wrapped.as_ref().map(|old| {
            let method = method_of(&old.setting).map(|it| it.1);
            method.or(digests::name(&old.setting)).unwrap_or("descrypt")
        });
        Self {
            locked: false,
            method: "yescrypt",
            params: Some(setting.params()),
            rounds: wrapped
                .as_ref()
                .zip(wraps)
                .and_then(|(old, method)| rounds(method, &old.setting)),
            wraps,
            inner_params: wrapped.and_then(|old| old.params()),
            rom,
            key,
        }
    }

    /// Whether plain `crypt()` can check it.
    pub fn is_portable(&self) -> bool {
        !self.is_protected() && self.wraps.is_none()
    }

    /// Whether a guesser would need a ROM or key.
    pub fn is_protected(&self) -> bool {
        self.rom.is_some() || self.key.is_some()
    }

    /// Whether a copy of it lets someone try passwords. Even part of a digest does.
    pub fn is_guessable(&self) -> bool {
        (self.has_hash() || self.method == "damaged") && !self.is_protected()
    }

    /// As [`Self::is_guessable`], without the work of finding a ROM or key.
    pub fn is_guessable_field(field: &[u8]) -> bool {
        if field == b"x" {
            return false;
        }
        match HashField::of(unlocked(field)) {
            HashField::Yescrypt(hash) => {
                hash.setting().key_id().is_none() && hash.setting().params().nrom().is_none()
            }
            _ => Self::of(&Secrets::default(), field).is_guessable(),
        }
    }

    /// Whether it needs a ROM or key that this host lacks, or cannot read.
    pub fn is_stranded(&self) -> bool {
        [&self.rom, &self.key].into_iter().flatten().any(|need| need.name.is_none())
    }

    /// Whether its key only waits to be unsealed.
    pub fn is_sealed(&self) -> bool {
        self.key.as_ref().is_some_and(|key| key.sealed.is_some())
    }

    pub fn is_affordable(&self, config: &Config) -> bool {
        self.params
            .iter()
            .chain(&self.inner_params)
            .all(|it| check_cost(it, config.max_memory).is_ok())
    }

    pub fn has_hash(&self) -> bool {
        !matches!(self.method, "empty" | "damaged" | "none")
    }
}

/// Descriptions, each kept once, since a million accounts have but a few.
#[derive(Default)]
pub struct Kinds {
    known: HashSet<Arc<Description>>,
    /// Neighbours are mostly alike, and to compare is quicker than to look up.
    last: Option<Arc<Description>>,
}

impl Kinds {
    pub fn of(&mut self, secrets: &Secrets, field: &[u8]) -> Arc<Description> {
        let description = Description::of(secrets, field);
        if let Some(last) = self.last.as_ref().filter(|last| ***last == description) {
            return last.clone();
        }
        let kind = self.known.get(&description).cloned().unwrap_or_else(|| description.into());
        self.known.insert(kind.clone());
        self.last.insert(kind).clone()
    }
}

impl Dependency {
    pub fn is(need: &Option<Self>, name: &Name) -> bool {
        need.as_ref().is_some_and(|need| need.name.as_ref().or(need.sealed.as_ref()) == Some(name))
    }

    /// One word for a table.
    pub fn label(need: &Option<Self>) -> String {
        match need {
            None => "-".into(),
            Some(Self { name: Some(name), .. }) => name.to_string(),
            Some(Self { sealed: Some(name), .. }) => format!("sealed:{name}"),
            Some(Self { id, .. }) => format!("missing:{}", id.as_deref().unwrap_or("?")),
        }
    }
}

fn method_of(hash: &[u8]) -> Option<&'static (&'static str, &'static str, Option<usize>)> {
    METHODS.iter().find(|(prefix, ..)| hash.starts_with(prefix.as_bytes()))
}

fn rounds(method: &str, setting: &[u8]) -> Option<u64> {
    let second = str::from_utf8(setting).ok()?.split('$').nth(2)?;
    match method {
        "sha512crypt" | "sha256crypt" => {
            second.strip_prefix("rounds=").unwrap_or("5000").parse().ok()
        }
        "bcrypt" => 1u64.checked_shl(second.parse().ok()?),
        _ => None,
    }
}

/// libcrypt knows a method by its prefix, and refuses these only when it hashes.
fn has_valid_rounds(method: &str, hash: &[u8]) -> bool {
    let allowed = match method {
        "sha512crypt" | "sha256crypt" => 1000..=999_999_999,
        "bcrypt" => 1 << 4..=1 << 31,
        _ => return true,
    };
    rounds(method, hash).is_some_and(|count| allowed.contains(&count))
}

/// Whether it has the shape of DES, bigcrypt or BSDi's DES. libcrypt looks only at the start.
fn is_des(hash: &[u8]) -> bool {
    let is_encoded =
        |text: &[u8]| text.iter().all(|it| it.is_ascii_alphanumeric() || b"./".contains(it));
    match hash {
        [b'_', rest @ ..] => rest.len() == 19 && is_encoded(rest),
        _ => hash.len() >= 13 && hash.len() % 11 == 2 && is_encoded(hash),
    }
}

fn present<T>(lookup: Lookup<T>) -> Option<T> {
    if let Lookup::Present(secret) = lookup { Some(secret) } else { None }
}
