//! Password and account ageing, by the rules of Linux-PAM 1.7.

use std::time::SystemTime;

use yescrypt_protocol::{AccountState, Ageing};

/// A shadow entry's dates and periods, in days. `None` is an empty or negative field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dates {
    changed: Option<u64>,
    min: Option<u64>,
    max: Option<u64>,
    warn: Option<u64>,
    inactive: Option<u64>,
    expires: Option<u64>,
}

/// Days since 1970.
pub fn today() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs() / 86_400)
}

impl Dates {
    /// From shadow's fields three to eight.
    pub fn new(fields: [i64; 6]) -> Self {
        let [changed, min, max, warn, inactive, expires] = fields.map(|days| days.try_into().ok());
        Self { changed, min, max, warn, inactive, expires }
    }

    /// The state, on `today`, of an account with these dates and this hash field.
    pub fn state(&self, field: &[u8], today: u64) -> AccountState {
        let ageing = self.ageing(today);
        let young = self.age(today).zip(self.min).is_some_and(|(age, min)| age < min);
        // A password that must be changed can be.
        let too_young = young && matches!(ageing, Ageing::Valid | Ageing::ExpiresIn(_));
        AccountState { empty: field.is_empty(), too_young, ageing }
    }

    fn age(&self, today: u64) -> Option<u64> {
        today.checked_sub(self.changed?)
    }

    fn ageing(&self, today: u64) -> Ageing {
        if self.expires.is_some_and(|day| today >= day) {
            return Ageing::AccountExpired;
        }
        if self.changed == Some(0) {
            return Ageing::ChangeForced;
        }
        if self.changed.is_some_and(|day| day > today) {
            return Ageing::ChangedInFuture;
        }
        let Some((age, max)) = self.age(today).zip(self.max) else { return Ageing::Valid };
        if self.inactive.is_some_and(|grace| age >= max.saturating_add(grace)) {
            Ageing::Inactive
        } else if age >= max {
            Ageing::PasswordExpired
        } else if self.warn.is_some_and(|warn| max - age <= warn) {
            Ageing::ExpiresIn((max - age).try_into().unwrap_or(u32::MAX))
        } else {
            Ageing::Valid
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TODAY: u64 = 1000;

    fn state(fields: [i64; 6]) -> AccountState {
        Dates::new(fields).state(b"hash", TODAY)
    }

    #[test]
    fn each_limit_acts_on_its_own_day() {
        for (age, expected) in [
            (-1, Ageing::ChangedInFuture),
            (22, Ageing::Valid),
            (23, Ageing::ExpiresIn(7)),
            (29, Ageing::ExpiresIn(1)),
            (30, Ageing::PasswordExpired),
            (34, Ageing::PasswordExpired),
            (35, Ageing::Inactive),
        ] {
            assert_eq!(state([1000 - age, 0, 30, 7, 5, -1]).ageing, expected, "{age}");
        }
        assert_eq!(state([990, -1, -1, -1, -1, 1001]).ageing, Ageing::Valid);
        assert_eq!(state([-1, 0, 30, 7, 5, -1]).ageing, Ageing::Valid);
    }

    #[test]
    fn an_expired_account_outranks_a_forced_change() {
        assert_eq!(state([0, 0, 30, 7, 5, -1]).ageing, Ageing::ChangeForced);
        assert_eq!(state([0, 0, 30, 7, 5, 1000]).ageing, Ageing::AccountExpired);
    }

    #[test]
    fn a_password_that_must_be_changed_is_never_too_young() {
        assert!(state([996, 5, 30, 7, -1, -1]).too_young);
        assert!(!state([995, 5, 30, 7, -1, -1]).too_young);
        assert!(!state([996, 5, 3, 7, -1, -1]).too_young);
    }
}
