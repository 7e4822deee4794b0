//! Switching with `authselect`, which has no drop-ins: we edit a copy of the profile in use.

mod templates;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use yescrypt_core::fields::{self, Record};
use yescrypt_core::secrets::FOLDER;
use yescrypt_core::{Context, Result, fault, files};

use super::manager::{Manager, Undo};
use super::stacks::Module;
use crate::store::writer::{SecretsWriter, microseconds_now};
use crate::system::process::{find_tool, run_tool};
use crate::ui::{Steps, note};
use templates::Templates;

const OURS: &str = "custom/yescrypt";

#[derive(Clone)]
struct Authselect {
    program: PathBuf,
    profile: String,
    features: Vec<String>,
}

/// `None` also where authselect is installed but manages nothing.
pub fn find() -> Option<Box<dyn Manager>> {
    Some(Box::new(current()?))
}

fn current() -> Option<Authselect> {
    let program = find_tool("authselect")?;
    let current = run_tool(Command::new(&program).args(["current", "--raw"])).ok()?;
    let mut words = current.split_whitespace().map(String::from);
    Some(Authselect { program, profile: words.next()?, features: words.collect() })
}

fn record_path() -> PathBuf {
    Path::new(FOLDER).join("authselect")
}

/// One field of what `enable` recorded, if it ever ran.
fn recorded(field: &str) -> Result<Option<String>> {
    let Some(bytes) = files::read(&record_path())? else { return Ok(None) };
    let text = fields::text(&bytes);
    let value = Record::parse(&text).and_then(|record| record.text(field));
    Ok(Some(value.context(record_path().display())?.into()))
}

/// Whether our copy has been changed since we made it.
fn is_edited() -> Result<bool> {
    let copy = Templates::read()?;
    Ok(!copy.is_empty() && recorded("templates")? != Some(copy.fingerprint()))
}

/// The words of each line that says something.
fn substance(text: &str) -> Vec<Vec<&str>> {
    let lines = text.lines().filter_map(|line| line.split('#').next());
    lines
        .map(|line| line.split_whitespace().collect())
        .filter(|it: &Vec<_>| !it.is_empty())
        .collect()
}

impl Authselect {
    fn run(&self, command: &str, profile: &str, options: &[&str]) -> Result<String> {
        let mut authselect = Command::new(&self.program);
        run_tool(authselect.args([command, profile]).args(&self.features).args(options))
    }

    fn select(&self, profile: &str) -> Result<()> {
        self.run("select", profile, &[]).map(drop)
    }

    /// The files that are not what the profile gives. authselect overwrites them unasked.
    fn edited_files(&self) -> Result<Vec<String>> {
        let all = format!("\n{}", self.run("test", &self.profile, &["--all"])?);
        let mut edited = Vec::new();
        for (name, wanted) in all.split("\nFile /").filter_map(|file| file.split_once(':')) {
            let path = format!("/{name}");
            let text = fields::text(&files::read(path.as_ref())?.unwrap_or_default());
            if substance(&text) != substance(wanted.strip_prefix(" Empty").unwrap_or(wanted)) {
                edited.push(path);
            }
        }
        Ok(edited)
    }

    fn copy_profile(&self) -> Result<()> {
        // Another profile has been selected since, so people may be locked out just now.
        if is_edited()? {
            let aside = format!("{}-{}", templates::FOLDER, microseconds_now() / 1_000_000);
            fs::rename(templates::FOLDER, &aside).context("cannot move the old copy aside")?;
            note!("Warning: the old {OURS} had your edits, and is now {aside}. Make them again.");
        }
        let _ = fs::remove_dir_all(templates::FOLDER);
        let arguments = ["create-profile", "yescrypt", "--base-on", &self.profile];
        run_tool(Command::new(&self.program).args(arguments)).map(drop)
    }

    fn go_back(&self) -> Result<()> {
        let Self { profile, .. } = self;
        if profile != OURS {
            return Err(fault!(Refused, "your profile {profile} names pam_yescrypt")
                .cure("put pam_unix.so in its templates, and run `authselect apply-changes`"));
        }
        if let Some(former) = recorded("profile")?
            && !is_edited()?
        {
            let Err(why) = self.select(&former) else { return Ok(()) };
            note!("{OURS} stays selected, with pam_unix in it, because {why}.");
        } else {
            note!("{OURS} has your edits, so it stays selected, with pam_unix in it.");
        }
        Templates::read()?.switch(Module::Unix)?;
        self.select(OURS)
    }
}

impl Manager for Authselect {
    fn name(&self) -> &'static str {
        "authselect"
    }

    fn manages(&self, file: &Path) -> bool {
        fs::canonicalize(file).is_ok_and(|target| target.starts_with("/etc/authselect"))
    }

    fn selects_ours(&self) -> bool {
        current().is_some_and(|now| now.profile == OURS)
            && Templates::read().is_ok_and(|copy| copy.name(Module::Yescrypt))
    }

    fn protect_edits(&self, steps: Steps) -> Result<()> {
        let edited = self.edited_files()?.join(", ");
        if edited.is_empty() {
            return Ok(());
        }
        steps.refuse(format_args!(
            "authselect would overwrite {edited}, which profile {} does not give. Put your edits \
             in a custom profile, or give them up with `authselect apply-changes`",
            self.profile
        ))?;
        steps.run("keep a backup; see `authselect backup-list`", || {
            self.run("select", &self.profile, &["-b"]).map(drop)
        })
    }

    fn snapshot(&self) -> Result<Undo> {
        let (before, copy) = (self.clone(), Templates::read()?);
        Ok(Box::new(move || {
            if before.profile == OURS {
                copy.restore()?;
            }
            before.select(&before.profile)
        }))
    }

    fn switch(&self, writer: &SecretsWriter, to: Module) -> Result<()> {
        if to == Module::Unix {
            return self.go_back();
        }
        if self.profile == OURS {
            Templates::read()?.switch(to)?;
        } else {
            self.copy_profile()?;
            Templates::read()?.switch(to)?;
            let fingerprint = Templates::read()?.fingerprint();
            let fields = format!("profile = {}\ntemplates = {fingerprint}\n", self.profile);
            writer.write_record(&record_path(), &fields)?;
        }
        self.select(OURS)
    }
}
