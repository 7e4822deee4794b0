//! Telling the administrator how to change rules that no tool will, so that the change lasts.

use std::fs;
use std::path::{Path, PathBuf};

use yescrypt_core::{Fault, fault};

use super::rule::{self, Module, Rule, Tally};
use super::{profiles, stacks};
use crate::system::installation;

/// The line of `rule` as it should be for `to`.
fn rewritten(rule: &Rule, to: Module) -> String {
    let mut text = rule.text.replacen(&rule.path, to.file(), 1);
    if to == Module::Unix {
        text = rule::without_sparing(&text);
    } else if rule.tally == Tally::Counted {
        text = text.replacen(&rule.control, &rule::sparing(&rule.control), 1);
    }
    if rule.has(profiles::FOLLOW) {
        text = profiles::carry_nullok(&text, to, profiles::have_nullok());
    }
    text.replace(char::is_control, " ")
}

/// Where to copy a file before editing it, if an update or SUSE's pam-config would overwrite it.
fn lasting_copy(file: &Path) -> Option<(PathBuf, PathBuf)> {
    let real = fs::canonicalize(file).ok()?;
    let is_vendors = real.starts_with("/usr");
    let is_generated = real.to_string_lossy().ends_with("-pc");
    let copy = Path::new(stacks::FOLDER).join(file.file_name()?);
    (is_vendors || is_generated).then_some((real, copy))
}

/// NixOS builds its stacks, read-only, from options, so the advice gives options.
fn nix_options(rules: &[&Rule], to: Module) -> Fault {
    let module = installation::module_path().unwrap_or(Module::Yescrypt.file().into());
    let option = |rule: &&Rule| {
        let service = rule.file.file_name().unwrap_or_default().display();
        // Each line ends with its rule's name, as in `# unix (order 11700)`.
        let name = rule.text.split_once('#').and_then(|(_, name)| name.split_whitespace().next());
        format!(
            "\n  security.pam.services.\"{service}\".rules.{}.{}.modulePath = lib.mkForce \"{}\";",
            rule.stack,
            name.unwrap_or("unix"),
            module.display()
        )
    };
    fault!(
        Refused,
        "NixOS generates these stacks. Keep a root shell open, {} configuration.nix, run \
         `nixos-rebuild switch`, and run this again:{}",
        if to == Module::Unix { "take these options out of" } else { "put these options in" },
        rules.iter().map(option).collect::<String>()
    )
}

/// Lists the commands to run and the lines to write, one to a line.
pub fn edits(rules: &[&Rule], to: Module) -> String {
    let (mut commands, mut lines) = (Vec::new(), String::new());
    for rule in rules {
        let mut file = rule.file.clone();
        if let Some((real, copy)) = lasting_copy(&file) {
            let (real_name, copy_name) = (real.display(), copy.display());
            commands
                .push(format!("\n  first run: cp --remove-destination {real_name} {copy_name}"));
            file = copy;
        }
        lines += &format!("\n  {}:{}: {}", file.display(), rule.line, rewritten(rule, to));
    }
    commands.dedup();
    commands.concat() + &lines
}

pub fn by_hand(rules: &[&Rule], to: Module) -> Fault {
    if rules.iter().any(|rule| rule.is_from("/nix/store")) {
        return nix_options(rules, to);
    }
    fault!(
        Refused,
        "no tool will rewrite these lines. Keep a root shell open, change them as shown, and run \
         this again:{}",
        edits(rules, to)
    )
}
