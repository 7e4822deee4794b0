//! Who would miss a ROM.

use std::collections::BTreeSet;

use yescrypt_core::accounts::history;
use yescrypt_core::secrets::{Name, Recipe, Secrets};
use yescrypt_core::{Result, files};

use crate::accounts::description::{Dependency, Description};
use crate::accounts::survey::{self, Account};
use crate::store::inventory::Inventory;
use crate::store::records::read_seed;
use crate::store::writer::ROM_FILES;
use crate::ui::output;

/// The other recipes for the same ROM, which come of copying files by hand.
fn copies<'a>(secrets: &'a Secrets, name: &Name) -> Vec<&'a Recipe> {
    let digest = secrets.recipe(name).ok().map(|recipe| recipe.digest);
    let is_copy = |other: &&Recipe| other.name != *name && Some(other.digest) == digest;
    secrets.recipes().into_iter().filter(is_copy).collect()
}

/// Tells whether a hash uses the ROM, under this name or a copy's.
fn uses(secrets: &Secrets, name: &Name) -> impl Fn(&Description) -> bool {
    let names: Vec<_> = copies(secrets, name)
        .into_iter()
        .map(|copy| copy.name.clone())
        .chain([name.clone()])
        .collect();
    move |hash| names.iter().any(|name| Dependency::is(&hash.rom, name))
}

/// The accounts that need the ROM to log in, if there are any.
pub fn needing(secrets: &Secrets, accounts: &[Account], name: &Name) -> Option<String> {
    let uses_it = uses(secrets, name);
    // Under a key that this host lacks, a hash hides which ROM it needs. It may be this one.
    let hidden = |hash: &Description| {
        hash.rom.is_some() && hash.key.as_ref().is_some_and(|key| key.name.is_none())
    };
    let needs = |hash: &Description| uses_it(hash) || hidden(hash);
    survey::named(accounts, needs)
}

/// The accounts whose password history needs the ROM, if there are any.
pub fn remembering(secrets: &Secrets, name: &Name) -> Result<Option<String>> {
    let text = files::read(history::PATH.as_ref())?.unwrap_or_default();
    let uses_it = uses(secrets, name);
    let needing =
        history::hashes(&text, None).filter(|(_, hash)| uses_it(&Description::of(secrets, hash)));
    let users: BTreeSet<&[u8]> = needing.map(|(user, _)| user).collect();
    Ok(output::any_names(users))
}

/// Whether a whole copy would keep the ROM without this recipe, now and after a reboot.
pub fn is_outlived(secrets: &Secrets, recipe: &Recipe) -> bool {
    let own = read_seed(recipe).ok();
    copies(secrets, &recipe.name).iter().any(|copy| {
        copy.shm_key == recipe.shm_key
            && ROM_FILES.iter().all(|kind| !kind.path(&copy.name).is_symlink())
            && read_seed(copy).is_ok_and(|kept| own.as_ref().is_none_or(|own| *own == kept))
    })
}
