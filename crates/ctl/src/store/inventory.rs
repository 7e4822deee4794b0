//! All of a site's recipes or keys at once.

use std::sync::Arc;

use yescrypt_core::fields::{self, Record};
use yescrypt_core::secrets::{FileKind, Name, Owner, Recipe, Secrets};
use yescrypt_core::{Fault, files};
use yescrypt_rom::Key;

pub trait Inventory {
    /// The recipes that can be read, oldest first.
    fn recipes(&self) -> Vec<&Recipe>;
    /// The keys that can be read.
    fn keys(&self) -> Vec<(&Name, &Arc<Key>)>;
    /// The group that a key belongs to, even while the key is sealed or damaged.
    fn group_of(&self, key: &Name) -> Option<String>;
    /// Why any other recipe cannot be read.
    fn recipe_faults(&self) -> Vec<Fault>;
    /// Why any other key cannot be read.
    fn key_faults(&self) -> Vec<Fault>;
}

impl Inventory for Secrets {
    fn recipes(&self) -> Vec<&Recipe> {
        let mut recipes: Vec<_> =
            self.recipe_files.keys().flat_map(|name| self.recipe(name)).collect();
        recipes.sort_by_key(|recipe| recipe.created);
        recipes
    }

    fn keys(&self) -> Vec<(&Name, &Arc<Key>)> {
        self.key_files.keys().filter_map(|name| Some((name, self.key(name).ok()?))).collect()
    }

    fn group_of(&self, key: &Name) -> Option<String> {
        // Ignore the file's permissions, so that the key's group is still found.
        let text = fields::text(&files::read(&FileKind::Key.path(key)).ok()??);
        Some(Owner::parse(&Record::parse(&text).ok()?).ok()??.group)
    }

    fn recipe_faults(&self) -> Vec<Fault> {
        let damaged = self.recipe_files.keys().filter_map(|name| self.recipe(name).err());
        damaged.chain(self.unlisted.clone()).collect()
    }

    fn key_faults(&self) -> Vec<Fault> {
        let damaged = self.key_files.keys().filter_map(|name| self.key(name).err());
        damaged.chain(self.unlisted.clone()).collect()
    }
}
