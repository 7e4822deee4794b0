//! Whether a hash should be replaced when its password is at hand, and by what.

use yescrypt_rom::Params;

use super::config::Rehash;
use super::method::may_cut_short;
use super::wrapped::Wrapped;
use super::{HashField, Policy, Scheme, check_cost};

/// What is known of the hash that is stored now.
pub struct Present {
    /// The scheme of a `$y$` hash.
    pub ours: Option<Scheme>,
    /// For another method, wrapped or not: its cost, if that is of yescrypt's kind.
    pub foreign: Option<Option<Params>>,
}

/// What `field` should become under `mode`, given that `wanted` is the scheme for new hashes.
pub fn target(
    policy: &Policy,
    mode: Rehash,
    field: &[u8],
    password: &[u8],
    wanted: Scheme,
) -> Option<Scheme> {
    let present = match HashField::of(field) {
        HashField::Yescrypt(hash) => {
            let ours = policy.scheme_of(hash.setting()).ok()?;
            let key = ours.key.as_ref().and_then(|name| policy.secrets.key(name).ok());
            let wrapped = Wrapped::of(hash.setting(), key.map(AsRef::as_ref));
            if wrapped.as_ref().is_some_and(|old| may_cut_short(&old.setting, password)) {
                return None;
            }
            Present { ours: Some(ours), foreign: wrapped.map(|old| old.params()) }
        }
        HashField::Foreign(params) if !may_cut_short(field, password) => {
            Present { ours: None, foreign: Some(params) }
        }
        _ => return None,
    };
    let target = decide(mode, &present, wanted)?;
    check_cost(&target.params, policy.config.max_memory).is_ok().then_some(target)
}

/// As [`target`], for a hash that the caller has looked into. The result may be over `max_memory`.
pub fn decide(mode: Rehash, present: &Present, wanted: Scheme) -> Option<Scheme> {
    if mode == Rehash::No {
        return None;
    }
    let wanted = match present.foreign {
        Some(_) if mode == Rehash::Exact => return Some(wanted),
        Some(Some(cost)) => no_cheaper(wanted, &cost)?,
        _ => wanted,
    };
    let Some(old) = &present.ours else { return Some(wanted) };
    if mode == Rehash::Exact {
        return (old.params != wanted.params || !old.has_secrets_of(&wanted)).then_some(wanted);
    }
    if old.rom.is_some() && wanted.rom.is_none() || old.key.is_some() && wanted.key.is_none() {
        return None;
    }
    let costlier =
        wanted.params.memory() > old.params.memory() || wanted.params.t() > old.params.t();
    if old.has_secrets_of(&wanted) && !costlier && present.foreign.is_none() {
        return None;
    }
    no_cheaper(wanted, &old.params)
}

/// The ROM and key of `wanted`, at its cost or at the old one, whichever is higher.
fn no_cheaper(wanted: Scheme, old: &Params) -> Option<Scheme> {
    let (memory, time) = (wanted.params.memory().max(old.memory()), wanted.params.t().max(old.t()));
    let new = Scheme::new(memory, time, wanted.rom, wanted.key).ok()?;
    // RAM is rounded down without a ROM, and new hashes have one lane.
    if new.params.memory() < old.memory() || old.p() > 1 && new.params.work() < old.work() {
        return None;
    }
    Some(new)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scheme(mib: u64, key: Option<&str>) -> Scheme {
        Scheme::new(mib << 20, 0, None, key.map(|name| name.parse().unwrap())).unwrap()
    }

    #[test]
    fn yes_only_strengthens_and_exact_follows() {
        let (a, b) = (Some("a"), Some("b"));
        for (mode, old, wanted, expected) in [
            (Rehash::No, (1, None), (2, a), None),
            (Rehash::Yes, (2, a), (2, a), None),
            (Rehash::Yes, (4, a), (2, a), None),
            (Rehash::Yes, (1, a), (2, None), None),
            (Rehash::Yes, (1, a), (2, a), Some((2, a))),
            (Rehash::Yes, (4, None), (2, a), Some((4, a))),
            (Rehash::Yes, (2, a), (2, b), Some((2, b))),
            (Rehash::Exact, (2, a), (2, a), None),
            (Rehash::Exact, (4, a), (2, None), Some((2, None))),
        ] {
            let present = Present { ours: Some(scheme(old.0, old.1)), foreign: None };
            let expected = expected.map(|(mib, key)| scheme(mib, key));
            assert_eq!(decide(mode, &present, scheme(wanted.0, wanted.1)), expected, "{old:?}");
        }
    }

    #[test]
    fn another_method_keeps_a_higher_cost() {
        let costly = Present { ours: None, foreign: Some(Some(scheme(8, None).params)) };
        assert_eq!(decide(Rehash::Yes, &costly, scheme(2, None)), Some(scheme(8, None)));
        assert_eq!(decide(Rehash::Exact, &costly, scheme(2, None)), Some(scheme(2, None)));
    }

    #[test]
    fn a_wrapped_hash_is_off_the_policy_but_keeps_its_key() {
        let key = Some("a");
        let wrapped = Present { ours: Some(scheme(2, key)), foreign: Some(None) };
        assert_eq!(decide(Rehash::Yes, &wrapped, scheme(2, key)), Some(scheme(2, key)));
        assert_eq!(decide(Rehash::Yes, &wrapped, scheme(2, None)), None);
        assert_eq!(decide(Rehash::Exact, &wrapped, scheme(2, None)), Some(scheme(2, None)));
    }
}
