//! `key create --group` and `key promote`: the keys of applications.

use std::path::Path;

use yescrypt_core::accounts::groups::{self, GROUP};
use yescrypt_core::secrets::{FileKind, Name, Owner, Secrets};
use yescrypt_core::{Result, fault, files};

use super::key;
use crate::conf;
use crate::plan::Plan;
use crate::store::Store;
use crate::store::records::key_fields;
use crate::store::writer::{SecretsWriter, microseconds_now};
use crate::ui::{Steps, say};

/// Later than the group's other keys, even if the clock has been set back.
fn now_for(group: &str, secrets: &Secrets) -> u64 {
    let newest = secrets.newest_key_of(group).and_then(|name| secrets.owner(name)?.since);
    microseconds_now().max(newest.map_or(0, |since| since.saturating_add(1)))
}

pub fn create(
    name: &Name,
    key_file: Option<&Path>,
    group: String,
    standby: bool,
    steps: Steps,
) -> Result<()> {
    let writer = SecretsWriter::open(steps)?;
    // The service must not wait for a directory, which may itself be waiting for the service.
    if groups::gid(&files::read(GROUP.as_ref())?.unwrap_or_default(), &group).is_none() {
        let fault = fault!(Absent, "{GROUP} has no group named {group}");
        return Err(fault.cure(format_args!("`groupadd --system {group}` makes it")));
    }
    if conf::trusted(steps)?.key.as_ref() == Some(name) {
        return Err(fault!(Refused, "the policy names key {name}").cure("choose another name"));
    }
    let since = (!standby).then(|| now_for(&group, &writer.secrets()));
    key::create(&writer, name, key_file, Some(&Owner { group, since }), steps)?;
    if !steps.dry_run {
        let next = match standby {
            true => format!("import it on every server, then run `yescryptctl key promote {name}`"),
            false => "and see yescryptd(8) for how to switch the service on".into(),
        };
        say!("Back it up with `yescryptctl export FILE`, {next}.");
    }
    Ok(())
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
    let (mut plan, fields) = (Plan::new(), key_fields(key, Some(&owner)));
    plan.step(format!("make the new hashes of group {group} with key {name}"), move |_| {
        store.rewrite(FileKind::Key, name, &fields)
    });
    Ok(plan)
}
