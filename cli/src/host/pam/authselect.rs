//! Switching with `authselect`, which has no drop-ins: we edit a copy of the profile in use.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use yescrypt_host::fields::{self, Record};
use yescrypt_host::files::{self, io_fault};
use yescrypt_host::secrets::FOLDER;
use yescrypt_host::{Context, Result, fault};
use yescrypt_rom::{RomDigest, sha256};

use super::manager::{Manager, Undo};
use super::stacks::Module;
use crate::host::process::{find_tool, run_tool};
use crate::host::secrets::writer::SecretsWriter;

const OURS: &str = "custom/yescrypt";
const TEMPLATES: &str = "/etc/authselect/custom/yescrypt";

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

fn templates() -> Result<Vec<PathBuf>> {
    let entries =
        fs::read_dir(TEMPLATES).map_err(|error| io_fault("read", TEMPLATES.as_ref(), &error))?;
    let mut paths: Vec<_> =
        entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file()).collect();
    paths.sort();
    Ok(paths)
}

fn fingerprint() -> Result<String> {
    let digest = |path: &PathBuf| Ok(sha256(&files::read(path)?.unwrap_or_default()));
    let digests = templates()?.iter().map(digest).collect::<Result<Vec<_>>>()?;
    Ok(RomDigest(sha256(digests.as_flattened())).to_string())
}

/// Whether our copy has been changed since we made it.
fn is_edited() -> Result<bool> {
    Ok(Path::new(TEMPLATES).exists() && recorded("templates")? != Some(fingerprint()?))
}

impl Authselect {
    fn select(&self, profile: &str) -> Result<()> {
        run_tool(Command::new(&self.program).args(["select", profile]).args(&self.features))
            .map(drop)
    }

    fn copy_profile(&self) -> Result<()> {
        if is_edited()? {
            return Err(fault!(Refused, "{TEMPLATES} has edits that a new copy would lose")
                .cure("rename or delete it"));
        }
        let _ = fs::remove_dir_all(TEMPLATES);
        run_tool(Command::new(&self.program).args([
            "create-profile",
            "yescrypt",
            "--base-on",
            &self.profile,
        ]))
        .map(drop)
    }

    fn go_back(&self) -> Result<()> {
        let Self { profile, .. } = self;
        if profile != OURS {
            return Err(fault!(Refused, "your profile {profile} names pam_yescrypt")
                .cure("put pam_unix.so in its templates, and run `authselect apply-changes`"));
        }
        let Some(former) = recorded("profile")? else {
            return Err(fault!(Absent, "{} is missing", record_path().display())
                .cure("run `authselect select` with the profile that you had"));
        };
        if is_edited()? {
            return Err(fault!(
                Refused,
                "{TEMPLATES} has edits that {former} lacks; select a renamed copy with \
             pam_unix.so in it, or give them up with `authselect select {former} {}`",
                self.features.join(" ")
            ));
        }
        self.select(&former)
    }

    fn edit_templates() -> Result<()> {
        for path in templates()?.iter().filter(|path| path.to_string_lossy().ends_with("-auth")) {
            let text = fields::text(&files::read(path)?.unwrap_or_default());
            files::replace(
                path,
                text.replace(Module::Unix.file(), Module::Yescrypt.file()).as_bytes(),
                0o644,
            )?;
        }
        Ok(())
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
    }

    fn snapshot(&self) -> Result<Undo> {
        let before = self.clone();
        Ok(Box::new(move || before.select(&before.profile)))
    }

    fn switch(&self, writer: &SecretsWriter, to: Module) -> Result<()> {
        if to == Module::Unix {
            return self.go_back();
        }
        if self.profile == OURS {
            Self::edit_templates()?;
        } else {
            self.copy_profile()?;
            Self::edit_templates()?;
            let fields = format!("profile = {}\ntemplates = {}\n", self.profile, fingerprint()?);
            writer.write_record(&record_path(), &fields)?;
        }
        self.select(OURS)
    }
}
