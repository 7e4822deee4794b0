//! `key create`, `key promote` and `key list`.

use serde_json::{Value, json};
use yescrypt_core::accounts::groups::{self, GROUP};
use yescrypt_core::policy::Policy;
use yescrypt_core::policy::config::Config;
use yescrypt_core::secrets::{FileKind, Lookup, Name, Owner, Secrets};
use yescrypt_core::{FaultKind, Result, fault, files, sys};
use yescrypt_rom::Key;

use super::args::{Format, KeyCreate};
use crate::accounts::description::Dependency;
use crate::accounts::survey;
use crate::application;
use crate::plan::Plan;
use crate::store::Store;
use crate::store::inventory::Inventory;
use crate::store::records::key_record;
use crate::store::vault::Sealing;
use crate::store::writer::microseconds_now;
use crate::system::process::need_root;
use crate::ui::{input, note, output};

pub fn create<'a>(store: &'a Store, args: &'a KeyCreate) -> Result<Plan<'a>> {
    let (name, secrets, mut plan) = (&args.name, store.secrets(), Plan::new());
    if args.if_missing && FileKind::Key.path(name).exists() {
        check_group(&secrets, name, args.group.as_deref())?;
        return Ok(Plan::nothing(format!("The key {name} is here already.")));
    }
    let mut owner = None;
    if let Some(group) = args.group.clone() {
        // The service must not wait for a directory, which may itself be waiting for the service.
        if groups::gid(&files::read(GROUP.as_ref())?.unwrap_or_default(), &group).is_none() {
            let fault = fault!(Absent, "{GROUP} has no group named {group}");
            return Err(fault.cure(format_args!("`groupadd --system {group}` makes it")));
        }
        let config = Config::read();
        config.check()?;
        if config.key.as_ref() == Some(name) {
            return Err(fault!(Refused, "the policy names key {name}").cure("choose another name"));
        }
        let since = (!args.standby).then(|| now_for(&group, &secrets));
        owner = Some(Owner { group, since });
    }
    let next = match &owner {
        None => format!("then run `yescryptctl key apply {name}`"),
        Some(Owner { since: None, .. }) => {
            format!("import it on every server, then run `yescryptctl key promote {name}`")
        }
        Some(_) => "and see yescryptd(8) for how to switch the service on".into(),
    };
    let given = args.key_file.as_deref().map(input::key_file).transpose()?;
    plan.join(plan_new(store, name.clone(), given, owner)?);
    plan.advise(format_args!("Back it up with `yescryptctl export FILE`, {next}."));
    Ok(plan)
}

/// Plans to store a key, which is random unless one is given.
pub fn plan_new(
    store: &Store,
    name: Name,
    key: Option<Key>,
    owner: Option<Owner>,
) -> Result<Plan<'_>> {
    if FileKind::Key.path(&name).exists() {
        let fault = fault!(Refused, "a key named {name} exists");
        return Err(fault.cure("choose another name, or give --if-missing"));
    }
    let key = match key {
        Some(key) => key,
        None => Key::new(&**sys::random()?)?,
    };
    let same_as = |twin: &Name| fault!(Refused, "that is the same key as {twin}");
    match store.secrets().find_key(key.id()) {
        Lookup::Present((twin, _)) => return Err(same_as(twin)),
        Lookup::Sealed(twin, _) => return Err(same_as(&twin)),
        Lookup::Damaged(_) | Lookup::Absent => (),
    }
    let (mut plan, record) = (Plan::new(), key_record(&key, owner.as_ref()));
    plan.step(format!("create key {name}"), move |outcome| {
        let sealing = Sealing::read()?;
        store.add_secret(FileKind::Key, &name, &record, &sealing)?;
        sealing.warn_if_unsaved(format_args!("key {name}"), outcome);
        Ok(())
    });
    Ok(plan)
}

/// Fails if the key that is here belongs to another group than the one that was asked for.
fn check_group(secrets: &Secrets, name: &Name, group: Option<&str>) -> Result<()> {
    let is_damaged = secrets.key(name).is_err_and(|why| why.kind != FaultKind::Sealed);
    let whose = match secrets.group_of(name) {
        owner if owner.as_deref() == group => return Ok(()),
        // A damaged file may have lost its group.
        None if is_damaged => return Ok(()),
        None => "is a site key".into(),
        Some(owner) => format!("belongs to group {owner}"),
    };
    Err(fault!(Refused, "key {name} is here, but {whose}").cure("choose another name"))
}

/// A time later than that of the group's other keys, even if the clock has been set back.
fn now_for(group: &str, secrets: &Secrets) -> u64 {
    let newest = secrets.newest_key_of(group).and_then(|name| secrets.owner(name)?.since);
    microseconds_now().max(newest.map_or(0, |since| since.saturating_add(1)))
}

pub fn promote<'a>(store: &'a Store, name: &'a Name) -> Result<Plan<'a>> {
    let secrets = store.secrets();
    let key = secrets.key(name)?;
    let Some(Owner { group, .. }) = secrets.owner(name) else {
        let fault = fault!(Invalid, "key {name} belongs to no group");
        return Err(fault.cure(format_args!("for a site key, run `yescryptctl key apply {name}`")));
    };
    if secrets.newest_key_of(group) == Some(name) {
        return Ok(Plan::nothing(format!("Key {name} makes group {group}'s new hashes already.")));
    }
    let owner = Owner { group: group.clone(), since: Some(now_for(group, &secrets)) };
    let (mut plan, record) = (Plan::new(), key_record(key, Some(&owner)));
    plan.step(format!("make the new hashes of group {group} with key {name}"), move |_| {
        store.update_key(name, &record)
    });
    Ok(plan)
}

/// Says, below a list, that its counts leave out the applications' hashes.
pub fn note_unseen_hashes(secrets: &Secrets) {
    if let Some(groups) = application::any_groups(secrets) {
        note!(
            "This host cannot see the hashes that the applications of {groups} store. To count \
             them by key and ROM,\npipe each table into `yescryptctl audit --stdin`."
        );
    }
}

struct Listed<'a> {
    name: &'a Name,
    id: String,
    /// `None` for an application's key that no account here uses.
    accounts: Option<usize>,
    makes_new_hashes: bool,
    group: Option<&'a str>,
}

pub fn list(format: Format) -> Result<()> {
    need_root()?;
    let Policy { config, secrets } = Policy::read();
    secrets.key_faults().iter().for_each(|why| note!("Warning: {why}"));
    let accounts = survey::survey(&secrets)?;
    let keys = secrets.keys().into_iter().map(|(name, key)| {
        let count = accounts.iter().filter(|it| Dependency::is(&it.hash.key, name)).count();
        let group = secrets.owner(name).map(|owner| owner.group.as_str());
        let in_use = group.map_or(config.key.as_ref(), |group| secrets.newest_key_of(group));
        let accounts = Some(count).filter(|&count| count > 0 || group.is_none());
        let (id, makes_new_hashes) = (key.id().to_string(), in_use == Some(name));
        Listed { name, id, accounts, makes_new_hashes, group }
    });
    if format.json {
        let entries = keys.map(|key| {
            json!({
                "name": key.name.to_string(),
                "id": key.id,
                "accounts": key.accounts,
                "in_policy": key.makes_new_hashes && key.group.is_none(),
                "group": key.group,
                "makes_new_hashes": key.makes_new_hashes,
            })
        });
        return output::json(&json!({ "keys": entries.collect::<Value>() }));
    }
    let rows = keys.map(|key| {
        [
            key.name.to_string(),
            key.id,
            key.accounts.map_or("unknown".into(), |count| count.to_string()),
            if key.makes_new_hashes { "yes" } else { "no" }.into(),
            key.group.unwrap_or("-").into(),
        ]
    });
    output::table(["NAME", "ID", "ACCOUNTS", "NEW HASHES", "GROUP"], rows)?;
    note_unseen_hashes(&secrets);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::convert::tests::site::{name, policy};

    #[test]
    fn only_a_groups_older_key_is_promoted() {
        let store = Store::holding(policy().secrets);
        let changes = |key| promote(&store, &name(key)).map(|plan| plan.changes().len());
        assert_eq!((changes("web"), changes("web2")), (Ok(1), Ok(0)));
        assert_eq!(changes("main").unwrap_err().kind, FaultKind::Invalid);
        assert_eq!(changes("typo").unwrap_err().kind, FaultKind::Absent);
    }

    #[test]
    fn a_key_that_is_here_gets_no_second_name() {
        let store = Store::holding(policy().secrets);
        let create = |byte| plan_new(&store, name("unused-name"), Key::new(&[byte; 32]).ok(), None);
        assert_eq!(create(9).unwrap().changes(), ["create key unused-name"]);
        assert!(create(4).is_err_and(|why| why.cause.ends_with("mail")));
    }

    #[test]
    fn a_new_key_is_its_groups_newest_even_if_the_clock_went_back() {
        let mut secrets = policy().secrets;
        let file = secrets.key_files.get_mut(&name("web2")).unwrap().get_mut().unwrap();
        file.as_mut().unwrap().1.as_mut().unwrap().since = Some(1 << 62);
        assert!(now_for("web", &secrets) > 1 << 62 && now_for("mail", &secrets) < 1 << 62);
    }
}
