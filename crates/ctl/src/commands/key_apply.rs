//! `key apply`: moving hashes from one key to another, with no passwords.

use std::io::{BufRead, Read};
use std::sync::Arc;

use yescrypt_core::accounts::caches::flush_name_caches;
use yescrypt_core::accounts::shadow;
use yescrypt_core::policy::config::Config;
use yescrypt_core::secrets::Secrets;
use yescrypt_core::{Bytes, Context, Result, fault};
use yescrypt_rom::{Hash, Key};

use super::args::Apply;
use crate::accounts::copies;
use crate::accounts::rescue;
use crate::conf;
use crate::convert::ldif::{self, Passwords};
use crate::convert::rekey::{Conversion, Left, marked_key};
use crate::store::exported;
use crate::store::inventory::Inventory;
use crate::store::sealed::method;
use crate::store::writer::SecretsWriter;
use crate::ui::{input, note, output, say};

/// The longest line that `--stdin` takes.
const MAX_LINE: usize = 1 << 20;

fn target_key(args: &Apply, secrets: &Secrets) -> Result<Option<Arc<Key>>> {
    match (&args.name, &args.to_key_file) {
        (Some(name), _) if secrets.key_files.contains_key(name) || secrets.unlisted.is_some() => {
            Ok(Some(secrets.key(name)?.clone()))
        }
        (Some(name), _) => Err(fault!(Absent, "there is no key named {name}")
            .cure(format_args!("`yescryptctl key create {name}` makes it"))),
        (None, file) => Ok(file.as_deref().map(input::key_file).transpose()?.map(Arc::new)),
    }
}

/// Gives `false` if a hash that still matters stays under a key that this host cannot read.
pub fn apply(args: &Apply) -> Result<bool> {
    let steps = args.caution.steps();
    let writer = SecretsWriter::open(steps)?;
    let (config, secrets) = (Config::read(), writer.secrets());
    let key = target_key(args, &secrets)?;
    args.name.iter().try_for_each(|name| secrets.check_site_key(name))?;
    config.check()?;
    if key.is_some() && method::path().exists() {
        exported::require(&writer, "a sealed key can be lost at the next boot", steps)?;
    }
    secrets.key_faults().iter().for_each(|why| note!("Warning: {why}"));
    if key.is_some() {
        let mut lockouts = crate::plan::Plan::new();
        crate::pam::bypass::refuse_lockouts(&mut lockouts)?;
        steps.carry_out(lockouts)?;
    }

    if key.is_some() {
        rescue::warn_if_no_rescuer(&secrets, &config)?;
    }

    let lock = writer.lock_accounts()?;
    // The policy first: a password change that overlaps this sees it, and starts again.
    if config.key != args.name {
        conf::check_settable(&config, "key")?;
        let name = args.name.as_ref().map_or("none".into(), ToString::to_string);
        steps.run(format_args!("set `key = {name}` in yescrypt.conf"), || {
            conf::set(&[("key", name.clone())])
        })?;
    }
    let conversion = Conversion { config: &config, secrets: &secrets, key: key.as_deref() };
    let mut left = Left::default();
    // One buffer for all the files, because new memory is slow to get.
    let (mut text, mut total) = (Bytes::default(), 0);
    for path in copies::USUAL.into_iter().chain(["/etc/security/opasswd.old"]) {
        let count = conversion.file(path.as_ref(), &mut text, &mut left)?;
        if count > 0 {
            steps.run(format_args!("convert {count} hash(es) in {path}"), || {
                lock.iter().try_for_each(|lock| lock.replace(path, &text))
            })?;
        }
        total += count;
    }
    drop(lock);
    if total == 0 {
        say!("No hash {} converted.", if left.lacks_a_key { "could be" } else { "had to be" });
    } else if !steps.dry_run {
        flush_name_caches();
    }
    let state = if key.is_some() { "Not under the key" } else { "Still under a key" };
    for (why, users) in &left.users {
        say!("{state} ({why}): {}", output::names(users.sorted()));
    }
    Ok(!left.lacks_a_key)
}

/// Converts each `$y$` hash in standard input, wherever it stands in its line. Gives `false` if
/// some could not be converted; those pass through unchanged.
pub fn filter(args: &Apply) -> Result<bool> {
    let secrets = Secrets::read();
    let new = target_key(args, &secrets)?;
    let from = args.from_key_file.as_deref().map(input::key_file).transpose()?;
    let convert = |text: &[u8]| -> Result<String> {
        let hash: Hash = String::from_utf8_lossy(text).parse()?;
        let given =
            from.as_ref().filter(|key| hash.setting().key_id().is_none_or(|id| id == key.id()));
        let old = if given.is_some() { given } else { marked_key(&hash, &secrets)? };
        let unmarked = args.unmarked || args.to_key_file.is_some();
        Ok(if unmarked {
            hash.reencrypt(old, new.as_deref())
        } else {
            hash.rekey(old, new.as_deref())
        }?
        .to_string())
    };

    match ldif::detect(input::unbuffered_stdin()?)? {
        (true, dump) => filter_dump(dump, convert),
        (false, text) => filter_text(text, convert),
    }
}

/// Prints a change for each `$y$` password in a directory's dump that is not under the key yet.
fn filter_dump(dump: impl BufRead, convert: impl Fn(&[u8]) -> Result<String>) -> Result<bool> {
    let (mut converted, mut already, mut failed, mut others) = (0, 0, 0, 0);
    for password in Passwords::new(dump) {
        let password = password?;
        let Some(old) = password.crypt_hash().filter(|hash| hash.starts_with(b"$y$")) else {
            others += 1;
            continue;
        };
        match convert(old) {
            Ok(new) if new.as_bytes() == old => already += 1,
            Ok(new) => {
                output::deliver_all(&*password.change_to(&new))?;
                converted += 1;
            }
            Err(why) => {
                note!("{}: left as it was: {why}", password.entry());
                failed += 1;
            }
        }
    }
    note!("Converted {converted} hash(es), and left {failed}; {already} needed no change.");
    if others > 0 {
        note!("{others} password(s) are no $y$ hashes; `protect --stdin` wraps those.");
    }
    Ok(failed == 0 && converted + already > 0)
}

fn filter_text(mut stdin: impl BufRead, convert: impl Fn(&[u8]) -> Result<String>) -> Result<bool> {
    let (mut line, mut out, mut all_converted) = (Vec::new(), Vec::new(), true);
    let mut converted = 0;
    for number in 1u64.. {
        line.clear();
        match stdin
            .by_ref()
            .take(MAX_LINE as u64 + 1)
            .read_until(b'\n', &mut line)
            .context("cannot read standard input")?
        {
            0 => break,
            1..=MAX_LINE if !line.contains(&0) => (),
            _ => {
                return Err(fault!(Invalid, "line {number} is over 1 MiB or holds a NUL")
                    .cure("give text in UTF-8 or ASCII"));
            }
        }
        let words = line.split(|byte| !byte.is_ascii_alphanumeric() && !b"./$".contains(byte));
        let mut edits = Vec::new();
        for word in words.filter(|word| word.starts_with(b"$y$")) {
            match convert(word) {
                Ok(new) => edits.push((word, new)),
                Err(why) => {
                    note!("line {number}: left as it was: {why}");
                    all_converted = false;
                }
            }
        }
        converted += edits.len();
        out.extend_from_slice(&shadow::splice(&line, &edits));
        if out.len() > 1 << 16 {
            output::deliver_all(std::mem::take(&mut out))?;
        }
    }
    if converted == 0 {
        note!(
            "Warning: no $y$ hash was converted. Base64 is read only in LDIF that starts with a dn."
        );
    }
    output::deliver_all(out).map(|()| all_converted && converted > 0)
}
