//! Reading which PAM services use which module.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use yescrypt_core::{Result, fields, files};

pub use super::rule::{Module, Rule};
use super::{profiles, rule};

/// The administrator's folder.
pub const FOLDER: &str = "/etc/pam.d";
/// Later folders override earlier ones.
const FOLDERS: [&str; 3] = ["/usr/etc/pam.d", "/usr/lib/pam.d", FOLDER];
/// Copies that editors and package managers leave behind, which no program uses as a service.
const LEFTOVERS: [&str; 9] =
    ["~", ".pam-old", ".pam-new", ".pam-config-backup", ".dpkg-", ".rpm", ".pac", ".bak", ".orig"];
/// libpam's own limit on includes within includes.
const DEPTH: usize = 16;

/// The rules of every service.
#[derive(PartialEq)]
pub struct Stacks(Vec<Rule>);

/// The services that hold one set of stacks, which the other services include.
#[derive(Clone, Copy)]
pub struct Shared {
    pub auth: &'static str,
    pub account: &'static str,
    pub password: &'static str,
}

/// The shared stacks of this host. Where there are none, `login` and `passwd` stand for them.
pub fn shared() -> Vec<Shared> {
    let mut all = vec![
        ["common-auth", "common-account", "common-password"],
        ["system-auth"; 3],
        ["password-auth"; 3],
    ];
    all.retain(|[auth, ..]| FOLDERS.iter().any(|folder| Path::new(folder).join(auth).exists()));
    if all.is_empty() {
        all.push(["login", "login", "passwd"]);
    }
    all.into_iter().map(|[auth, account, password]| Shared { auth, account, password }).collect()
}

/// SUSE's pam-config writes `common-auth-pc`, which counts only through the link `common-auth`.
fn is_service(name: &str) -> bool {
    let is_generated = name.starts_with("common-") && name.ends_with("-pc");
    !is_generated && !name.starts_with('.') && !LEFTOVERS.iter().any(|mark| name.contains(mark))
}

impl Stacks {
    pub fn read() -> Result<Self> {
        let entries = FOLDERS.iter().flat_map(fs::read_dir).flatten().flatten();
        let services: BTreeMap<_, _> =
            entries.map(|entry| (entry.file_name(), entry.path())).collect();
        let mut all = Vec::new();
        for (name, path) in services {
            if path.is_file() && is_service(&name.to_string_lossy()) {
                let text = fields::text(&files::read(&path)?.unwrap_or_default());
                all.extend(rule::parse(&path, &text));
            }
        }
        Ok(Self(all))
    }

    #[cfg(test)]
    pub fn parse(file: &str, text: &str) -> Self {
        Self(rule::parse(file.as_ref(), text))
    }

    pub fn naming(&self, module: &str) -> impl Iterator<Item = &Rule> + Clone {
        self.0.iter().filter(move |rule| rule.module == module)
    }

    pub fn rules(&self) -> impl Iterator<Item = &Rule> + Clone {
        self.0.iter()
    }

    /// Whether a shared stack authenticates with `module`.
    pub fn share(&self, module: Module) -> bool {
        shared().iter().flat_map(|it| self.of(it.auth, "auth")).any(|rule| rule.is(module))
    }

    /// The rules that a service runs in one stack, through its includes.
    pub fn of(&self, service: &str, stack: &str) -> Vec<&Rule> {
        self.within(service, stack, &[])
    }

    fn within(&self, service: &str, stack: &str, outer: &[&str]) -> Vec<&Rule> {
        if outer.len() > DEPTH || outer.contains(&service) {
            return Vec::new();
        }
        let outer = [outer, &[service]].concat();
        let applies = |rule: &&Rule| {
            rule.file.ends_with(service) && (rule.stack == stack || rule.stack == "@include")
        };
        let rules = self.0.iter().filter(applies).flat_map(|rule| match rule.is_include() {
            true => self.within(&rule.module, stack, &outer),
            false => vec![rule],
        });
        rules.collect()
    }

    /// Whether any service authenticates with the module.
    pub fn authenticates_with(&self, module: Module) -> bool {
        self.naming(module.file()).any(|rule| rule.stack == "auth")
    }

    /// The rules in which pam_unix checks or changes passwords.
    pub fn unix_checks(&self) -> Vec<&Rule> {
        self.naming(Module::Unix.file()).filter(|rule| rule.checks_passwords()).collect()
    }

    /// The rest of the first argument with this prefix that pam_yescrypt heeds in a stack.
    pub fn argument(&self, stack: &str, prefix: &str) -> Option<String> {
        let mut rules = self.naming(Module::Yescrypt.file()).filter(|rule| rule.stack == stack);
        let heeded = |rule: &Rule| prefix != "nullok" || profiles::nullok_counts(rule);
        rules.find_map(|rule| rule.argument(prefix).filter(|_| heeded(rule))).map(String::from)
    }
}

/// Lists the files that hold these rules, if there are any.
pub fn files_of<'a>(rules: impl Iterator<Item = &'a Rule>) -> Option<String> {
    let mut files: Vec<String> = rules.map(|rule| rule.file.display().to_string()).collect();
    files.dedup();
    (!files.is_empty()).then(|| files.join(", "))
}
