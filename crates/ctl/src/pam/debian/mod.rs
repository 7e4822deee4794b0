//! Switching with `pam-auth-update`.

mod blocks;
mod debconf;
mod layout;
mod staging;

use std::path::{Path, PathBuf};

use yescrypt_core::fields::{self, Record};
use yescrypt_core::secrets::FOLDER;
use yescrypt_core::{Context, Result, fault, files};

use super::manager::{Manager, Undo};
use super::profiles::{self, OURS, Profile, STOCK};
use super::rule::{Module, Rule};
use crate::store::writer::SecretsWriter;
use crate::system::process::find_tool;
use crate::ui::note;
use layout::{DECIDING, Layout, Pair, STACKS};

struct PamAuthUpdate(PathBuf);

pub fn find() -> Option<Box<dyn Manager>> {
    let program = find_tool("pam-auth-update")?;
    layout::stack_file(root(), "auth").exists().then(|| Box::new(PamAuthUpdate(program)) as _)
}

fn root() -> &'static Path {
    Path::new("/")
}

/// Names the profiles that ours took the place of, unless that was the stock one alone.
fn record_path() -> PathBuf {
    Path::new(FOLDER).join("pam-auth-update")
}

/// Whether these profiles together put pam_unix in each of these stacks.
fn fill(names: &[String], stacks: &[&str]) -> bool {
    let chosen = profiles::all().into_iter().filter(|profile| names.contains(&profile.name));
    let rules: Vec<Rule> = chosen.flat_map(|profile| profile.rules).collect();
    let has = |stack: &&str| rules.iter().any(|rule| rule.stack == *stack && rule.is(Module::Unix));
    stacks.iter().all(has)
}

fn all_exist(names: &[String]) -> bool {
    names.iter().all(|name| profiles::path(name).exists())
}

/// The profiles for `disable` to bring back. If too few are left, the stock one stands in for all,
/// since the others may conflict with it.
fn former_profiles() -> Result<Vec<String>> {
    let mut names = Vec::new();
    if let Some(bytes) = files::read(&record_path())? {
        let text = fields::text(&bytes);
        let list = Record::parse(&text).and_then(|record| record.text("profile"));
        names.extend(list.context(record_path().display())?.split(", ").map(String::from));
    }
    let needed = if all_exist(&names) { &["auth"] } else { DECIDING };
    names.retain(|name| profiles::path(name).exists());
    Ok(if fill(&names, needed) { names } else { vec![STOCK.into()] })
}

fn in_use(layout: &Layout) -> Vec<Profile> {
    let names = layout.profiles();
    profiles::all().into_iter().filter(|profile| names.contains(&&*profile.name)).collect()
}

/// The profiles that ours can take the place of: the stock one, or a hardened copy.
fn replaceable(layout: &Layout) -> Vec<String> {
    in_use(layout).into_iter().filter(Profile::is_plain_unix).map(|it| it.name).collect()
}

/// The profiles with a rule for `module` and more besides, which must not be lost.
fn irreplaceable(layout: &Layout, module: Module) -> Vec<Profile> {
    let mut profiles = in_use(layout);
    profiles.retain(|it| it.names(module) && it.name != OURS && !it.is_plain_unix());
    profiles
}

/// Notes what `disable` must bring back, and that it is no new profile to be enabled by default.
fn remember(writer: &SecretsWriter, now: &Layout) -> Result<()> {
    let mut replaced = replaceable(now);
    if replaced.is_empty() {
        return Ok(());
    }
    // A profile for one stack has come since the switch, and joins those that went then.
    if now.profiles().contains(&OURS) && !fill(&replaced, DECIDING) {
        replaced.extend(former_profiles()?);
    }
    replaced.sort();
    replaced.dedup();
    if replaced == [STOCK] {
        return writer.destroy([record_path()]);
    }
    writer.write_record(&record_path(), &format!("profile = {}\n", replaced.join(", ")))?;
    let path = layout::state_file(root(), "seen");
    let seen = layout::text_of(&path)?;
    replaced.retain(|name| !seen.lines().any(|line| line == name));
    layout::update(&path, &replaced.iter().fold(seen, |seen, name| seen + name + "\n"))
}

/// A stack that lost one module without gaining the other might let anyone in.
fn check_none_is_left_bare(
    before: &Layout,
    after: &Layout,
    to: Module,
    enabled: &[String],
) -> Result<()> {
    for ((name, old), new) in DECIDING.iter().zip(&before.0).zip(&after.0) {
        // A site's own profiles may leave out any stack but the one that checks passwords.
        if to == Module::Unix && *name != "auth" && all_exist(enabled) && !fill(enabled, &[name]) {
            continue;
        }
        if blocks::names(&old.stack, to.other()) && !blocks::names(&new.stack, to) {
            let cause = format!("no profile in {} would put {}", profiles::FOLDER, to.file());
            let package = if to == Module::Unix { "libpam-runtime" } else { "this package" };
            return Err(fault!(Refused, "{cause} in common-{name}")
                .cure(format_args!("reinstall {package}, and run this again")));
        }
    }
    Ok(())
}

impl PamAuthUpdate {
    /// The files as they should be for `to`, unless only the administrator can say.
    fn plan(&self, now: &Layout, to: Module) -> Result<Option<Layout>> {
        if [to, to.other()].iter().any(|&module| !irreplaceable(now, module).is_empty()) {
            return Ok(None);
        }
        let (enabled, removed) = match to {
            Module::Yescrypt if !profiles::path(OURS).exists() => {
                let path = profiles::path(OURS);
                return Err(fault!(Absent, "{} is missing", path.display()).cure("reinstall"));
            }
            Module::Yescrypt => (vec![OURS.into()], replaceable(now)),
            Module::Unix => (former_profiles()?, vec![OURS.into()]),
        };
        // In one call. Removal alone would leave pam_permit to let everyone in.
        let arguments =
            [vec!["--enable".into()], enabled.clone(), vec!["--remove".into()], removed].concat();
        let known = |pair: &Pair| {
            let state = blocks::reconciled(&pair.stack, &pair.state);
            Pair { stack: blocks::as_recorded(&pair.stack, &state), state }
        };
        let before = Layout(now.0.iter().map(known).collect());
        let mut after = staging::run(&self.0, &arguments, &before)?;
        let is_done = |pair: &Pair| blocks::arguments(&pair.stack, to.other()).is_none();
        let lists_ours = after.profiles().contains(&OURS);
        if !after.0.iter().all(is_done) || lists_ours != (to == Module::Yescrypt) {
            return Ok(None);
        }
        check_none_is_left_bare(&before, &after, to, &enabled)?;
        for (new, old) in after.0.iter_mut().zip(&before.0) {
            new.stack = blocks::with_old_arguments(&old.stack, &new.stack, to);
        }
        Ok(Some(after))
    }
}

impl Manager for PamAuthUpdate {
    fn name(&self) -> &'static str {
        "pam-auth-update"
    }

    fn manages(&self, file: &Path) -> bool {
        STACKS.iter().any(|name| layout::stack_file(root(), name) == file)
    }

    fn selects_ours(&self) -> bool {
        let selection = || debconf::selection().ok().flatten().unwrap_or_default();
        Layout::read(root()).is_ok_and(|now| now.profiles().contains(&OURS))
            || selection().split(", ").any(|name| name == OURS)
    }

    /// After a kill or an edit by hand, its records still have pam_unix.
    fn is_unfinished(&self, to: Module) -> bool {
        let Ok(now) = Layout::read(root()) else { return false };
        let is_stale = |pair: &Pair| pair.state.contains(to.other().file());
        to == Module::Yescrypt
            && now.0.iter().any(is_stale)
            && self.plan(&now, to).is_ok_and(|plan| plan.is_some())
    }

    fn can_switch(&self, to: Module) -> Result<bool> {
        let Some(after) = self.plan(&Layout::read(root())?, to)? else { return Ok(false) };
        // It leaves alone a rule outside its own block.
        Ok(!after.0.iter().any(|pair| blocks::names(&pair.stack, to.other())))
    }

    fn checks_nothing(&self) -> bool {
        let Ok(now) = Layout::read(root()) else { return false };
        let Pair { stack, .. } = now.auth();
        let names_one = [Module::Unix, Module::Yescrypt].iter().any(|&it| blocks::names(stack, it));
        let includes = stack.lines().any(|line| !line.starts_with('#') && line.contains("include"));
        !names_one && !includes
    }

    fn sources(&self, module: Module) -> Vec<Rule> {
        let Ok(now) = Layout::read(root()) else { return Vec::new() };
        let rules = irreplaceable(&now, module).into_iter().flat_map(|profile| profile.rules);
        rules.filter(|rule| rule.is(module)).collect()
    }

    fn snapshot(&self) -> Result<Undo> {
        let (before, selection) = (Layout::read(root())?, debconf::selection()?);
        Ok(Box::new(move || {
            before.install()?;
            selection.map_or(Ok(()), |profiles| debconf::select(&profiles))
        }))
    }

    fn switch(&self, writer: &SecretsWriter, to: Module) -> Result<()> {
        let now = Layout::read(root())?;
        let Some(wanted) = self.plan(&now, to)? else { return Ok(()) };
        if to == Module::Yescrypt {
            remember(writer, &now)?;
            for rule in now.0.iter().flat_map(|pair| blocks::later_rules(&pair.stack, to.other())) {
                let rule = rule.replace(char::is_control, " ");
                note!(
                    "Warning: only a stack's first pam_unix keeps its arguments. This goes: {rule}"
                );
            }
        }
        // First, since it needs the most room.
        debconf::select(&wanted.profiles().join(", "))?;
        wanted.install()
    }
}
