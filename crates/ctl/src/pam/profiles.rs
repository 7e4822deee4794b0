//! Reading pam-auth-update's profiles.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use yescrypt_core::{fields, files};

use super::rule::{self, Module, Rule};

pub const FOLDER: &str = "/usr/share/pam-configs";
pub const OURS: &str = "yescrypt";
pub const STOCK: &str = "unix";

pub struct Profile {
    pub name: String,
    pub rules: Vec<Rule>,
}

pub fn path(name: &str) -> PathBuf {
    Path::new(FOLDER).join(name)
}

/// A profile's rules lack their stack, which a heading such as `Auth-Initial:` gives.
fn rules(file: &Path, text: &str) -> Vec<Rule> {
    let (mut stack, mut rules) = (String::new(), Vec::new());
    for (line, number) in text.lines().zip(1..) {
        if line.starts_with(|c: char| !c.is_whitespace()) {
            stack = line.split(['-', ':']).next().unwrap_or_default().into();
            continue;
        }
        let parsed = rule::parse(file, &format!("{stack} {line}")).pop();
        rules.extend(parsed.map(|rule| Rule { line: number, text: line.into(), ..rule }));
    }
    rules
}

/// Every profile that pam-auth-update would read.
pub fn all() -> Vec<Profile> {
    let read = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let text = fields::text(&files::read(&entry.path()).ok()??);
        let is_copy = name.ends_with('~') || name.starts_with('#');
        (!is_copy).then(|| Profile { name, rules: rules(&entry.path(), &text) })
    };
    fs::read_dir(FOLDER).into_iter().flatten().flatten().filter_map(read).collect()
}

impl Profile {
    pub fn names(&self, module: Module) -> bool {
        self.rules.iter().any(|rule| rule.is(module))
    }

    /// Whether it holds pam_unix alone, with the usual controls, so that ours can stand in for it.
    pub fn is_plain_unix(&self) -> bool {
        let is_usual = |rule: &Rule| {
            let pairs: BTreeSet<&str> =
                rule.control.trim_matches(['[', ']']).split_whitespace().collect();
            let usual: &[&str] = match rule.stack.as_str() {
                "session" => &["required"],
                "account" => &["success=end", "new_authtok_reqd=done", "default=ignore"],
                _ => &["success=end", "default=ignore"],
            };
            rule.is(Module::Unix) && pairs == usual.iter().copied().collect()
        };
        self.names(Module::Unix) && self.rules.iter().all(is_usual)
    }
}
