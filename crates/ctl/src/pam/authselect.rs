//! Switching with `authselect`. It has no drop-ins, so we edit a copy of the profile in use.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use yescrypt_core::fields::{self, Record};
use yescrypt_core::secrets::FOLDER;
use yescrypt_core::{Context, Result, fault, files};
use yescrypt_rom::{RomDigest, sha256};

use super::rule::{self, Module, Rule, Tally};
use super::stacks::Stacks;
use crate::plan::Plan;
use crate::system::folders;
use crate::system::process::{find_tool, run_tool};

const OURS: &str = "custom/yescrypt";
pub const COPY: &str = "/etc/authselect/custom/yescrypt";
/// The control that authselect's profiles give pam_unix.
const USUAL: &str = "sufficient";

/// What authselect has selected.
#[derive(Clone)]
pub struct Selection {
    program: PathBuf,
    profile: String,
    features: Vec<String>,
}

pub fn manages(rule: &Rule) -> bool {
    rule.is_from("/etc/authselect")
}

impl Selection {
    /// Gives `None` if authselect is absent, or is installed but manages nothing.
    pub fn current() -> Option<Self> {
        let program = find_tool("authselect")?;
        let current = run_tool(Command::new(&program).args(["current", "--raw"])).ok()?;
        let mut words = current.split_whitespace().map(String::from);
        Some(Self { program, profile: words.next()?, features: words.collect() })
    }

    /// Adds the steps that switch to `to`.
    pub fn plan(self, plan: &mut Plan<'_>, stacks: &Stacks, to: Module) -> Result<()> {
        let copy = Templates::read()?;
        let is_selected = to == Module::Unix && self.profile == OURS && copy.name_our_module();
        if !is_selected && !stacks.naming(to.other().file()).any(manages) {
            return Ok(());
        }
        if to == Module::Unix && self.profile != OURS {
            return Err(fault!(Refused, "your profile {} names pam_yescrypt", self.profile)
                .cure("put pam_unix.so in its templates, and run `authselect apply-changes`"));
        }
        let edited = self.edited_files()?.join(", ");
        if !edited.is_empty() {
            plan.refuse(format_args!(
                "authselect would overwrite {edited}, which profile {} does not give. Put your \
                 edits in a custom profile, or give them up with `authselect apply-changes`",
                self.profile
            ));
            let this = self.clone();
            plan.step("keep a backup; see `authselect backup-list`", move |_| {
                this.run("select", &this.profile, &["-b"]).map(drop)
            });
        }
        let what = format!("put {} in the shared stacks with authselect", to.file());
        plan.step(what, move |outcome| {
            let before = self.clone();
            outcome.undo("put the stacks back", move || {
                if before.profile == OURS {
                    copy.write(|_, text| text.into())?;
                }
                before.select(&before.profile)
            });
            if to == Module::Unix { self.disable(outcome) } else { self.enable(outcome) }
        });
        Ok(())
    }

    fn run(&self, command: &str, profile: &str, options: &[&str]) -> Result<String> {
        let mut authselect = Command::new(&self.program);
        run_tool(authselect.args([command, profile]).args(&self.features).args(options))
    }

    fn select(&self, profile: &str) -> Result<()> {
        self.run("select", profile, &[]).map(drop)
    }

    /// The files that differ from what the profile gives. authselect overwrites them unasked.
    fn edited_files(&self) -> Result<Vec<String>> {
        let words = |text: &str| -> Vec<String> {
            text.lines()
                .map(rule::uncommented)
                .flat_map(str::split_whitespace)
                .map(Into::into)
                .collect()
        };
        let all = format!("\n{}", self.run("test", &self.profile, &["--all"])?);
        let mut edited = Vec::new();
        for (name, wanted) in all.split("\nFile /").filter_map(|file| file.split_once(':')) {
            let path = format!("/{name}");
            let text = fields::text(&files::read(path.as_ref())?.unwrap_or_default());
            if words(&text) != words(wanted.strip_prefix(" Empty").unwrap_or(wanted)) {
                edited.push(path);
            }
        }
        Ok(edited)
    }

    fn enable(&self, outcome: &mut Plan<'_>) -> Result<()> {
        if self.profile == OURS {
            Templates::read()?.write(for_yescrypt)?;
            return self.select(OURS);
        }
        // Another profile has been selected, so people may be locked out just now. Do not refuse.
        if is_edited()? {
            let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
            let aside = format!("{COPY}-{}", now.as_secs());
            fs::rename(COPY, &aside).context("cannot move the old copy aside")?;
            outcome.warn(format!("the old {OURS} had your edits, and is now {aside}. Redo them"));
        }
        let _ = fs::remove_dir_all(COPY);
        let arguments = ["create-profile", "yescrypt", "--base-on", &self.profile];
        run_tool(Command::new(&self.program).args(arguments))?;
        Templates::read()?.write(for_yescrypt)?;
        let (profile, digest) = (&self.profile, Templates::read()?.digest());
        let record =
            format!("format = {}\nprofile = {profile}\ntemplates = {digest}\n", Record::FORMAT);
        files::replace(&record_path(), record.as_bytes(), 0o600)?;
        self.select(OURS)
    }

    fn disable(&self, outcome: &mut Plan<'_>) -> Result<()> {
        let reason = match recorded("profile")? {
            Some(former) if !is_edited()? => match self.select(&former) {
                Ok(()) => return Ok(()),
                Err(why) => why.to_string(),
            },
            _ => "it has your edits".into(),
        };
        outcome.say(format!("{OURS} stays selected, with pam_unix in it, because {reason}."));
        Templates::read()?.write(|_, text| {
            text.replace(Module::Yescrypt.file(), Module::Unix.file()).replace(&sparing(), USUAL)
        })?;
        self.select(OURS)
    }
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
    Ok(!copy.0.is_empty() && recorded("templates")? != Some(copy.digest()))
}

/// A control that keeps pam_faillock from counting a missing ROM. It does not apply with homed,
/// whose users have no shadow entry and would never reach their own module.
fn sparing() -> String {
    let condition = r#""with-faillock" and not "with-systemd-homed""#;
    format!("{{if {condition}:{}|{USUAL}}}", rule::sparing(USUAL))
}

fn for_yescrypt(path: &Path, text: &str) -> String {
    // Homed's lines are absent wherever the sparing control applies, and with a smart card
    // pam_localuser still guards the rule.
    let absent = [r#"{include if "with-systemd-homed"}"#, r#"{include if "with-smartcard"}"#];
    let usual = |line| if absent.iter().any(|it| str::contains(line, it)) { "" } else { line };
    let mut counted = rule::parse(path, &text.lines().map(usual).collect::<Vec<_>>().join("\n"));
    counted.retain(|it| it.tally == Tally::Counted && it.control == USUAL && it.is(Module::Unix));
    let switch = |(line, number): (&str, usize)| {
        let line = line.replace(Module::Unix.file(), Module::Yescrypt.file());
        let is_counted = counted.iter().any(|rule| rule.line == number);
        if is_counted { line.replacen(USUAL, &sparing(), 1) } else { line }
    };
    text.split_inclusive('\n').zip(1..).map(switch).collect()
}

/// Each file of our copy, with its text. There are none before the first `enable`.
struct Templates(Vec<(PathBuf, String)>);

impl Templates {
    fn read() -> Result<Self> {
        let mut paths: Vec<_> = folders::list(COPY).filter(|it| it.is_file()).collect();
        paths.sort();
        let with_text = |path: PathBuf| {
            let text = fields::text(&files::read(&path)?.unwrap_or_default());
            Ok((path, text.to_string()))
        };
        paths.into_iter().map(with_text).collect::<Result<_>>().map(Self)
    }

    fn digest(&self) -> String {
        let digests: Vec<_> = self.0.iter().map(|(_, text)| sha256(text.as_bytes())).collect();
        RomDigest(sha256(digests.as_flattened())).to_string()
    }

    fn stacks(&self) -> impl Iterator<Item = &(PathBuf, String)> {
        self.0.iter().filter(|(path, _)| path.to_string_lossy().ends_with("-auth"))
    }

    fn name_our_module(&self) -> bool {
        let mut lines = self.stacks().flat_map(|(_, text)| text.lines());
        lines.any(|line| rule::uncommented(line).contains(Module::Yescrypt.file()))
    }

    /// Writes the templates of the stacks, each as `change` makes it.
    fn write(&self, change: impl Fn(&Path, &str) -> String) -> Result<()> {
        self.stacks()
            .try_for_each(|(path, text)| files::replace(path, change(path, text).as_bytes(), 0o644))
    }
}
