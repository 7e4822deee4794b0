//! Carrying `nullok` from one module to the other.

use super::profiles;
use super::rule::{Module, Rule};

/// With this argument, our `nullok` counts only while pam_unix's profiles have it too.
pub const FOLLOW: &str = "follow_profile";

/// What [`FOLLOW`] makes the module ask.
pub fn is_in_profiles() -> bool {
    let rules = profiles::all().into_iter().flat_map(|profile| profile.rules);
    let mut checks = rules.filter(|rule| rule.stack == "auth" && rule.is(Module::Unix)).peekable();
    checks.peek().is_some() && checks.all(|rule| rule.has("nullok"))
}

pub fn counts(rule: &Rule) -> bool {
    rule.has("nullok") && (!rule.has(FOLLOW) || is_in_profiles())
}

/// `text` without the words that start with `prefix`, and otherwise as it was.
pub fn without(text: &str, prefix: &str) -> String {
    let mut kept = String::new();
    for piece in text.split_inclusive([' ', '\t']) {
        if !piece.starts_with(prefix) {
            kept += piece;
        } else if !piece.ends_with([' ', '\t']) {
            kept.truncate(kept.trim_end().len());
        }
    }
    kept
}

/// An auth rule's `text` in a Debian stack, fit for `to`, and no looser than it was.
pub fn carried(text: &str, to: Module) -> String {
    let follows = text.split_whitespace().any(|word| word == FOLLOW);
    let bare = without(text, FOLLOW);
    if !is_in_profiles() {
        return if follows { without(&bare, "nullok") } else { bare };
    }
    let rule = bare.split('#').next().unwrap_or_default();
    match rule.split_whitespace().find(|word| word.starts_with("nullok")) {
        Some(word) if to == Module::Yescrypt => bare.replacen(word, &format!("{word} {FOLLOW}"), 1),
        _ => bare,
    }
}
