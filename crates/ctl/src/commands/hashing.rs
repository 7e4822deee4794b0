//! `hash` and `verify`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use yescrypt_core::files::io_fault;
use yescrypt_core::policy::{HashField, Policy, Prepared, Scheme, check_cost};
use yescrypt_core::requests::check::Check;
use yescrypt_core::{Bytes, Context, Result, fault, fields, sys};
use yescrypt_hashes::wrapping::Wrapping;
use yescrypt_protocol::Reply;
use yescrypt_rom::{Hash, Hasher, Setting};

use super::args::{GivenHash, HashArgs, Verify};
use crate::application;
use crate::system::process::need_root;
use crate::ui::output::deliver;
use crate::ui::{input, say};

const MAX_HASH: usize = 4096;

/// A hash as it may be pasted: with white space, quotes, or the prefix of LDAP or Dovecot.
pub fn bare(text: &str) -> &str {
    yescryptd::without_scheme(fields::unquote(text.trim_start_matches('\u{feff}')))
}

/// The hash from the command line, or from the first line of a file or of standard input.
pub fn given(source: &GivenHash) -> Result<String> {
    let path = match (source.hash.as_deref(), source.hash_file.as_deref()) {
        (Some("-") | None, None) => Path::new("-"),
        (Some(hash), _) => return Ok(hash.into()),
        (None, Some(path)) => path,
    };
    let failed = |error: std::io::Error| io_fault("read", path, &error);
    let mut file = match path.to_str() {
        Some("-") => input::unbuffered_stdin()?,
        _ => File::open(path).map_err(failed)?,
    };
    // Byte by byte, to leave the password's line unread.
    let (mut line, mut byte) = (Vec::new(), [0]);
    while file.read(&mut byte).map_err(failed)? == 1 && byte != *b"\n" {
        line.push(byte[0]);
        if line.len() > MAX_HASH {
            let fault = fault!(Invalid, "the hash's line is over {MAX_HASH} bytes");
            return Err(fault.cure("give a hash alone on the first line"));
        }
    }
    Ok(String::from_utf8_lossy(&line).into())
}

/// Reads a `$y$` setting, or the setting of a whole hash.
pub fn setting(text: &str) -> Result<Setting> {
    let parsed = match text.matches('$').count() {
        4 if !text.ends_with('$') => text.parse::<Hash>().map(|hash| hash.setting().clone()),
        4 => text[..text.len() - 1].parse(),
        _ => text.parse(),
    };
    parsed.context("not a valid $y$ string")
}

fn prepare(policy: &Policy, setting: Setting, key_file: Option<&Path>) -> Result<Prepared> {
    let Some(key) = key_file.map(input::key_file).transpose()? else {
        let scheme = policy.scheme_of(&setting)?;
        return policy.prepare(setting, &scheme);
    };
    if let Some(needed) = setting.key_id().filter(|id| *id != key.id()) {
        let given = key.id();
        return Err(fault!(Invalid, "the hash needs key {needed}, and the file holds key {given}"));
    }
    let rom = policy.rom_of(&setting, Some(&key))?;
    let scheme = Scheme { params: setting.params(), rom, key: None };
    let prepared = Prepared { key: Some(key.into()), ..policy.prepare(setting, &scheme)? };
    if let Some(inner) = prepared.wrapped().and_then(|wrapped| wrapped.params()) {
        check_cost(&inner, policy.config.max_memory)?;
    }
    Ok(prepared)
}

/// As [`Prepared::hash`], which does not know the packed wrapping.
fn compute(prepared: &Prepared, typed: &Bytes) -> Result<Hash> {
    let wrapping = Wrapping::of(&prepared.setting, prepared.key.as_deref())?;
    let password = wrapping.map_or(Ok(typed.clone()), |old| old.password(typed))?;
    prepared.hash(&mut Hasher::new(), &password)
}

fn no_key_for_other_methods(key_file: Option<&Path>) -> Result<()> {
    key_file.map_or(Ok(()), |_| Err(fault!(Invalid, "only $y$ hashes can have a key")))
}

/// The scheme that `yescryptd` would give a member of `group`.
fn scheme_of_group(policy: &Policy, group: &str) -> Result<Scheme> {
    let Some(key) = policy.secrets.newest_key_of(group) else {
        let fault = fault!(Absent, "group {group} has no key that makes new hashes");
        return Err(fault.cure("see `yescryptctl key list`"));
    };
    Ok(Scheme { key: Some(key.clone()), ..policy.scheme_for(None, None)? })
}

pub fn hash(args: &HashArgs) -> Result<()> {
    let group = args.group.as_deref();
    let is_asked_to = group.is_some() && need_root().is_err();
    let is_plain = args.setting.is_none() && args.key_file.is_none();
    if !(is_asked_to || is_plain && application::is_the_way()) {
        return hash_here(args, None);
    }
    let password = input::password(true)?;
    match application::hash(&password, group)? {
        Some(hash) => deliver(format!("{hash}\n")),
        None => hash_here(args, Some(password)),
    }
}

fn hash_here(args: &HashArgs, password: Option<Bytes>) -> Result<()> {
    let mut policy = Policy::read();
    let key_file = args.key_file.as_deref();
    let prepared = match args.setting.as_deref().map(bare) {
        Some(text) if text.starts_with("$y$") => prepare(&policy, setting(text)?, key_file)?,
        Some(text) => {
            return no_key_for_other_methods(key_file).and_then(|()| hash_foreign(&policy, text));
        }
        None => {
            policy.config.key.take_if(|_| key_file.is_some());
            let scheme = match &args.group {
                Some(group) => scheme_of_group(&policy, group)?,
                None => policy.scheme_for(None, None)?,
            };
            policy.prepare_new(&scheme)?
        }
    };
    let key = key_file.filter(|_| args.setting.is_none()).map(input::key_file).transpose()?;
    let password = password.map_or_else(|| input::password(true), Ok)?;
    if args.setting.is_none() && password.is_empty() {
        return Err(fault!(Invalid, "the password is empty, which with `nullok` lets anyone in"));
    }
    if args.setting.is_none() && password.contains(&0) {
        return Err(fault!(Invalid, "the password holds a NUL, which no login can send")
            .cure("is the input UTF-16?"));
    }
    let hash = compute(&prepared, &password)?;
    let hash = if key.is_some() { hash.reencrypt(None, key.as_ref())? } else { hash };
    deliver(format!("{hash}\n"))
}

fn hash_foreign(policy: &Policy, setting: &str) -> Result<()> {
    let unknown =
        || fault!(Invalid, "this system knows no such setting").cure("put it in single quotes");
    // Padded, because a setting may be shorter than any hash.
    let held = HashField::of(format!("{setting:.<13}").as_bytes());
    let (HashField::Foreign(params), true) = (held, setting.starts_with('$')) else {
        return Err(unknown());
    };
    params.map(|params| check_cost(&params, policy.config.max_memory)).transpose()?;
    let hash = sys::crypt::hash(&input::password(true)?, setting.as_bytes()).ok_or_else(unknown)?;
    deliver([&hash[..], b"\n"].concat())
}

pub fn verify(args: &Verify) -> Result<bool> {
    let given = given(&args.hash)?;
    let (policy, text, key_file) = (Policy::read(), bare(&given), args.key_file.as_deref());
    let matched = if text.starts_with("$y$") {
        let hash: Hash = text.parse().context("not a valid $y$ hash")?;
        if key_file.is_none() && hash.setting().key_id().is_some() && application::is_the_way() {
            application::matches(&input::password(false)?, text)?
        } else {
            let prepared = prepare(&policy, hash.setting().clone(), key_file)?;
            compute(&prepared, &input::password(false)?)?.matches(&hash)
        }
    } else if let HashField::Foreign(_) = HashField::of(text.as_bytes()) {
        no_key_for_other_methods(key_file)?;
        let password = input::password(false)?;
        match Check::against(&policy, text.as_bytes(), &password)?.run(&password) {
            Reply::Unavailable(why) => return Err(fault!(Invalid, "{why}")),
            reply => matches!(reply, Reply::Match { .. }),
        }
    } else {
        return Err(fault!(Invalid, "that is locked, or no hash that this system knows")
            .cure("put it in single quotes"));
    };
    say!("{}", if matched { "match" } else { "mismatch" });
    Ok(matched)
}
