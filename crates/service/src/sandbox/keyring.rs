//! All that a sandbox takes with it: the settings, its groups' keys, and the ROMs.

use std::collections::{BTreeMap, BTreeSet};

use yescrypt_core::policy::{Policy, Scheme};
use yescrypt_core::secrets::{Name, Secrets};
use yescrypt_core::{Context, Result, fault};

pub struct Keyring {
    /// Every file that it lists has been read, so using it opens none.
    pub policy: Policy,
    /// The cost and the ROM of new hashes.
    pub scheme: Result<Scheme>,
    /// For each group, the key that makes its new hashes.
    pub newest: BTreeMap<String, Result<Name>>,
}

impl Keyring {
    /// Opens these keys, each given after its group, and no other. It needs root.
    pub fn open(keys: &[(String, Name)]) -> Self {
        let mut policy = Policy::read();
        // Working out the scheme would open the site key if the settings named it.
        policy.config.key = None;
        let secrets = &mut policy.secrets;
        let mut listed = std::mem::take(&mut secrets.key_files);
        for (group, name) in keys {
            secrets.key_files.extend(listed.remove_entry(name));
            // Another key may have taken the name since the service made its index.
            let is_theirs = secrets.owner(name).is_some_and(|owner| owner.group == *group);
            if !is_theirs && secrets.key(name).is_ok() {
                secrets.key_files.remove(name);
            }
        }
        let recipes = secrets.recipe_files.keys().flat_map(|name| secrets.recipe(name));
        let loaded = recipes.map(|recipe| (recipe.name.clone(), secrets.loaded(recipe))).collect();
        secrets.preloaded = loaded;

        let groups = BTreeSet::from_iter(keys.iter().map(|(group, _)| group));
        let newest = groups.into_iter().map(|group| (group.clone(), newest(secrets, keys, group)));
        Self { newest: newest.collect(), scheme: policy.scheme_for(None, None), policy }
    }

    /// The scheme of a group's new hashes.
    pub fn scheme_for(&self, group: &str) -> Result<Scheme> {
        Ok(Scheme { key: Some(self.newest[group].clone()?), ..self.scheme.clone()? })
    }
}

/// A key of the group that cannot be read might be its newest. Other groups' keys do not matter.
fn newest(secrets: &Secrets, keys: &[(String, Name)], group: &str) -> Result<Name> {
    let mut in_use = Vec::new();
    for (_, name) in keys.iter().filter(|(owner, _)| owner == group) {
        secrets.key(name).context("cannot tell which key is the newest")?;
        in_use.extend(secrets.owner(name).and_then(|owner| Some((owner.since?, name))));
    }
    let Some((_, name)) = in_use.into_iter().max() else {
        let fault = fault!(Absent, "the keys of group {group} are all on standby");
        return Err(fault.cure("run `yescryptctl key promote NAME`"));
    };
    Ok(name.clone())
}
