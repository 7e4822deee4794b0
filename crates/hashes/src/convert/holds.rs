//! What a field of an account file holds.

use yescrypt_core::accounts::shadow::unlocked;
use yescrypt_core::policy::{HashField, Method};

/// What an account's hash field holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Holds {
    /// The field is empty, so no password is needed.
    Empty,
    /// The field is a placeholder, such as `*`, that no password matches.
    Placeholder,
    /// The field has a hash that cannot be checked.
    Damaged,
    Hash(Method),
}

impl Holds {
    /// The word for it in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Placeholder => "none",
            Self::Damaged => "damaged",
            Self::Hash(method) => method.name(),
        }
    }

    /// What a field of an account file holds, apart from any lock.
    pub fn of(field: &[u8]) -> Self {
        let hash = unlocked(field);
        let method = Method::of(hash);
        let before_comma = hash.split(|&byte| byte == b',').next().unwrap_or_default();
        match HashField::of(hash) {
            HashField::Yescrypt(_) => Self::Hash(Method::Yescrypt),
            HashField::Empty if field.is_empty() => Self::Empty,
            _ if hash.starts_with(b"{") => Self::Damaged,
            HashField::Foreign(_) if method.is_whole(hash) => Self::Hash(method),
            _ if hash.starts_with(b"$") => Self::Damaged,
            // System V kept ageing after a comma. No password matches such a field.
            _ if method.is_whole(before_comma) => Self::Damaged,
            _ => Self::Placeholder,
        }
    }
}
