//! Our copy of an authselect profile.

use std::fs;
use std::path::{Path, PathBuf};

use yescrypt_core::files::{self, io_fault};
use yescrypt_core::{Result, fields};
use yescrypt_rom::{RomDigest, sha256};

use crate::pam::control;
use crate::pam::rule::{self, Module, Tally};

pub const FOLDER: &str = "/etc/authselect/custom/yescrypt";
/// The control that authselect's profiles give pam_unix.
const USUAL: &str = "sufficient";

/// Each template, with its text.
#[derive(Default)]
pub struct Templates(Vec<(PathBuf, String)>);

/// A control that keeps the host's faults from pam_faillock. It would keep homed's users, who have
/// no shadow entry, from their own module too.
fn conditional_control() -> String {
    let condition = r#""with-faillock" and not "with-systemd-homed""#;
    format!("{{if {condition}:{}|{USUAL}}}", control::sparing(USUAL))
}

/// The numbers of the lines that need [`conditional_control`].
fn counted_lines(path: &Path, text: &str) -> Vec<usize> {
    // With a smart card, pam_localuser still guards the rule.
    let absent = [r#"{include if "with-systemd-homed"}"#, r#"{include if "with-smartcard"}"#];
    let usual = |line| if absent.iter().any(|it| str::contains(line, it)) { "" } else { line };
    let rules = rule::parse(path, &text.lines().map(usual).collect::<Vec<_>>().join("\n"));
    let counted = rules.iter().filter(|it| it.tally == Tally::Counted && it.control == USUAL);
    counted.filter(|rule| rule.is(Module::Unix)).map(|rule| rule.line).collect()
}

fn switched(path: &Path, text: &str, to: Module) -> String {
    let counted = if to == Module::Yescrypt { counted_lines(path, text) } else { Vec::new() };
    let line = |(line, number): (&str, usize)| {
        let line = line.replace(to.other().file(), to.file());
        match to {
            Module::Unix => line.replace(&conditional_control(), USUAL),
            _ if counted.contains(&number) => line.replacen(USUAL, &conditional_control(), 1),
            _ => line,
        }
    };
    text.split_inclusive('\n').zip(1..).map(line).collect()
}

impl Templates {
    /// There are none before the first `enable`.
    pub fn read() -> Result<Self> {
        let folder = Path::new(FOLDER);
        if !folder.exists() {
            return Ok(Self::default());
        }
        let entries = fs::read_dir(folder).map_err(|error| io_fault("read", folder, &error))?;
        let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        paths.retain(|path| path.is_file());
        paths.sort();
        let with_text = |path: PathBuf| {
            let text = fields::text(&files::read(&path)?.unwrap_or_default());
            Ok((path, text.to_string()))
        };
        paths.into_iter().map(with_text).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn fingerprint(&self) -> String {
        let digests: Vec<_> = self.0.iter().map(|(_, text)| sha256(text.as_bytes())).collect();
        RomDigest(sha256(digests.as_flattened())).to_string()
    }

    fn stacks(&self) -> impl Iterator<Item = &(PathBuf, String)> {
        self.0.iter().filter(|(path, _)| path.to_string_lossy().ends_with("-auth"))
    }

    pub fn name(&self, module: Module) -> bool {
        let lines = self.stacks().flat_map(|(_, text)| text.lines());
        lines.filter_map(|line| line.split('#').next()).any(|rule| rule.contains(module.file()))
    }

    /// Writes the stacks' templates as they were read.
    pub fn restore(&self) -> Result<()> {
        self.stacks().try_for_each(|(path, text)| files::replace(path, text.as_bytes(), 0o644))
    }

    /// Writes them with `to` in the other module's place.
    pub fn switch(&self, to: Module) -> Result<()> {
        let stacks = self.stacks().map(|(path, text)| (path.clone(), switched(path, text, to)));
        Self(stacks.collect()).restore()
    }
}
