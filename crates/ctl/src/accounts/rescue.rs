//! Who could still log in as an administrator if the ROM and the key were gone.

use std::collections::BTreeSet;

use nix::unistd::{Group, User};
use yescrypt_core::accounts::shadow::{self, PASSWD};
use yescrypt_core::policy::Policy;
use yescrypt_core::policy::config::Config;
use yescrypt_core::{Fault, Result, fault};
use yescrypt_protocol::Ageing;

use super::survey::{self, Account};
use crate::plan::Plan;
use crate::system::lines;
use crate::ui::output;

/// The names that passwd gives uid 0, and the members of sudo and wheel.
#[derive(Default)]
struct Privileged {
    roots: BTreeSet<Vec<u8>>,
    members: BTreeSet<Vec<u8>>,
}

impl Privileged {
    fn may_include(&self, name: &[u8]) -> bool {
        self.roots.contains(name) || self.members.contains(name)
    }

    /// A line with uid 0 does not count behind another of the same name.
    fn includes(&self, account: &Account) -> bool {
        account.uid == Some(0) || self.members.contains(&account.name[..])
    }
}

fn privileged() -> Privileged {
    let groups: Vec<Group> =
        ["sudo", "wheel"].iter().filter_map(|name| Group::from_name(name).ok()?).collect();
    let mut privileged = Privileged::default();
    let listed = groups.iter().flat_map(|group| &group.mem);
    privileged.members.extend(listed.map(|name| name.clone().into()));

    // A primary group lists no members.
    let is_theirs = |gid: Option<u32>| groups.iter().any(|group| Some(group.gid.as_raw()) == gid);
    let ids = |fields: &[&[u8]]| [2, 3].map(|at| shadow::number(fields.get(at)?));
    // Whoever calls this reads passwd too, and reports a failure.
    let _ = lines::in_parts(PASSWD.as_ref(), |text| {
        let shares = lines::on_all_cores(text, |share| {
            let all = shadow::records(share, None).map(|fields| (fields[0], ids(&fields)));
            all.filter(|&(_, [uid, gid])| uid == Some(0) || is_theirs(gid)).collect::<Vec<_>>()
        });
        for (name, [_, gid]) in shares.into_iter().flatten() {
            let list = if is_theirs(gid) { &mut privileged.members } else { &mut privileged.roots };
            list.insert(name.to_vec());
        }
    });
    privileged
}

/// Whether it could log in now with plain `crypt()`.
fn can_log_in(account: &Account, config: &Config) -> bool {
    let hash = &account.hash;
    if !hash.has_hash() || !hash.is_portable() || hash.locked || !hash.is_affordable(config) {
        return false;
    }
    if matches!(account.ageing, None | Some(Ageing::Inactive | Ageing::AccountExpired)) {
        return false;
    }
    let user = str::from_utf8(&account.name).ok().and_then(|name| User::from_name(name).ok()?);
    !user.is_some_and(|user| user.shell.ends_with("nologin") || user.shell.ends_with("false"))
}

/// The administrators who will still get in when the ROM or key is gone, or else the cure.
pub fn rescuers(accounts: &[Account], config: &Config) -> Result<String, String> {
    among(accounts, &privileged(), config)
}

fn among(accounts: &[Account], privileged: &Privileged, config: &Config) -> Result<String, String> {
    let chosen = accounts.iter().filter(|account| privileged.includes(account));
    let administrators: Vec<&[u8]> =
        chosen.filter(|account| can_log_in(account, config)).map(|it| &it.name[..]).collect();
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

fn nobody(cure: &str) -> Fault {
    fault!(Refused, "no administrator could log in if the ROM or key were lost").cure(cure)
}

/// The fault, if nobody could get in without the ROM and the key.
pub fn lack(accounts: &[Account], config: &Config) -> Option<Fault> {
    rescuers(accounts, config).err().map(|cure| nobody(&cure))
}

/// Warns if nobody could get in without the ROM and the key.
pub fn warn_if_no_rescuer(policy: &Policy, plan: &mut Plan<'_>) -> Result<()> {
    let privileged = privileged();
    let accounts = survey::survey_of(&policy.secrets, |name| privileged.may_include(name))?;
    among(&accounts, &privileged, &policy.config).err().inspect(|cure| plan.warn(nobody(cure)));
    Ok(())
}
