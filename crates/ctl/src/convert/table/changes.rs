//! Guarded changes for `ldapmodify`. Servers log them, so they hold no old value.

use yescrypt_core::{Bytes, Result, fault};

use super::ldif;
use super::record::{Password, PolicyState, Record, Spelling};
use crate::convert::outcome::{Decision, Outcome};

/// The assertion control of RFC 4528, marked critical, so that no server may ignore it.
const ASSERTION: &[u8] = b"control: 1.3.6.1.1.12 true";

/// The attribute of which a password is one value, in one spelling, if that is a userPassword.
fn attribute_of(password: &Password) -> Option<Vec<u8>> {
    match &password.spelling {
        Spelling::Ldif { name, .. } => {
            let options = name.iter().position(|&byte| byte == b';').unwrap_or(name.len());
            let (kind, options) = name.split_at(options);
            let is_ours = kind.eq_ignore_ascii_case(b"userPassword");
            is_ours.then(|| [b"userPassword", &options.to_ascii_lowercase()[..]].concat())
        }
        _ => None,
    }
}

pub fn check_has_version(record: &Record, line: u64) -> Result<()> {
    if record.version.as_ref().is_some_and(|version| version.len() < 100) {
        return Ok(());
    }
    let fault = fault!(
        Invalid,
        "the entry on line {line} has no entryCSN, which guards a password that changes meanwhile"
    );
    Err(fault
        .cure("ask for it and for any ppolicy state: `ldapsearch ... userPassword entryCSN '+'`"))
}

/// A change lists all of an attribute's values, and so would log one that stays guessable.
pub fn check_siblings(record: &Record, password: &Password, decisions: &[Decision]) -> Result<()> {
    let mut siblings = record.passwords.iter().zip(decisions);
    if siblings.any(|(other, decision)| {
        matches!(decision, Decision::Made(Outcome::Left(_)))
            && attribute_of(other) == attribute_of(password)
    }) {
        let fault = fault!(Refused, "its entry has another password that was left");
        return Err(fault.cure("delete that one first"));
    }
    Ok(())
}

/// A change that names no old value, and that the server refuses if the entry has changed.
pub fn change(record: &Record, outcomes: &[Outcome]) -> Bytes {
    let values = || record.passwords.iter().zip(outcomes);
    let mut changed: Vec<Vec<u8>> = values()
        .filter(|(_, outcome)| matches!(outcome, Outcome::Converted(_)))
        .filter_map(|(password, _)| attribute_of(password))
        .collect();
    changed.sort();
    changed.dedup();
    let (Some(dn), Some(version), [_, ..]) = (&record.id, &record.version, &changed[..]) else {
        return Bytes::default();
    };
    // In BER, this is the filter (entryCSN=version).
    let tagged = |tag: u8, content: &[u8]| [&[tag, content.len() as u8], content].concat();
    let filter = tagged(0xa3, &[tagged(4, b"entryCSN"), tagged(4, version)].concat());
    let mut lines =
        vec![ldif::attribute(b"dn", false, 1, dn), ldif::attribute(ASSERTION, true, 1, &filter)];
    lines.push(b"changetype: modify".to_vec().into());
    for attribute in changed {
        let own = values().filter(|(it, _)| attribute_of(it).as_ref() == Some(&attribute));
        let new = own.filter_map(|(password, outcome)| match (outcome, &password.value) {
            (Outcome::Converted(value), _) | (_, Ok(value)) => Some(&value[..]),
            (_, Err(_)) => None,
        });
        lines.extend(modification(b"replace", &attribute, new));
    }
    lines.extend(record.ppolicy.iter().flat_map(keep_ppolicy_state));
    let lines: Vec<&[u8]> = lines.iter().map(|line| &line[..]).chain([&b"\n"[..]]).collect();
    lines.join(&b'\n').into()
}

/// The ppolicy overlay takes any new value for a new password. It would lift the entry's lock,
/// restart its ageing, and copy the old hash into its history, but it leaves alone each attribute
/// that the change itself touches. So these lines touch them all, and change none. The server
/// refuses them without `ldapmodify -e relax`, and a record can carry only one control of its own.
fn keep_ppolicy_state(state: &PolicyState) -> Vec<Bytes> {
    let mut lines = Vec::new();
    for verb in [&b"add"[..], b"delete"] {
        lines.extend(modification(verb, b"pwdHistory", [&b"19700101000000Z#0#0#"[..]]));
    }
    if !state.contains_key("pwdchangedtime") {
        lines.extend(modification(b"replace", b"pwdChangedTime", []));
    }
    for (name, values) in state {
        lines.extend(modification(b"delete", name.as_bytes(), []));
        lines.extend(modification(b"add", name.as_bytes(), values.iter().map(Vec::as_slice)));
    }
    lines
}

fn modification<'a>(
    verb: &[u8],
    name: &[u8],
    values: impl IntoIterator<Item = &'a [u8]>,
) -> Vec<Bytes> {
    let mut lines = vec![ldif::attribute(verb, false, 1, name)];
    lines.extend(values.into_iter().map(|value| ldif::attribute(name, true, 1, value)));
    lines.push(b"-".to_vec().into());
    lines
}
