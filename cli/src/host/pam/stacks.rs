//! Reading which PAM services use which module.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use yescrypt_host::{Fault, Result, fault, fields, files};

/// Later folders override earlier ones.
const FOLDERS: [&str; 2] = ["/usr/lib/pam.d", "/etc/pam.d"];
/// Copies that editors and package managers leave behind, which no program uses as a service.
const LEFTOVERS: [&str; 8] =
    ["~", ".pam-old", ".pam-new", ".dpkg-", ".rpm", ".pac", ".bak", ".orig"];

#[derive(Clone, Copy, PartialEq)]
pub enum Module {
    Unix,
    Yescrypt,
}

impl Module {
    pub fn file(self) -> &'static str {
        match self {
            Self::Unix => "pam_unix.so",
            Self::Yescrypt => "pam_yescrypt.so",
        }
    }

    pub fn other(self) -> Self {
        if self == Self::Unix { Self::Yescrypt } else { Self::Unix }
    }
}

/// One rule of a stack.
pub struct Rule {
    pub file: PathBuf,
    pub line: usize,
    /// `auth`, `account`, `password` or `session`.
    pub stack: String,
    /// The module's file name.
    pub module: String,
    pub text: String,
}

pub struct Stacks(Vec<Rule>);

fn rules(file: &Path, text: &str) -> Vec<Rule> {
    let (mut rules, mut joined, mut first) = (Vec::new(), String::new(), None);
    for (line, number) in text.lines().zip(1..) {
        let line = line.split('#').next().unwrap_or_default().trim();
        first.get_or_insert(number);
        joined += line.trim_end_matches('\\');
        joined.push(' ');
        if line.ends_with('\\') {
            continue;
        }
        let (text, line) = (std::mem::take(&mut joined), first.take().unwrap_or(number));
        let words: Vec<&str> = text.split(|c: char| c.is_whitespace() || c == ']').collect();
        if let Some(module) = words.iter().find(|word| word.ends_with(".so")) {
            let stack = words[0].trim_start_matches('-').to_ascii_lowercase();
            let module = module.rsplit('/').next().unwrap_or(module).into();
            rules.push(Rule { file: file.into(), line, stack, module, text: text.trim().into() });
        }
    }
    rules
}

impl Stacks {
    pub fn read() -> Result<Self> {
        let entries = FOLDERS.iter().flat_map(fs::read_dir).flatten().flatten();
        let services: BTreeMap<_, _> =
            entries.map(|entry| (entry.file_name(), entry.path())).collect();
        let mut all = Vec::new();
        for (name, path) in services {
            let name = name.to_string_lossy();
            if path.is_file()
                && !name.starts_with('.')
                && !LEFTOVERS.iter().any(|mark| name.contains(mark))
            {
                all.extend(rules(&path, &fields::text(&files::read(&path)?.unwrap_or_default())));
            }
        }
        Ok(Self(all))
    }

    pub fn naming(&self, module: &str) -> impl Iterator<Item = &Rule> + Clone {
        self.0.iter().filter(move |rule| rule.module == module)
    }

    /// Whether any service authenticates with the module.
    pub fn authenticates_with(&self, module: Module) -> bool {
        self.naming(module.file()).any(|rule| rule.stack == "auth")
    }

    /// What is wrong, if pam_pwhistory is in use.
    pub fn history_fault(&self) -> Option<Fault> {
        let files = files_of(self.naming("pam_pwhistory.so"))?;
        let fault = fault!(
            Invalid,
            "pam_pwhistory in {files} cannot match ROM or keyed hashes, so it allows old \
             passwords again"
        );
        Some(fault.cure("remove it, and give pam_yescrypt `remember=N`"))
    }

    /// The files in which pam_unix checks passwords, if there are any.
    pub fn checking_with_unix(&self) -> Option<String> {
        files_of(self.naming(Module::Unix.file()).filter(|rule| rule.checks_passwords()))
    }
}

impl Rule {
    pub fn checks_passwords(&self) -> bool {
        self.stack == "auth" || self.stack == "password"
    }
}

pub fn files_of<'a>(rules: impl Iterator<Item = &'a Rule>) -> Option<String> {
    let mut files: Vec<String> = rules.map(|rule| rule.file.display().to_string()).collect();
    files.dedup();
    (!files.is_empty()).then(|| files.join(", "))
}
