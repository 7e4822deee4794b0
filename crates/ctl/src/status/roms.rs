//! The stored secrets, the loaded ROMs, and what the next boot will make of them.

use std::fs;
use std::os::unix::fs::MetadataExt;

use yescrypt_core::fault;
use yescrypt_core::secrets::pages::{PAGE, PageSums, damage_fault};
use yescrypt_core::secrets::rom::Attached;
use yescrypt_core::secrets::{FOLDER, Recipe};
use yescrypt_core::size::Size;

use super::facts::Facts;
use super::report::{Level, Report};
use crate::accounts::description::Dependency;
use crate::application;
use crate::rom::memory::{self, SMALL_PAGES_COST};
use crate::rom::segment::Pages;
use crate::rom::watcher::{self, State};
use crate::rom::{build, load, nodes, sums};
use crate::store::inventory::Inventory;
use crate::store::records::read_seed;
use crate::system::boot;

/// The largest ROM that is read whole, and the largest that is built to try an unproved seed.
const READ_WHOLE: u64 = 256 << 20;
const BUILD: u64 = 1 << 30;

pub fn check(facts: &Facts, report: &mut Report) {
    let secrets = &facts.policy.secrets;
    for why in [secrets.recipe_faults(), secrets.key_faults()].concat() {
        report.add("secrets", Level::Fault, why);
    }
    if fs::metadata(FOLDER).is_ok_and(|folder| folder.uid() != 0 || folder.mode() & 0o077 != 0) {
        let cure = format!("run `chown root {FOLDER} && chmod 700 {FOLDER}`");
        report.bad("secrets", Level::Fault, format!("{FOLDER} is not root's alone"), cure);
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
            if !sums.are_whole(rom, bytes) {
                return report.add("rom", level, damage_fault(recipe));
            }
        }
        None => {
            let fault = fault!(
                Absent,
                "ROM {name} has no checksums, so damage would pass for a wrong password"
            );
            report.doubt("rom", fault.cure("run `yescryptctl rom load`"));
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
