//! Who would miss a ROM, and the refusals that protect them.

use std::collections::BTreeSet;

use yescrypt_core::accounts::history;
use yescrypt_core::secrets::{Name, Recipe, Secrets};
use yescrypt_core::{Result, files};

use crate::accounts::description::{Dependency, Description};
use crate::accounts::survey::{self, Account};
use crate::plan::Plan;
use crate::store::inventory::Inventory;
use crate::store::records::read_seed;
use crate::store::removed::Item;
use crate::ui::output;
use crate::{application, conf};

/// The other recipes for the same ROM, which come of copying files by hand.
fn copies<'a>(secrets: &'a Secrets, name: &Name) -> Vec<&'a Recipe> {
    let digest = secrets.recipe(name).ok().map(|recipe| recipe.digest);
    let is_copy = |other: &&Recipe| other.name != *name && Some(other.digest) == digest;
    secrets.recipes().into_iter().filter(is_copy).collect()
}

/// The ROM's name, and those of its copies.
pub fn names_of<'a>(secrets: &'a Secrets, name: &'a Name) -> Vec<&'a Name> {
    copies(secrets, name).into_iter().map(|copy| &copy.name).chain([name]).collect()
}

fn uses(hash: &Description, names: &[&Name]) -> bool {
    names.iter().any(|name| Dependency::is(&hash.rom, name))
}

/// Refuses if anyone may need the ROM to log in. Says whether an account here does.
pub fn refuse_if_needed(
    secrets: &Secrets,
    accounts: &[Account],
    name: &Name,
    plan: &mut Plan<'_>,
) -> bool {
    // Under a key that this host lacks, a hash hides which ROM it needs. It may be this one.
    let is_hidden = |hash: &Description| {
        hash.rom.is_some() && hash.key.as_ref().is_some_and(|key| key.name.is_none())
    };
    let names = names_of(secrets, name);
    let users = survey::named(accounts, |hash| uses(hash, &names) || is_hidden(hash));
    if let Some(users) = &users {
        plan.refuse(format_args!(
            "these accounts need ROM {name} to log in: {users}; set another `rom` in \
             yescrypt.conf and let them log in, or reset their passwords"
        ));
    }
    if let Some(groups) = application::any_groups(secrets) {
        plan.refuse(format_args!(
            "this host cannot see whether the applications of {groups} have hashes that need ROM \
             {name}; pipe each table into `yescryptctl audit --stdin` to count them"
        ));
    }
    users.is_some()
}

pub fn refuse_if_in_policy(names: &[&Name], plan: &mut Plan<'_>) {
    if let Some(name) = conf::read(plan).rom.filter(|name| names.contains(&name)) {
        plan.refuse(format_args!("new hashes use ROM {name}; change `rom` in yescrypt.conf first"));
    }
}

/// The accounts whose password history needs the ROM, if there are any.
pub fn remembering(secrets: &Secrets, name: &Name) -> Result<Option<String>> {
    let (text, names) = (files::read(history::PATH.as_ref())?, names_of(secrets, name));
    let text = text.unwrap_or_default();
    let needing = history::hashes(&text, None)
        .filter(|(_, hash)| uses(&Description::of(secrets, hash), &names));
    let users: BTreeSet<&[u8]> = needing.map(|(user, _)| user).collect();
    Ok(output::any_names(users))
}

/// Whether another recipe and seed would keep the ROM without this one, now and after a reboot.
pub fn has_whole_copy(secrets: &Secrets, recipe: &Recipe) -> bool {
    let own = read_seed(recipe).ok();
    copies(secrets, &recipe.name).iter().any(|copy| {
        copy.shm_key == recipe.shm_key
            && Item::Rom.kinds().iter().all(|kind| !kind.path(&copy.name).is_symlink())
            && read_seed(copy).is_ok_and(|kept| own.as_ref().is_none_or(|own| *own == kept))
    })
}
