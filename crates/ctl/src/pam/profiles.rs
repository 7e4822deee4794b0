//! pam-auth-update's profiles, and the `nullok` that they grant.
//!
//! Hardening tools take `nullok` out of the lines that name pam_unix in these profiles. So a
//! switched profile keeps those lines in fields that pam-auth-update ignores, and the module's
//! `follow_profile` argument obeys them.

use std::fs;
use std::path::{Path, PathBuf};

use yescrypt_core::{fields, files};

use super::rule::{self, Module, Rule};

pub const FOLDER: &str = "/usr/share/pam-configs";
/// With this argument, our `nullok` counts only while pam_unix has it in every profile.
pub const FOLLOW: &str = "follow_profile";
/// The ending of the fields that keep pam_unix's lines, as in `Auth-Replaced`.
const REPLACED: &str = "-Replaced:";
/// The arguments that hardening tools raise.
pub const LIMITS: [&str; 2] = ["remember=", "minlen="];

/// Every file that pam-auth-update would read as a profile.
pub fn paths() -> Vec<PathBuf> {
    let mut entries: Vec<_> = fs::read_dir(FOLDER).into_iter().flatten().flatten().collect();
    entries.retain(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        !name.ends_with('~') && !name.starts_with('#') && entry.path().is_file()
    });
    entries.iter().map(fs::DirEntry::path).collect()
}

/// Each line of a profile, with the heading of its field, such as `Auth-Initial:`.
fn lines(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split_inclusive('\n').scan("", |heading, line| {
        if line.starts_with(|c: char| !c.is_whitespace()) {
            *heading = line.split_whitespace().next()?;
        }
        Some((*heading, line))
    })
}

/// A profile's rules. Their lines lack the stack, which the heading gives.
pub fn rules(file: &Path) -> Vec<Rule> {
    let text = fields::text(&files::read(file).ok().flatten().unwrap_or_default());
    let parse = |(heading, line): (&str, &str)| {
        let stack = heading.split(['-', ':']).next()?;
        rule::parse(file, &format!("{stack} {line}")).pop()
    };
    lines(&text).filter(|(_, line)| line.starts_with([' ', '\t'])).filter_map(parse).collect()
}

/// The rules that name pam_unix in this stack, in all profiles.
pub fn unix_rules(stack: &str) -> Vec<Rule> {
    let all = paths().into_iter().flat_map(|path| rules(&path));
    all.filter(|rule| rule.stack == stack && rule.is(Module::Unix)).collect()
}

/// Answers the question that [`FOLLOW`] makes the module ask.
pub fn have_nullok() -> bool {
    let checks = unix_rules("auth");
    !checks.is_empty() && checks.iter().all(|rule| rule.has("nullok"))
}

pub fn nullok_counts(rule: &Rule) -> bool {
    rule.has("nullok") && (!rule.has(FOLLOW) || have_nullok())
}

/// Takes the words that start with `prefix` out of a line, and keeps its other white space.
pub fn without(line: &str, prefix: &str) -> String {
    let mut kept = line.to_owned();
    for word in rule::uncommented(line).split_whitespace().filter(|it| it.starts_with(prefix)) {
        kept = kept.replacen(&format!(" {word}"), "", 1).replacen(&format!("\t{word}"), "", 1);
    }
    kept
}

/// Adapts an auth rule's `nullok` to `to`, so that it allows no more than it did.
pub fn carry_nullok(line: &str, to: Module, profiles_have_it: bool) -> String {
    let bare = without(line, FOLLOW);
    if !profiles_have_it {
        return if bare == line { bare } else { without(&bare, "nullok") };
    }
    match rule::uncommented(&bare).split_whitespace().find(|word| word.starts_with("nullok")) {
        Some(word) if to == Module::Yescrypt => bare.replacen(word, &format!("{word} {FOLLOW}"), 1),
        _ => bare,
    }
}

/// Gives our password rules in a profile each limit that is higher on the lines kept for pam_unix.
pub fn with_replaced_limits(text: &str) -> String {
    let ours = Module::Yescrypt.file();
    let mut text = text.to_owned();
    for name in LIMITS {
        let number = |line: &str| {
            let mut words = rule::uncommented(line).split_whitespace();
            words.find_map(|word| word.strip_prefix(name)?.parse::<u32>().ok())
        };
        let kept = lines(&text).filter(|(heading, _)| heading.ends_with(REPLACED));
        let Some(limit) = kept.filter_map(|(_, line)| number(line)).max() else { continue };
        // A profile may give its first rule a limit that a later form of the rule lacks.
        let is_ours =
            |heading: &str, line: &str| heading.starts_with("Password") && line.contains(ours);
        if lines(&text).any(|(heading, line)| is_ours(heading, line) && number(line) >= Some(limit))
        {
            continue;
        }
        let raise = |(heading, line)| match is_ours(heading, line) {
            true => without(line, name).replacen(ours, &format!("{ours} {name}{limit}"), 1),
            false => line.into(),
        };
        text = lines(&text).map(raise).collect();
    }
    text
}

/// Rewrites a profile for `to`. `switch` rewrites one line, and is told whether it is an auth rule.
pub fn switched(text: &str, to: Module, switch: impl Fn(&str, bool) -> String) -> String {
    let (mut new, mut replaced) = (String::new(), String::new());
    for (heading, line) in lines(&with_replaced_limits(text)) {
        if heading.ends_with(REPLACED) {
            new += if to == Module::Yescrypt { line } else { "" };
            continue;
        }
        new += &switch(line, heading.starts_with("Auth"));
        let stack = ["Auth", "Password"].into_iter().find(|it| heading.starts_with(it));
        if let Some(stack) = stack
            && to == Module::Yescrypt
            && rule::uncommented(line).contains(Module::Unix.file())
        {
            replaced += &format!("{stack}{REPLACED}\n\t{}\n", line.trim());
        }
    }
    if !replaced.is_empty() && !new.ends_with('\n') {
        new.push('\n');
    }
    new + &replaced
}
