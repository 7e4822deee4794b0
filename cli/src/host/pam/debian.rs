//! Switching with `pam-auth-update`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use yescrypt_host::{Context, Result, fault, files};

use super::manager::{Manager, Undo};
use super::stacks::Module;
use crate::host::process::{find_tool, run_tool};
use crate::host::secrets::writer::SecretsWriter;

const PROFILE: &str = "/usr/share/pam-configs/yescrypt";
const STATE: &str = "/var/lib/pam";
const STACKS: [&str; 5] = ["auth", "account", "password", "session", "session-noninteractive"];

/// Where debconf keeps the selection. It counts whenever the stacks have been edited by hand.
const SELECTION: &str = "libpam-runtime/profiles";

struct PamAuthUpdate(PathBuf);

pub fn find() -> Option<Box<dyn Manager>> {
    Some(Box::new(PamAuthUpdate(find_tool("pam-auth-update")?)))
}

fn stack_files() -> [PathBuf; 5] {
    STACKS.map(|stack| format!("/etc/pam.d/common-{stack}").into())
}

/// What pam-auth-update last wrote into each stack.
fn state_files() -> [PathBuf; 5] {
    STACKS.map(|stack| Path::new(STATE).join(stack))
}

/// A file with a character for each byte, so that any encoding survives [`replace`].
fn text_of(path: &Path) -> Result<String> {
    Ok(files::read(path)?.unwrap_or_default().iter().copied().map(char::from).collect())
}

fn replace(path: &Path, text: &str) -> Result<()> {
    files::replace(path, &text.chars().map(|c| c as u8).collect::<Vec<_>>(), 0o644)
}

/// A program that uses debconf, set to ask nothing.
fn unattended(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env("DEBIAN_FRONTEND", "noninteractive").env_remove("DEBIAN_HAS_FRONTEND");
    command
}

/// debconf's answer to one command.
fn debconf(command: &str) -> Result<String> {
    let program = find_tool("debconf-communicate")
        .ok_or(fault!(Absent, "debconf is missing").cure("install it"))?;
    let input =
        io::pipe().and_then(|(input, mut ours)| writeln!(ours, "{command}").map(|()| input));
    let input = input.context("cannot make a pipe")?;
    let reply = run_tool(unattended(&program).stdin(input))?;
    Ok(reply.strip_prefix('0').unwrap_or(&reply).trim().into())
}

fn selection() -> Option<String> {
    debconf(&format!("get {SELECTION}")).ok()
}

/// Each line of a stack, and whether it is pam-auth-update's. The others are the administrator's.
fn lines(stack: &str) -> impl Iterator<Item = (&str, bool)> {
    let opening = ["# here are the per-package", "# and here are more per-package"];
    let closing = ["# here's the fallback", "# end of pam-auth-update"];
    stack.lines().scan(false, move |managed, line| {
        let is = |comments: [&str; 2]| comments.iter().any(|comment| line.starts_with(comment));
        *managed = is(opening) || *managed && !is(closing);
        Some((line, *managed))
    })
}

/// A rule, cut after the name of `module`.
fn split_at_module(line: &str, module: Module) -> Option<(&str, &str)> {
    let rule = line.split('#').next()?;
    Some(line.split_at(rule.find(module.file())? + module.file().len()))
}

fn managed_rule(stack: &str, module: Module) -> Option<(&str, &str)> {
    lines(stack).find_map(|(line, managed)| split_at_module(line, module).filter(|_| managed))
}

/// If pam_unix was put back into `stack` by hand, as in a rescue, records that in `state`.
/// Otherwise pam-auth-update takes it for a local edit, and changes nothing.
fn accept_rescue(stack: &str, state: &Path) -> Result<()> {
    let recorded = text_of(state)?;
    if managed_rule(stack, Module::Yescrypt).is_some()
        || !recorded.contains(Module::Yescrypt.file())
    {
        return Ok(());
    }
    let rescued = recorded.replace(Module::Yescrypt.file(), Module::Unix.file());
    replace(state, &rescued)
}

/// `after`, in which the new module has the arguments that the old one had in `before`.
///
/// pam-auth-update would put back the profile's own, such as a `nullok` that was removed. A rule
/// that takes no other's place has the profile's arguments, but never that one.
fn with_old_arguments(before: &str, after: &str, to: Module) -> String {
    let old = managed_rule(before, to.other()).or(managed_rule(before, to));
    let rewrite = |(line, managed): (&str, bool)| match (
        split_at_module(line, to).filter(|_| managed),
        old,
    ) {
        (Some((start, _)), Some((_, arguments))) => format!("{start}{arguments}\n"),
        (Some((start, profiles)), None) => {
            let kept = profiles.split_whitespace().filter(|word| !word.starts_with("nullok"));
            kept.fold(start.to_owned(), |rule, word| rule + " " + word) + "\n"
        }
        (None, _) => format!("{line}\n"),
    };
    lines(after).map(rewrite).collect()
}

impl Manager for PamAuthUpdate {
    fn name(&self) -> &'static str {
        "pam-auth-update"
    }

    fn manages(&self, file: &Path) -> bool {
        stack_files().iter().any(|managed| managed == file)
    }

    fn selects_ours(&self) -> bool {
        let lists_ours = |text: String| text.lines().any(|line| line == "Module: yescrypt");
        state_files().iter().any(|path| text_of(path).is_ok_and(lists_ours))
            || selection()
                .is_some_and(|profiles| profiles.split(", ").any(|name| name == "yescrypt"))
    }

    fn snapshot(&self) -> Result<Undo> {
        let state = fs::read_dir(STATE).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut saved = Vec::new();
        for path in stack_files().into_iter().chain(state) {
            saved.extend(files::read(&path)?.map(|bytes| (path, bytes)));
        }
        let profiles = selection();
        Ok(Box::new(move || {
            saved.iter().try_for_each(|(path, bytes)| files::replace(path, bytes, 0o644))?;
            if selection() != profiles {
                debconf(&format!("set {SELECTION} {}", profiles.unwrap_or_default()))?;
            }
            Ok(())
        }))
    }

    fn switch(&self, _: &SecretsWriter, to: Module) -> Result<()> {
        let before = stack_files().iter().map(|path| text_of(path)).collect::<Result<Vec<_>>>()?;
        let arguments: &[&str] = match to {
            Module::Yescrypt if !Path::new(PROFILE).exists() => {
                return Err(fault!(Absent, "{PROFILE} is missing").cure("reinstall"));
            }
            Module::Yescrypt => &["--enable", "yescrypt"],
            // In one call. Removal alone would leave pam_permit to let everyone in.
            Module::Unix => &["--enable", "unix", "--remove", "yescrypt"],
        };
        before
            .iter()
            .zip(state_files())
            .try_for_each(|(stack, state)| accept_rescue(stack, &state))?;
        run_tool(unattended(&self.0).args(arguments))?;
        for (path, before) in stack_files().iter().zip(before) {
            let after = text_of(path)?;
            let wanted = with_old_arguments(&before, &after, to);
            if wanted != after {
                replace(path, &wanted)?;
            }
        }
        Ok(())
    }
}
