//! `protect`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use yescrypt_core::policy::{Policy, Scheme};
use yescrypt_core::{Bytes, Result, fault};

use super::args::Protect;
use crate::accounts::copies;
use crate::accounts::exposure::Exposure;
use crate::accounts::rescue;
use crate::application;
use crate::conf;
use crate::convert::scan::{self, Found};
use crate::convert::{Protector, directory, files, ldif, stream, undo};
use crate::pam::stacks::Stacks;
use crate::store::exported;
use crate::store::writer::SecretsWriter;
use crate::system::process::need_root;
use crate::ui::{Steps, input, note, output, say};

/// A named file's text. A mistyped name or a compressed copy must not pass for one with no hashes.
fn text_of(path: &Path) -> Result<Bytes> {
    let text = yescrypt_core::files::read(path)?.ok_or(fault!(
        Absent,
        "{} does not exist",
        path.display()
    ))?;
    if text.contains(&0) {
        let fault = fault!(Invalid, "{} is not text", path.display());
        return Err(fault.cure("unpack it first, or delete it"));
    }
    Ok(text)
}

/// Fails for text whose hashes stand where they would be missed, or under a scheme's name.
fn check_is_account_file(path: &Path, text: &[u8]) -> Result<()> {
    let fields: HashSet<*const u8> = copies::hashes(text).map(|(_, hash)| hash.as_ptr()).collect();
    for found in scan::find(text) {
        let Found::Hash { hash, .. } = found else { continue };
        let before = &text[..hash.as_ptr().addr() - text.as_ptr().addr()];
        if !fields.contains(&hash.as_ptr()) || before.ends_with(b"}") {
            let fault =
                fault!(Invalid, "{} is no copy of shadow, passwd or opasswd", path.display());
            return Err(fault.cure("pass it through `yescryptctl protect --stdin`"));
        }
    }
    Ok(())
}

/// Gives `false` if a hash had to be left as it was.
pub fn run(args: &Protect) -> Result<bool> {
    if args.stdin {
        return filter(args);
    }
    let steps = args.caution.steps();
    let writer = SecretsWriter::open(steps)?;
    let policy = Policy::read();
    let mut paths: Vec<PathBuf> = copies::USUAL.iter().map(PathBuf::from).collect();
    for path in &args.files {
        check_is_account_file(path, &text_of(path)?)?;
        paths.push(path.clone());
    }
    match &args.undo {
        Some(old) => unwrap(&writer, &policy, &paths, old, steps).map(|()| true),
        None => protect(&writer, &policy, &paths, args.wrap_all, steps),
    }
}

fn protect(
    writer: &SecretsWriter,
    policy: &Policy,
    paths: &[PathBuf],
    wrap_all: bool,
    steps: Steps,
) -> Result<bool> {
    let stacks = Stacks::read()?;
    let protector =
        Protector::new(policy, policy.scheme_for(None, conf::rounds(&stacks))?, wrap_all)?;
    let survey = files::survey(&protector, paths)?;
    if survey.changes.is_empty() {
        say!(
            "No hash {} protected.",
            if survey.left.is_empty() { "had to be" } else { "could be" }
        );
    } else {
        let mut lockouts = crate::plan::Plan::new();
        crate::pam::bypass::refuse_lockouts(&mut lockouts)?;
        steps.carry_out(lockouts)?;
        exported::require(writer, "without it these passwords could be lost for good", steps)?;
        rescue::warn_if_no_rescuer(&policy.secrets, &policy.config)?;
        let each =
            survey.changes.iter().map(|(path, count)| format!("{count} in {}", path.display()));
        let what = format!("protect hashes: {}", each.collect::<Vec<_>>().join(", "));
        steps.run(what, || files::protect(writer, &protector, paths, &survey.to_wrap))?;
        if !survey.to_wrap.is_empty() {
            say!(
                "{} old hash(es) get wrapped. To go back to pam_unix, each of those accounts will \
                 need a login\nor a new password (for DES, usually the latter), unless you have an \
                 old copy of shadow\nfor `protect --undo`.",
                survey.to_wrap.len()
            );
        }
    }
    for (why, users) in &survey.left {
        say!("Left as they were ({why}): {}", output::names(users.iter().map(Vec::as_slice)));
    }
    let is_whole = survey.left.is_empty();
    drop(survey);
    for stray in
        Exposure::in_files(policy, copies::strays().into_iter().filter(|it| !paths.contains(it)))?
    {
        let path = output::path(&stray.path);
        say!(
            "Another copy can still be guessed: delete {path}, or run `yescryptctl protect {path}`."
        );
    }
    Ok(is_whole)
}

fn unwrap(
    writer: &SecretsWriter,
    policy: &Policy,
    paths: &[PathBuf],
    old: &Path,
    steps: Steps,
) -> Result<()> {
    let text = text_of(old)?;
    let originals = undo::originals(policy, paths, &text)?;
    if originals.is_empty() {
        say!("No hash here wraps one from {}.", old.display());
        return Ok(());
    }
    steps.run(format_args!("put back {} hash(es) from {}", originals.len(), old.display()), || {
        files::swap(writer, &policy.config, paths, |_, hash| Some(originals.get(hash)?.to_vec()))
            .map(drop)
    })
}

fn filter(args: &Protect) -> Result<bool> {
    need_root()?;
    let policy = Policy::read();
    let usual = policy.scheme_for(None, None)?;
    let scheme = Scheme { key: args.key.clone().or(usual.key), ..usual };
    let protector = Protector::new(&policy, scheme, args.wrap_all)?;
    let missing = exported::missing(&policy.secrets);
    if !missing.is_empty() {
        let missing = missing.join(", ");
        note!(
            "Warning: no export is known to hold {missing}. Make one before you delete the input."
        );
    }
    let tally = match ldif::detect(input::unbuffered_stdin()?)? {
        (true, _) if args.key.is_none() && application::any_groups(&policy.secrets).is_some() => {
            let fault = fault!(Invalid, "a directory can check only hashes under its group's key");
            return Err(fault.cure("name the key with --key; see `yescryptctl key list`"));
        }
        (true, dump) => directory::filter(&protector, dump)?,
        (false, text) => stream::filter(&protector, text)?,
    };
    let stream::Tally { converted, protected_already, left, renamed, .. } = tally;
    note!(
        "Converted {converted} hash(es), and left {left}; {protected_already} were \
         protected already."
    );
    if renamed > 0 {
        note!(
            "{renamed} scheme name(s) became {{CRYPT}}, since Dovecot computes those \
             schemes itself."
        );
    }
    Ok(left == 0)
}
