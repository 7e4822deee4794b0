//! Switching the stacks that pam-auth-update writes.
//!
//! The module's name is replaced in three places: the stacks, the profiles that they come from, and
//! pam-auth-update's records of what it wrote. To that tool nothing has then changed, so each of
//! its commands does just what it does on a stock Debian. A dpkg diversion keeps upgrades of
//! libpam-runtime from restoring the `unix` profile.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use yescrypt_core::fields::{self, Record};
use yescrypt_core::files::{self, io_fault};
use yescrypt_core::secrets::FOLDER;
use yescrypt_core::{Context, Result, fault};

use super::profiles;
use super::rule::{self, Module, Rule};
use super::stacks::Stacks;
use crate::plan::Plan;
use crate::system::folders;
use crate::system::process::{self, Run, find_tool, run_tool};

const STACKS: [&str; 5] = ["auth", "account", "password", "session", "session-noninteractive"];
const STOCK: &str = "/usr/share/pam-configs/unix";
/// Where dpkg puts libpam-runtime's own copy of that profile while ours stands in its place.
const DIVERTED: &str = "/usr/share/pam/unix.distrib";
/// The profile that earlier releases selected in place of `unix`.
const RETIRED: &str = "/usr/share/pam-configs/yescrypt";

fn stack_file(name: &str) -> PathBuf {
    format!("/etc/pam.d/common-{name}").into()
}

fn record_file(name: &str) -> PathBuf {
    Path::new("/var/lib/pam").join(name)
}

pub fn is_in_charge() -> bool {
    find_tool("pam-auth-update").is_some() && stack_file("auth").exists()
}

pub fn manages(rule: &Rule) -> bool {
    STACKS.iter().any(|name| stack_file(name) == rule.file)
}

/// Whether the shared stack checks nothing, as after `pam-auth-update --disable unix`.
pub fn checks_nothing(stacks: &Stacks) -> bool {
    let is_idle = |rule: &&Rule| rule.is_bystander() || rule.control == "optional";
    let rules = stacks.of("common-auth", "auth");
    rules.iter().all(is_idle) && !stacks.share(Module::Unix) && !stacks.share(Module::Yescrypt)
}

/// Whether pam-auth-update, or an upgrade, could still bring the other module back.
pub fn is_unfinished(to: Module) -> Result<bool> {
    Ok(Path::new(RETIRED).exists() || !edits(to)?.is_empty() || must_change_diversion(to)?)
}

/// Adds the steps that switch to `to`. Each reads the files afresh when it runs.
pub fn plan(plan: &mut Plan<'_>, stacks: &Stacks, to: Module) -> Result<()> {
    let is_retiring = Path::new(RETIRED).exists();
    if is_retiring {
        plan.step("move pam-auth-update from the yescrypt profile to pam_unix's", |_| retire());
    }
    let is_open = to == Module::Yescrypt && checks_nothing(stacks);
    if is_open {
        // Nothing undoes this step, since the old stack let anyone in.
        plan.step("put pam_yescrypt.so back in the shared stacks", |_| {
            apply(&edits(Module::Yescrypt)?, Module::Yescrypt)?;
            run_tool(unattended("pam-auth-update").args(["--enable", "unix"]))?;
            if checks_nothing(&Stacks::read()?) {
                let cure = "copy /etc/pam.d, run `pam-auth-update --force --enable unix`, and \
                            make your edits again";
                return Err(fault!(Refused, "common-auth checks nothing, and has edits").cure(cure));
            }
            Ok(())
        });
    } else if is_unfinished(to)? {
        plan.step(format!("put {} in the shared stacks", to.file()), move |outcome| {
            let (edits, diverts) = (edits(to)?, must_change_diversion(to)?);
            let applied = apply(&edits, to);
            // If no stack has changed, logins are as they were, so there is nothing to take back.
            if edits.iter().any(|edit| edit.path.starts_with("/etc")) {
                outcome.undo("put the stacks back", move || {
                    edits.iter().rev().try_for_each(|edit| write(&edit.path, &edit.old))?;
                    if diverts { set_diversion(to.other()) } else { Ok(()) }
                });
            }
            applied
        });
    }
    Ok(())
}

struct Edit {
    path: PathBuf,
    old: String,
    new: String,
}

impl Edit {
    fn of(path: PathBuf, change: impl FnOnce(&str) -> String) -> Result<Self> {
        let old = read(&path)?;
        Ok(Self { new: change(&old), path, old })
    }
}

/// The files that must change, in a safe order: from the first stack to the last record the two
/// disagree, and pam-auth-update then changes nothing. So a kill in between loses no argument.
fn edits(to: Module) -> Result<Vec<Edit>> {
    let have_nullok = profiles::have_nullok();
    let switch = |line: &str, is_auth| switched_line(line, is_auth, to, have_nullok);
    let each_line = |text: &str, name| -> String {
        text.split_inclusive('\n').map(|line| switch(line, name == "auth")).collect()
    };
    let mut edits = Vec::new();
    for name in STACKS {
        edits.push(Edit::of(stack_file(name), |old| after_homed(&each_line(old, name)))?);
    }
    for path in profiles::paths() {
        edits.push(Edit::of(path, |old| profiles::switched(old, to, switch))?);
    }
    for name in STACKS {
        edits.push(Edit::of(record_file(name), |old| each_line(old, name))?);
    }
    edits.retain(|edit| edit.old != edit.new);
    Ok(edits)
}

fn switched_line(line: &str, is_auth: bool, to: Module, have_nullok: bool) -> String {
    let names = |module: Module| rule::uncommented(line).contains(module.file());
    // A rescue by hand leaves our argument on a line that names pam_unix.
    let is_rescued = to == Module::Unix && names(to) && line.contains(profiles::FOLLOW);
    if !names(to.other()) && !is_rescued {
        return line.into();
    }
    let mut line = line.replacen(to.other().file(), to.file(), 1);
    if to == Module::Unix {
        line = rule::without_sparing(&line);
    }
    if is_auth { profiles::carry_nullok(&line, to, have_nullok) } else { line }
}

/// The number of our line in a password stack, if it waits for a new password that nothing asks
/// for. systemd-homed's package mends that, but only on a line that names pam_unix.
pub fn line_behind_homed(stack: &str) -> Option<usize> {
    let rules = rule::parse("".as_ref(), stack);
    let [homed, ours, ..] = &rules[..] else { return None };
    let waits = ours.stack == "password" && ours.is(Module::Yescrypt) && ours.has("use_authtok");
    (homed.module == "pam_systemd_home.so" && waits).then_some(ours.line)
}

fn after_homed(stack: &str) -> String {
    let waiting = line_behind_homed(stack);
    let mend = |(line, number): (&str, usize)| match Some(number) == waiting {
        true => profiles::without(line, "use_authtok"),
        false => line.into(),
    };
    stack.split_inclusive('\n').zip(1..).map(mend).collect()
}

/// The diversion is in force for as long as the profile names our module.
fn apply(edits: &[Edit], to: Module) -> Result<()> {
    if to == Module::Yescrypt {
        set_diversion(to)?;
    }
    edits.iter().try_for_each(|edit| write(&edit.path, &edit.new))?;
    set_diversion(to)
}

/// Reads a file with a character for each byte, so that any encoding survives [`write`].
fn read(path: &Path) -> Result<String> {
    Ok(files::read(path)?.unwrap_or_default().iter().copied().map(char::from).collect())
}

/// Writes a file only if it differs, so that going back from a full disk needs no room.
fn write(path: &Path, text: &str) -> Result<()> {
    if read(path)? == text {
        return Ok(());
    }
    let bytes: Vec<u8> = text.chars().map(|c| c as u8).collect();
    let path = path.canonicalize().unwrap_or(path.into());
    if !path.starts_with(profiles::FOLDER) {
        return files::replace(&path, &bytes, 0o644);
    }
    // pam-auth-update would take a temporary file in its folder for one more profile.
    let staged = Path::new(DIVERTED).with_file_name("yescrypt.new");
    files::remove_unfinished(&staged);
    files::install(&staged, Some(&path), &bytes, 0o644)?;
    fs::rename(&staged, &path).map_err(|error| io_fault("replace", &path, &error))
}

/// We move the files ourselves, since dpkg's renaming would leave a moment with no profile.
fn dpkg_divert(arguments: &[&str]) -> Result<String> {
    run_tool(Command::new("dpkg-divert").args(["--local", "--no-rename"]).args(arguments))
}

/// A diversion of the administrator's own serves as well as ours, and is left alone.
fn must_change_diversion(to: Module) -> Result<bool> {
    let packaged = dpkg_divert(&["--truename", STOCK])?;
    Ok(match to {
        Module::Yescrypt => packaged.trim() == STOCK && Path::new(STOCK).exists(),
        Module::Unix => packaged.trim() == DIVERTED,
    })
}

fn set_diversion(to: Module) -> Result<()> {
    if !must_change_diversion(to)? {
        return Ok(());
    }
    if to == Module::Unix {
        folders::remove(DIVERTED)?;
        return dpkg_divert(&["--remove", STOCK]).map(drop);
    }
    write(DIVERTED.as_ref(), &read(STOCK.as_ref())?)?;
    dpkg_divert(&["--divert", DIVERTED, "--add", STOCK]).map(drop)
}

/// A program that uses debconf, set to ask nothing.
fn unattended(program: &str) -> Command {
    let mut command = Command::new(find_tool(program).unwrap_or(program.into()));
    command.env("DEBIAN_FRONTEND", "noninteractive").env_remove("DEBIAN_HAS_FRONTEND");
    command
}

/// Moves a host that an earlier release set up back to the profiles that it had before, which now
/// name our module. No stack changes.
fn retire() -> Result<()> {
    let record = Path::new(FOLDER).join("pam-auth-update");
    let former = former_profiles(&record)?;
    let is_ours = |name| read(&record_file(name)).is_ok_and(|it| it.contains("Module: yescrypt\n"));
    if STACKS.into_iter().any(is_ours) {
        let mut edits = edits(Module::Yescrypt)?;
        edits.retain(|edit| edit.path.starts_with(profiles::FOLDER));
        apply(&edits, Module::Yescrypt)?;
    }
    reselect_in_debconf(&former.join(", "))?;
    for name in STACKS {
        let owner = former.iter().find(|it| fills(it, name)).unwrap_or(&former[0]);
        let records = read(&record_file(name))?;
        let new = records.replace("Module: yescrypt\n", &format!("Module: {owner}\n"));
        write(&record_file(name), &new)?;
    }
    // The package's preinst diverted the profile, so that the upgrade would not delete it early.
    dpkg_divert(&["--remove", RETIRED])?;
    folders::remove(RETIRED)?;
    folders::remove(record)
}

fn fills(profile: &str, stack: &str) -> bool {
    let rules = profiles::rules(&Path::new(profiles::FOLDER).join(profile));
    rules.iter().any(|rule| stack.starts_with(&rule.stack))
}

/// The profiles that an earlier release deselected. A site's own come before the stock one.
fn former_profiles(record: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    if let Some(bytes) = files::read(record)? {
        let text = fields::text(&bytes);
        let list = Record::parse(&text).and_then(|record| record.text("profile"));
        names.extend(list.context(record.display())?.split(", ").map(String::from));
    }
    names.retain(|name| Path::new(profiles::FOLDER).join(name).exists());
    if !names.iter().any(|name| fills(name, "auth")) {
        if !Path::new(STOCK).exists() {
            return Err(fault!(Absent, "{STOCK} is missing").cure("reinstall libpam-runtime"));
        }
        names.push("unix".into());
    }
    names.sort_by_key(|name| name == "unix");
    Ok(names)
}

/// `pam-auth-update --force` takes its selection from debconf when the stacks have been edited.
fn reselect_in_debconf(former: &str) -> Result<()> {
    let ask = |line: String| {
        let how = Run { input: line.as_bytes(), ..Run::default() };
        process::run(&mut unattended("debconf-communicate"), how)
    };
    let ended = ask("get libpam-runtime/profiles\n".into())?;
    // debconf is only a cache, and code 10 says that it has forgotten the question.
    if ended.stdout.starts_with(b"10 ") {
        return Ok(());
    }
    let reply = fields::text(&ended.success()?);
    let selected = reply.trim_start_matches('0').trim().split(", ");
    let new: Vec<_> = selected.map(|name| if name == "yescrypt" { former } else { name }).collect();
    ask(format!("set libpam-runtime/profiles {}\n", new.join(", ")))?.success().map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_comes_back_byte_for_byte_unless_hardening_took_its_nullok() {
        let stock = "Name: A\nAuth:\n\t[success=end]\tpam_unix.so nullok x\n\t# pam_unix.so\n";
        let switch = |text: &str, to, have_nullok| {
            profiles::switched(text, to, |line, auth| switched_line(line, auth, to, have_nullok))
        };
        let ours = switch(stock, Module::Yescrypt, true);
        assert!(ours.contains("]\tpam_yescrypt.so nullok follow_profile x\n"), "{ours}");
        assert_eq!(switch(&ours, Module::Yescrypt, true), ours);
        assert_eq!(switch(&ours, Module::Unix, true), stock);
        assert_eq!(switch(&ours, Module::Unix, false), stock.replace(" nullok", ""));
    }
}
