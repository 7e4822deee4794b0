//! The local accounts, and who among them could come to the rescue.

use std::collections::{HashMap, HashSet};

use nix::unistd::{Group, User};
use yescrypt_host::accounts::ageing::{self, Dates};
use yescrypt_host::accounts::lookup::is_shadowed;
use yescrypt_host::accounts::shadow::{self, PASSWD, SHADOW};
use yescrypt_host::policy::config::Config;
use yescrypt_host::secrets::Secrets;
use yescrypt_host::{Fault, Result, fault, files};
use yescrypt_protocol::Ageing;

use super::description::Description;
use super::directory;
use super::secrets::inventory::Inventory;
use crate::ui::{Steps, output};

pub struct Account {
    pub name: Vec<u8>,
    /// `None` for an account in a directory.
    pub uid: Option<u32>,
    pub hash: Description,
    /// `None` if the C library cannot read its line in shadow, so that it cannot log in.
    dates: Option<Dates>,
}

/// Every account in passwd, in order.
pub fn survey(secrets: &Secrets) -> Result<Vec<Account>> {
    // A key may have several names. With all of them open, the first is the one that is found.
    secrets.keys();
    let passwd = files::read(PASSWD.as_ref())?.unwrap_or_default();
    let shadow = files::read(SHADOW.as_ref())?.unwrap_or_default();
    let mut entries = HashMap::new();
    for line in shadow::shadow_lines(&shadow, None) {
        entries.entry(line.name).or_insert((line.hash, Some(line.dates)));
    }
    // A malformed line can be repaired, as long as what its hash needs is still there.
    for fields in shadow::records(&shadow, None) {
        let hash = fields.get(1).map_or(&b""[..], |hash| hash.trim_ascii());
        entries.entry(fields[0]).or_insert((hash, None));
    }
    let mut seen = HashSet::new();
    let lines = shadow::passwd_lines(&passwd, None).filter(|line| seen.insert(line.name));
    let accounts = lines.map(|line| {
        let entry = entries.get(line.name).filter(|_| is_shadowed(line.name, line.hash));
        // System accounts often have no line in shadow, and need none.
        let is_a_person = line.uid == 0 || (1000..65534).contains(&line.uid);
        let lacks_its_line = is_a_person && is_shadowed(line.name, line.hash);
        let dates = (!lacks_its_line).then(Dates::default);
        let (field, dates) = entry.copied().unwrap_or((line.hash, dates));
        Account {
            name: line.name.to_vec(),
            uid: Some(line.uid),
            hash: Description::of(secrets, field),
            dates,
        }
    });
    Ok(accounts.collect())
}

/// The accounts in directories that have a hash which NSS shows, and no local namesake.
pub fn in_directories(secrets: &Secrets, local: &[Account]) -> Result<Vec<Account>> {
    let text = directory::lines()?;
    let mut seen: HashSet<&[u8]> = local.iter().map(|account| &account.name[..]).collect();
    let mut accounts = Vec::new();
    for fields in shadow::records(&text, None).filter(|fields| fields.len() > 1) {
        let hash = Description::of(secrets, fields[1]);
        if hash.has_hash() && seen.insert(fields[0]) {
            let dates = Some(Dates::default());
            accounts.push(Account { name: fields[0].to_vec(), uid: None, hash, dates });
        }
    }
    Ok(accounts)
}

/// Every account that a command could lock out. It refuses if it cannot see them all.
pub fn everyone(secrets: &Secrets, steps: Steps) -> Result<Vec<Account>> {
    let mut accounts = survey(secrets)?;
    match in_directories(secrets, &accounts) {
        Ok(others) => accounts.extend(others),
        Err(why) => steps.refuse(format_args!("cannot tell who would be locked out: {why}"))?,
    }
    Ok(accounts)
}

/// The names of the accounts whose hash is of some kind, if there are any.
pub fn named(accounts: &[Account], which: impl Fn(&Description) -> bool) -> Option<String> {
    let chosen = accounts.iter().filter(|account| which(&account.hash));
    output::any_names(chosen.map(|account| &account.name[..]))
}

/// The names of the accounts whose line in shadow is malformed or missing, if there are any.
pub fn malformed(accounts: &[Account]) -> Option<String> {
    let chosen = accounts.iter().filter(|account| account.dates.is_none());
    output::any_names(chosen.map(|account| &account.name[..]))
}

/// Root and the members of sudo and wheel who could log in now with plain `crypt()`.
fn administrators<'a>(accounts: &'a [Account], config: &Config) -> Vec<&'a [u8]> {
    let groups: Vec<Group> =
        ["sudo", "wheel"].iter().filter_map(|name| Group::from_name(name).ok()?).collect();
    let mut members: HashSet<Vec<u8>> =
        groups.iter().flat_map(|group| &group.mem).map(|name| name.clone().into()).collect();
    // A primary group lists no members.
    let passwd = files::read(PASSWD.as_ref()).ok().flatten().unwrap_or_default();
    let gids: Vec<Vec<u8>> = groups.iter().map(|group| group.gid.to_string().into()).collect();
    let primary = shadow::records(&passwd, None)
        .filter(|fields| gids.iter().any(|gid| fields.get(3) == Some(&&gid[..])));
    members.extend(primary.map(|fields| fields[0].to_vec()));

    let can_log_in = |account: &&Account| {
        let ageing = account.dates.map(|dates| dates.state(b"", ageing::today()).ageing);
        let shell =
            str::from_utf8(&account.name).ok().and_then(|name| User::from_name(name).ok()?);
        account.hash.has_hash()
            && account.hash.is_portable()
            && !account.hash.locked
            && account.hash.is_affordable(config)
            && !matches!(ageing, None | Some(Ageing::Inactive | Ageing::AccountExpired))
            && !shell.is_some_and(|user| {
                user.shell.ends_with("nologin") || user.shell.ends_with("false")
            })
    };
    let privileged =
        accounts.iter().filter(|account| account.uid == Some(0) || members.contains(&account.name));
    privileged.filter(can_log_in).map(|account| &account.name[..]).collect()
}

/// The administrators who will still get in when the ROM or key is gone, or else the cure.
pub fn rescuers(accounts: &[Account], config: &Config) -> Result<String, String> {
    let administrators = administrators(accounts, config);
    let staying: Vec<&[u8]> =
        administrators.iter().copied().filter(|name| config.is_portable(name)).collect();
    match (&staying[..], &administrators[..]) {
        ([_, ..], _) => Ok(output::names(staying)),
        _ if config.rescue_without_password => Ok("an administrator who needs no password".into()),
        (_, []) => {
            Err("give root a password with `passwd root`, and keep root in portable_users. If an \
             administrator gets in with no password, as by an SSH key, say so with `setup \
             --rescue-without-password`"
                .into())
        }
        (_, others) => Err(format!(
            "give root a password, or add one of these to portable_users (setup takes \
             --portable-user): {}",
            output::names(others.iter().copied())
        )),
    }
}

/// The portable users whose hash is not portable, with the cure, if there are any.
pub fn portable_in_name_only(accounts: &[Account], config: &Config) -> Option<Fault> {
    let wrong = accounts
        .iter()
        .filter(|account| config.is_portable(&account.name) && !account.hash.is_portable());
    let users = output::any_names(wrong.map(|account| &account.name[..]))?;
    Some(
        fault!(Refused, "these portable users still need a ROM or key: {users}")
            .cure("set their passwords again with `passwd`"),
    )
}

/// Warns if nobody could get in without the ROM and the key.
pub fn warn_if_no_rescuer(secrets: &Secrets, config: &Config) -> Result<()> {
    if let Err(cure) = rescuers(&survey(secrets)?, config) {
        output::note!(
            "Warning: no administrator could log in if the ROM or key were lost; {cure}."
        );
    }
    Ok(())
}
