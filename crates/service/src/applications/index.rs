//! Which group owns which key. The index holds no secret, so it is kept until a file changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use yescrypt_core::accounts::groups::{self, GROUP};
use yescrypt_core::fields::{self, Record};
use yescrypt_core::policy::Policy;
use yescrypt_core::policy::config::{self, Config};
use yescrypt_core::requests::caller::Caller;
use yescrypt_core::secrets::records::parse_group;
use yescrypt_core::secrets::{FOLDER, FileKind, Name, Recipe, pages, rom, sealed};
use yescrypt_core::{Fault, Result, fault, files};
use yescrypt_rom::KeyId;

use super::watched::Watched;

/// A log line names at most this many groups or files.
const NAMED: usize = 8;

/// The public fields of a key's file.
#[derive(Clone, Default)]
pub struct Label {
    pub id: Option<KeyId>,
    /// A site key has none.
    pub group: Option<String>,
}

impl Label {
    /// Ignores the file's permissions, so that the group of a refused key still hears why. Gives
    /// `None` for a file that is too damaged to show whose it is.
    fn read(name: &Name) -> Option<Self> {
        let text = fields::text(&files::read(&FileKind::Key.path(name)).ok()??);
        let record = Record::parse(&text).ok()?;
        let group = record.text("group").and_then(parse_group).ok();
        let has_secret =
            record.text("sealed").is_ok() || record.text("key").is_ok_and(|hex| hex.len() == 64);
        (group.is_some() || has_secret).then(|| Self { id: record.get("id").ok(), group })
    }
}

pub struct Index {
    pub config: Config,
    /// The RAM of a new hash, or zero if the configuration allows none.
    pub usual_memory: u64,
    keys: BTreeMap<Name, Label>,
    /// The groups that have keys, by gid. Several names may share one.
    groups: BTreeMap<u32, BTreeSet<String>>,
    /// Why a group may be missing from `groups`.
    faults: Vec<Fault>,
    /// These few show every change that `yescryptctl` makes, and are looked at for each call.
    outline: Watched,
    /// These show a file that was edited in place, and are looked at twice a second.
    details: Watched,
    segments: Vec<(Recipe, Option<i32>)>,
}

impl Index {
    fn read(former: Option<&Self>) -> Self {
        let (mut outline, mut details) = (Watched::default(), Watched::default());
        for path in
            [config::PATH, config::DROP_INS, "/etc/login.defs", GROUP, FOLDER, sealed::MEMORY]
        {
            outline.add(path);
        }
        outline.add_contents(config::DROP_INS);
        details.add_contents(FOLDER);
        details.add_contents(sealed::MEMORY);

        let mut policy = Policy::read();
        // Applications do not use the site key, so its faults must not stop them.
        policy.config.key = None;
        let usual_memory = policy.scheme_for(None, None).map_or(0, |scheme| scheme.params.memory());
        let Policy { config, secrets } = policy;
        let mut segments = Vec::new();
        for recipe in secrets.recipe_files.keys().flat_map(|name| secrets.recipe(name)) {
            outline.add(pages::sums_path(recipe));
            segments.push((recipe.clone(), segment_id(recipe)));
        }

        let mut faults = Vec::from_iter(secrets.unlisted.clone());
        let text = files::read(GROUP.as_ref()).map_err(|fault| faults.push(fault));
        let text = text.ok().flatten().unwrap_or_default();
        // These two failures may pass with no file changing, so read again soon.
        details.is_unsettled |= !faults.is_empty();

        let mut keys = BTreeMap::new();
        for name in secrets.key_files.keys() {
            match Label::read(name).or_else(|| former?.keys.get(name).cloned()) {
                Some(label) => _ = keys.insert(name.clone(), label),
                None => {
                    let path = FileKind::Key.path(name);
                    faults.push(fault!(Damaged, "{} is damaged", path.display()));
                }
            }
        }
        let mut groups: BTreeMap<u32, BTreeSet<String>> = BTreeMap::new();
        for group in BTreeSet::from_iter(keys.values().flat_map(|label| &label.group)) {
            match groups::gid(&text, group) {
                Some(gid) => _ = groups.entry(gid).or_default().insert(group.clone()),
                None => faults.push(fault!(Absent, "{GROUP} has no group {group}")),
            }
        }
        Self { config, usual_memory, keys, groups, faults, outline, details, segments }
    }

    fn has_changed_in_detail(&self) -> bool {
        self.outline.may_have_changed()
            || self.details.may_have_changed()
            || self.segments.iter().any(|(recipe, id)| segment_id(recipe) != *id)
    }

    pub fn find_key(&self, id: KeyId) -> impl Iterator<Item = (&Name, &Label)> {
        self.keys.iter().filter(move |(_, label)| label.id == Some(id))
    }

    /// Why a caller has no rights. It is for the log, and never for the caller.
    pub fn why_denied(&self) -> String {
        let mut groups: Vec<&str> = self.groups.values().flatten().map(String::as_str).collect();
        groups.sort_unstable();
        if groups.len() > NAMED {
            groups.splice(NAMED.., ["and others"]);
        }
        let mut text = match groups[..] {
            [] => "no group has a key; see `yescryptctl key create --help`".to_owned(),
            [group] => format!("it is not in group {group}"),
            _ => format!("it is in none of the groups {}", groups.join(", ")),
        };
        for fault in self.faults.iter().take(NAMED) {
            text += &format!("; {fault}");
        }
        text
    }
}

fn segment_id(recipe: &Recipe) -> Option<i32> {
    rom::segment(recipe).ok().map(|segment| segment.id)
}

/// The groups whose keys a caller may use. There is at least one.
#[derive(Clone)]
pub struct Rights {
    pub index: Arc<Index>,
    pub groups: BTreeSet<String>,
}

impl Rights {
    /// Root too must be in a group, because it may be a confined application's root. The error is
    /// the index that gave no rights.
    pub fn of(caller: &Caller, index: Arc<Index>) -> Result<Self, Arc<Index>> {
        let held = caller.groups.iter().filter_map(|gid| index.groups.get(gid));
        let groups: BTreeSet<String> = held.flatten().cloned().collect();
        if groups.is_empty() { Err(index) } else { Ok(Self { index, groups }) }
    }

    pub fn allows(&self, key: &Label) -> bool {
        key.group.as_ref().is_some_and(|group| self.groups.contains(group))
    }

    /// The keys of these groups, each after its group.
    pub fn keys(&self) -> impl Iterator<Item = (&String, &Name)> {
        let own = self.index.keys.iter().filter(|(_, label)| self.allows(label));
        own.filter_map(|(name, label)| Some((label.group.as_ref()?, name)))
    }
}

impl PartialEq for Rights {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.index, &other.index) && self.groups == other.groups
    }
}

/// The newest index. There is none until an application calls.
#[derive(Default)]
pub struct Latest(Mutex<Option<Arc<Index>>>);

impl Latest {
    fn lock(&self) -> MutexGuard<'_, Option<Arc<Index>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn current(&self) -> Arc<Index> {
        let known = self.lock().clone();
        match known {
            Some(index) if !index.outline.may_have_changed() => index,
            former => self.replace(former),
        }
    }

    /// As [`Self::current`], after a look at every file.
    pub fn refresh(&self) -> Option<Arc<Index>> {
        let known = self.lock().clone()?;
        Some(if known.has_changed_in_detail() { self.replace(Some(known)) } else { known })
    }

    fn replace(&self, former: Option<Arc<Index>>) -> Arc<Index> {
        let index = Arc::new(Index::read(former.as_deref()));
        *self.lock() = Some(index.clone());
        index
    }
}
