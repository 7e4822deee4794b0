//! The stored secrets, the loaded ROMs, and what the next boot will make of them.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;

use yescrypt_core::policy::Policy;
use yescrypt_core::secrets::pages::{PAGE, PageSums, damage_fault};
use yescrypt_core::secrets::records::parse_key;
use yescrypt_core::secrets::rom::Attached;
use yescrypt_core::secrets::{FOLDER, FileKind, Recipe};
use yescrypt_core::size::Size;
use yescrypt_core::{FaultKind, fault};

use super::facts::Facts;
use super::report::{Level, Report};
use crate::accounts::description::{Dependency, Description};
use crate::application;
use crate::rom::memory::{self, SMALL_PAGES_COST};
use crate::rom::segment::Pages;
use crate::rom::watcher::{self, State};
use crate::rom::{build, load, nodes, sums};
use crate::store::inventory::Inventory;
use crate::store::records::{parse_seed, read_seed};
use crate::store::removed::{self, Files, Item};
use crate::system::boot;

/// The largest ROM that is read whole, and the largest that is built to try an unproved seed.
const READ_WHOLE: u64 = 256 << 20;
const BUILD: u64 = 1 << 30;

/// Finds what was removed and is needed again, as after an older /etc has been restored.
pub fn check_set_aside(facts: &Facts, report: &mut Report) {
    let Policy { config, secrets } = &facts.policy;
    let lost_key = config.key.as_ref().filter(|name| !secrets.key_files.contains_key(name));
    let lost_rom = config.rom.as_ref().filter(|name| !secrets.recipe_files.contains_key(name));
    let key_of: fn(&Description) -> &Option<Dependency> = |hash| &hash.key;
    let kinds = [(Item::Key, lost_key, key_of), (Item::Rom, lost_rom, |hash| &hash.rom)];
    for (item, in_policy, need) in kinds {
        let needs = facts.accounts.iter().filter_map(|account| need(&account.hash).as_ref());
        let lost = needs.filter(|need| need.name.is_none() && need.sealed.is_none());
        let ids: BTreeSet<&String> = lost.filter_map(|need| need.id.as_ref()).collect();
        let newest_first = || removed::all(item).into_iter().rev().filter(can_restore);
        let by_id = newest_first().find(|it| it.id().is_some_and(|id| ids.contains(&id)));
        let Some(files) = by_id.or_else(|| newest_first().find(|it| Some(&it.name) == in_policy))
        else {
            continue;
        };
        let (command, name, id) = (item.command(), &files.name, files.id().unwrap_or_default());
        let text = format!("{item} {name} was set aside, but is still needed");
        let load = if item == Item::Rom { " && yescryptctl rom load" } else { "" };
        let cure = format!("run `{command} restore {name} --id {id}{load}`");
        report.bad("secrets", Level::Fault, text, cure);
    }
}

/// `import` also sets damaged files aside, and another ROM or key may have taken the name.
fn can_restore(files: &Files) -> bool {
    if Files::live(files.item, &files.name).is_whole() {
        return false;
    }
    if files.item == Item::Key {
        return files.read(FileKind::Key, parse_key).is_ok();
    }
    files.read(FileKind::Rom, |record| Recipe::parse(files.name.clone(), record)).is_ok()
        && files.read(FileKind::Seed, parse_seed).is_ok()
}

pub fn check(facts: &Facts, report: &mut Report) {
    let secrets = &facts.policy.secrets;
    for why in [secrets.recipe_faults(), secrets.key_faults()].concat() {
        // After leaving, nothing unseals the secrets, and nothing needs them.
        if why.kind != FaultKind::Sealed || !facts.has_left() {
            report.add("secrets", Level::Fault, why);
        }
    }
    if fs::metadata(FOLDER).is_ok_and(|folder| folder.uid() != 0 || folder.mode() & 0o077 != 0) {
        let cure = format!("run `chown root {FOLDER} && chmod 700 {FOLDER}`");
        report.bad("secrets", Level::Fault, format!("{FOLDER} is not root's alone"), cure);
    }
    if facts.has_left() {
        return;
    }
    // Their hashes are out of our sight, and may need any ROM.
    let (has_applications, mut any_needed) = (application::are_served(secrets), false);
    for recipe in secrets.recipes() {
        let needed = has_applications
            || facts.policy.config.rom.as_ref() == Some(&recipe.name)
            || facts.accounts.iter().any(|account| Dependency::is(&account.hash.rom, &recipe.name));
        any_needed |= needed;
        check_seed(recipe, report);
        check_loaded(recipe, Level::fault_if(needed), report);
    }
    if !secrets.recipes().is_empty() {
        check_boot(Level::fault_if(any_needed), report);
    }
}

fn check_seed(recipe: &Recipe, report: &mut Report) {
    let seed = match read_seed(recipe) {
        Ok(_) if recipe.proved_seed.is_some() => return,
        Ok(seed) => seed,
        Err(why) => return report.add("secrets", Level::Fault, why),
    };
    match (recipe.shape.bytes() <= BUILD).then(|| build::second_copy(recipe, &seed)) {
        Some(Ok(Some(_))) => (),
        Some(Ok(None)) => report.add("secrets", Level::Fault, load::wrong_build(recipe)),
        Some(Err(_)) | None => {
            let fault =
                fault!(Absent, "nothing shows yet that its seed rebuilds ROM {}", recipe.name);
            report.doubt(
                "secrets",
                fault.cure("keep an export at hand for the next boot, which proves it"),
            );
        }
    }
}

fn check_loaded(recipe: &Recipe, level: Level, report: &mut Report) {
    let (name, size) = (&recipe.name, Size(recipe.shape.bytes()));
    let attached = match Attached::new(recipe) {
        Ok(attached) => attached,
        Err(absence) => return report.add("rom", level, absence.fault(recipe)),
    };
    let rom = attached.bytes();
    match PageSums::open(recipe) {
        Some(sums) => {
            let page = sums::reported_page(recipe).unwrap_or(0);
            let bytes =
                if size.0 <= READ_WHOLE { 0..rom.len() } else { page * PAGE..(page + 1) * PAGE };
            if !sums.are_whole(rom, [bytes]) {
                return report.add("rom", level, damage_fault(recipe));
            }
        }
        None => {
            let text =
                format!("ROM {name} has no checksums, so no password can be changed with it");
            return report.bad("rom", level, text, "run `yescryptctl rom load`");
        }
    }
    if let Some(shares) = nodes::shares(rom) {
        let shares: Vec<_> =
            shares.iter().map(|(node, share)| format!("{share}% on node {node}")).collect();
        report.ok("rom", format!("{name} has about {}", shares.join(", ")));
    }
    let pages = memory::pages_under(rom);
    if pages != Pages::Small {
        let of = if pages == Pages::Gigantic { " of 1 GiB" } else { "" };
        return report.ok("rom", format!("{name} ({size}) is loaded on huge pages{of}"));
    }
    let text = format!("{name} ({size}) is loaded on small pages, so {SMALL_PAGES_COST}");
    report.bad(
        "rom",
        Level::Warning,
        text,
        "reboot, so that it loads while memory is unfragmented",
    );
}

fn check_boot(level: Level, report: &mut Report) {
    if boot::is_enabled(boot::LOADER) {
        report.ok("boot", format!("{} loads the ROMs", boot::LOADER));
    } else {
        let cure = format!("run `systemctl enable {}`", boot::LOADER);
        report.bad("boot", level, "nothing loads the ROMs at boot", cure);
    }
    match (watcher::state(), watcher::is_needed()) {
        (State::Stopped(why), _) => report.add("watch", Level::Warning, why),
        (State::Running, true) if !boot::is_enabled(boot::WATCHER) => {
            report.add("watch", level, watcher::absence())
        }
        (State::Running, _) => report.ok("watch", "`rom watch` looks for damage"),
        (State::Absent, true) => report.add("watch", level, watcher::absence()),
        (State::Absent, false) => {
            let cure = format!("run `systemctl enable --now {}`", boot::WATCHER);
            report.bad("watch", Level::Warning, "nothing looks for damage in the ROMs", cure);
        }
    }
}
