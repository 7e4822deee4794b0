//! The `key` commands.

use std::path::Path;

use serde_json::{Value, json};
use yescrypt_core::policy::Policy;
use yescrypt_core::secrets::records::parse_key;
use yescrypt_core::secrets::{FileKind, Lookup, Name, Owner, Secrets};
use yescrypt_core::{FaultKind, Result, fault, sys};
use yescrypt_rom::Key;

use super::args::{Format, Remove, Restore};
use crate::accounts::description::Dependency;
use crate::accounts::survey;
use crate::conf;
use crate::custody::merge::{Age, merge};
use crate::store::export::Export;
use crate::store::inventory::Inventory;
use crate::store::records::key_fields;
use crate::store::writer::{KEY_FILES, SecretsWriter};
use crate::system::process::need_root;
use crate::ui::{Steps, input, note, output, say};

pub fn exists(name: &Name) -> bool {
    FileKind::Key.path(name).exists()
}

/// What `--if-missing` does for a key that is here.
pub fn confirm(name: &Name, group: Option<&str>) -> Result<()> {
    let secrets = Secrets::read();
    let is_damaged = secrets.key(name).is_err_and(|why| why.kind != FaultKind::Sealed);
    let owner = secrets.group_of(name);
    // A damaged file may have lost its group.
    if owner.as_deref() != group && (owner.is_some() || !is_damaged) {
        let whose = owner.map_or("is a site key".into(), |it| format!("belongs to group {it}"));
        return Err(fault!(Refused, "key {name} is here, but {whose}").cure("choose another name"));
    }
    say!("Key {name} is here already.");
    Ok(())
}

pub fn create_command(name: &Name, key_file: Option<&Path>, steps: Steps) -> Result<()> {
    create(&SecretsWriter::open(steps)?, name, key_file, None, steps)?;
    if !steps.dry_run {
        say!("Back it up with `yescryptctl export FILE`, then run `yescryptctl key apply {name}`.");
    }
    Ok(())
}

pub fn create(
    writer: &SecretsWriter,
    name: &Name,
    key_file: Option<&Path>,
    owner: Option<&Owner>,
    steps: Steps,
) -> Result<()> {
    if exists(name) {
        return Err(fault!(Refused, "a key named {name} exists")
            .cure("choose another name, or give --if-missing"));
    }
    let key = match key_file {
        Some(path) => input::key_file(path)?,
        None => Key::new(&**sys::random()?)?,
    };
    if let Lookup::Present((twin, _)) = writer.secrets().find_key(key.id()) {
        return Err(fault!(Refused, "that is the same key as {twin}"));
    }
    steps.run(format_args!("create key {name}"), || {
        writer.write(FileKind::Key, name, &key_fields(&key, owner))
    })
}

pub fn remove(args: &Remove) -> Result<()> {
    let (name, steps, removal) = (&args.name, args.caution.steps(), args.removal("key", KEY_FILES));
    let writer = SecretsWriter::open(steps)?;
    if args.if_present && !removal.exists() {
        say!("There is no key named {name}.");
        return Ok(());
    }
    let _lock = writer.lock_accounts()?;
    let accounts = survey::everyone(&writer.secrets(), steps)?;
    if removal.is_live() {
        let cure = "run `yescryptctl key apply` with another key or --none";
        if let Some(users) = survey::named(&accounts, |hash| Dependency::is(&hash.key, name)) {
            steps.refuse(format_args!(
                "these accounts need key {name} to log in: {users}; {cure}"
            ))?;
        }
        if let Some(group) = writer.secrets().group_of(name) {
            steps.refuse(format_args!(
                "this host cannot see whether group {group} still has hashes under key {name}; \
                 move them with `yescryptctl key apply --stdin`"
            ))?;
        }
        if conf::trusted(steps)?.key.as_ref() == Some(name) {
            steps.refuse(format_args!("new hashes use key {name}; {cure}"))?;
        }
    }
    removal.run(&writer, &accounts, steps)
}

pub fn restore(args: &Restore) -> Result<()> {
    let steps = args.dry_run.steps();
    let writer = SecretsWriter::open(steps)?;
    let Some(files) = args.set_aside("key", KEY_FILES)? else { return Ok(()) };
    let key = files.read(FileKind::Key, parse_key)?.into();
    let keys = vec![(args.name.clone(), key, files.read(FileKind::Key, Owner::parse)?)];
    merge(&writer, Export { roms: Vec::new(), keys }, Age::Youngest, steps)?;
    if steps.dry_run { Ok(()) } else { writer.destroy(files.existing(KEY_FILES)) }
}

pub fn list(format: Format) -> Result<()> {
    need_root()?;
    let Policy { config, secrets } = Policy::read();
    secrets.key_faults().iter().for_each(|why| note!("Warning: {why}"));
    let accounts = survey::survey(&secrets)?;
    let keys = secrets.keys().into_iter().map(|(name, key)| {
        let users =
            accounts.iter().filter(|account| Dependency::is(&account.hash.key, name)).count();
        let group = secrets.owner(name).map(|owner| owner.group.as_str());
        let in_use = group.map_or(config.key.as_ref(), |group| secrets.newest_key_of(group));
        (name.to_string(), key.id().to_string(), users, in_use == Some(name), group)
    });
    if format.json {
        let entries = keys.map(|(name, id, users, used, group)| {
            json!({
                "name": name,
                "id": id,
                "accounts": users,
                "in_policy": used && group.is_none(),
                "group": group,
                "makes_new_hashes": used,
            })
        });
        return output::json(&json!({ "keys": entries.collect::<Value>() }));
    }
    let rows = keys.map(|(name, id, users, used, group)| {
        let used = if used { "yes" } else { "no" };
        [name, id, users.to_string(), used.into(), group.unwrap_or("-").into()]
    });
    output::table(["NAME", "ID", "ACCOUNTS", "NEW HASHES", "GROUP"], rows)
}
