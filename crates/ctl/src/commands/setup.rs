//! `setup`: from a stock machine to a ROM and a key, by joining the plans of other commands.

use yescrypt_core::accounts::lock::AccountLock;
use yescrypt_core::policy::config::{self, Config, Rehash};
use yescrypt_core::secrets::{FileKind, Name, Secrets, no_site_key};
use yescrypt_core::size::Size;
use yescrypt_core::{Fault, Result, fault, files};
use yescrypt_protocol::Escaped;

use super::args::Setup;
use super::{key, seal};
use crate::accounts::description::{Dependency, Description};
use crate::accounts::{rescue, survey};
use crate::conf::{self, Settings};
use crate::pam::switch;
use crate::plan::Plan;
use crate::rom::build::LANES;
use crate::rom::create::{self, NewRom};
use crate::rom::load;
use crate::store::Store;
use crate::store::inventory::Inventory;
use crate::store::removed::{self, Item};
use crate::system::{boot, folders};
use crate::units::{self, Need};

const NEXT_STEPS: &str = "
This host is set up, and accounts move to the new policy as they log in.
Their passwords will depend on this host's secrets, so back those up now, and move the file
off this machine. Then protect the accounts that do not log in:

    yescryptctl export /run/yescrypt.secrets
    yescryptctl protect

`yescryptctl leave` goes back to pam_unix. That takes a login or a new password for each
account that has a ROM or a wrapped hash.";

/// The ROM and the key that this run creates, which a rollback takes away again.
#[derive(Clone)]
struct Created {
    rom: Option<Name>,
    key: Option<Name>,
}

pub fn plan<'a>(store: &'a Store, args: &'a Setup) -> Result<Plan<'a>> {
    let (secrets, mut config, mut plan) = (store.secrets(), Config::read(), Plan::new());
    secrets.unlisted.clone().map_or(Ok(()), Err)?;
    config.check()?;
    let switch = switch::enable()?;
    let sealing = match (args.seal, &args.tpm.tpm2_device, &args.tpm.tpm2_pcrs) {
        (Some(with), ..) => Some(seal::wanted(with, &args.tpm)?),
        (None, None, None) => None,
        (None, ..) => return Err(fault!(Invalid, "the --tpm2 options go only with `--seal tpm2`")),
    };
    let rom = choose_rom(args, &secrets, &config, &mut plan)?;
    let key = choose_key(args, &secrets, &config, &mut plan)?;
    let rom_name = rom.as_ref().map(|rom| rom.name.clone());
    let settings = change_config(&mut config, args, &rom_name, &key)?;
    check_site(&secrets, &config, &mut plan)?;
    let created = Created {
        rom: rom_name.filter(|name| !FileKind::Rom.path(name).exists()),
        key: Some(key).filter(|name| !FileKind::Key.path(name).exists()),
    };

    // The units come before the sealing, because one of them unseals at boot.
    enable_units(rom.is_some(), sealing.is_some() || store.is_sealed(), &mut plan);
    if let Some(sealing) = sealing {
        let sealing = seal::plan_sealing(store, sealing)?;
        let seals = !sealing.changes().is_empty();
        plan.join(sealing);
        if seals {
            plan.undo("unseal the secrets", || Err(units::stay_sealed()));
        }
    }
    if let Some(name) = created.key.clone() {
        plan.join(key::plan_new(store, name.clone(), None, None)?);
        created.undo(store, Item::Key, name, &mut plan);
    }
    if let Some(rom) = rom {
        plan.join(create::plan(store, rom)?);
    }
    if let Some(name) = created.rom.clone() {
        created.undo(store, Item::Rom, name, &mut plan);
    }
    write_config(store, settings, created, &mut plan);
    plan.join(switch);
    start_rehashing(&config, &mut plan);

    if plan.changes().is_empty() {
        plan.say("Nothing to do: this host is set up already.");
    } else {
        plan.advise(NEXT_STEPS);
    }
    Ok(plan)
}

/// The ROM to make or adopt, if there is to be one.
fn choose_rom(
    args: &Setup,
    secrets: &Secrets,
    config: &Config,
    plan: &mut Plan<'_>,
) -> Result<Option<NewRom>> {
    if args.rom_size == Some(Size(0)) {
        return Ok(None);
    }
    let here: Vec<&Name> = secrets.recipe_files.keys().collect();
    let name = choose_name(args, Item::Rom, &here, &config.rom, plan)?;
    // An existing ROM keeps its shape, so that setup can adopt an imported one.
    let existing = secrets.recipe(&name).ok();
    let lanes = existing.map_or(LANES, |recipe| recipe.lanes);
    match args.rom_size.or(existing.map(|recipe| Size(recipe.shape.bytes()))) {
        Some(size) => Ok(Some(NewRom { name, size, seed: None, lanes, shm_key: None })),
        None if here.is_empty() && !secrets.key_files.is_empty() => Ok(None),
        None if config.rom.as_ref() == Some(&name) && args.name.is_none() => {
            Err(missing(Item::Rom, &name))
        }
        None => Err(fault!(Invalid, "this host has no ROM named {name} to adopt")
            .cure("give --rom-size, such as 4G, or `none` for a key alone")),
    }
}

fn choose_key(
    args: &Setup,
    secrets: &Secrets,
    config: &Config,
    plan: &mut Plan<'_>,
) -> Result<Name> {
    let mut here: Vec<&Name> = secrets.key_files.keys().collect();
    here.retain(|name| secrets.group_of(name).is_none());
    let name = match &args.key {
        Some(name) => secrets.key(name).map(|_| name.clone())?,
        None => choose_name(args, Item::Key, &here, &config.key, plan)?,
    };
    if let Some(group) = secrets.group_of(&name) {
        return Err(no_site_key(&name, &group));
    }
    let unused = here.iter().filter(|other| config.key.as_ref() != Some(other));
    let unused: Vec<String> = unused.map(ToString::to_string).collect();
    if !here.contains(&&name) && !unused.is_empty() {
        plan.warn(format_args!(
            "key {name} is new, so no other host has it. To use one that is here ({}), run \
             `yescryptctl setup --key NAME`",
            unused.join(", ")
        ));
    }
    Ok(name)
}

/// The name of the ROM or the key: as asked, as in the policy, the only one `here`, or `main`.
fn choose_name(
    args: &Setup,
    item: Item,
    here: &[&Name],
    in_policy: &Option<Name>,
    plan: &mut Plan<'_>,
) -> Result<Name> {
    match (&args.name, in_policy, here) {
        (Some(asked), ..) => Ok(asked.clone()),
        (None, Some(name), _) => {
            if !here.contains(&name) {
                plan.refuse(missing(item, name));
            }
            Ok(name.clone())
        }
        (None, None, [only]) => Ok((*only).clone()),
        (None, None, _) => "main".parse(),
    }
}

fn missing(item: Item, name: &Name) -> Fault {
    let path = item.kinds()[0].path(name);
    let fault = fault!(Absent, "the policy names {}, which is missing", path.display());
    match removed::find(item, name, None) {
        Ok(_) => fault.cure(format_args!("run `{} restore {name}`", item.command())),
        Err(_) => fault.cure("run `yescryptctl import`, or give a new --name"),
    }
}

/// Applies the arguments to `config`, and gives the settings that must be written for that.
fn change_config(
    config: &mut Config,
    args: &Setup,
    rom: &Option<Name>,
    key: &Name,
) -> Result<Settings> {
    let mut settings = Vec::new();
    if config.rom != *rom {
        settings.push(("rom", rom.as_ref().map_or("none".into(), Name::to_string)));
    }
    if config.key.as_ref() != Some(key) {
        settings.push(("key", key.to_string()));
    }
    let before = config.portable_users.len();
    for user in &args.portable_user {
        check_account(user)?;
        if !config.is_portable(user.as_bytes()) {
            config.portable_users.push(user.clone());
        }
    }
    if config.portable_users.len() > before {
        settings.push(("portable_users", config.portable_users.join(", ")));
    }
    if args.rescue_without_password && !config.rescue_without_password {
        config.rescue_without_password = true;
        settings.push(("rescue_without_password", "yes".into()));
    }
    settings.iter().try_for_each(|(key, _)| conf::check_settable(config, key))?;
    Ok(settings)
}

fn check_account(user: &str) -> Result<()> {
    // What is written must read back as this one name, and as nothing else.
    let read_back = Config::parse(format!("portable_users = {user}").as_bytes());
    let is_one_name = read_back.portable_users == [user]
        && read_back.sources.len() == 1
        && read_back.faults.is_empty();
    if !is_one_name || !nix::unistd::User::from_name(user).is_ok_and(|found| found.is_some()) {
        return Err(fault!(Absent, "there is no account named {}", Escaped(user.as_bytes())));
    }
    Ok(())
}

/// Refuses if the new policy could lock someone out.
fn check_site(secrets: &Secrets, config: &Config, plan: &mut Plan<'_>) -> Result<()> {
    let accounts = survey::survey(secrets)?;
    rescue::lack(&accounts, config).inspect(|why| plan.refuse(why));
    if let Some(users) = survey::named(&accounts, Description::is_stranded) {
        plan.refuse(format_args!(
            "these accounts need a ROM or key that this host lacks: {users}; first bring it back \
             with `yescryptctl import`, or if it was set aside, `key restore` or `rom restore`"
        ));
    }
    rescue::portable_in_name_only(&accounts, config).inspect(|why| plan.warn(why));
    switch::refuse_beyond_reach(plan)
}

fn enable_units(has_rom: bool, is_sealed: bool, plan: &mut Plan<'_>) {
    let need = if has_rom || is_sealed { Need::Vital } else { Need::Useful };
    units::enable(boot::LOADER, "load ROMs at boot", need, plan);
    if has_rom {
        units::enable(boot::WATCHER, "repair damaged ROMs", Need::Useful, plan);
    }
    units::enable(boot::SERVICE, "serve confined programs", Need::Useful, plan);
}

fn write_config<'a>(store: &'a Store, settings: Settings, created: Created, plan: &mut Plan<'a>) {
    if settings.is_empty() {
        return;
    }
    plan.step(conf::describe(&settings), move |outcome| {
        let old = files::read(config::PATH.as_ref())?;
        conf::set(&settings)?;
        outcome.undo(format!("put {} back", config::PATH), move || {
            let _lock = created.lock_if_unused(store)?;
            match old {
                Some(text) => files::replace(config::PATH.as_ref(), &text, 0o644),
                None => folders::remove(config::PATH),
            }
        });
        Ok(())
    });
}

/// This comes last, because once an account has moved there is no going back.
fn start_rehashing(config: &Config, plan: &mut Plan<'_>) {
    if config.rehash == Rehash::Yes {
        return;
    }
    if let Err(why) = conf::check_settable(config, "rehash") {
        return plan.warn(why);
    }
    plan.step("set `rehash = yes`", |_| conf::set(&[("rehash", "yes".into())]))
        .on_failure(|why, outcome| outcome.fail(why));
}

impl Created {
    /// Holds off password changes, or fails if a password has come to depend on the new secrets.
    fn lock_if_unused(&self, store: &Store) -> Result<Option<AccountLock>> {
        let lock = store.lock_accounts()?;
        let needs = |need: &Option<Dependency>, name: &Option<Name>| {
            name.as_ref().is_some_and(|name| Dependency::is(need, name))
        };
        let is_user =
            |hash: &Description| needs(&hash.rom, &self.rom) || needs(&hash.key, &self.key);
        match survey::named(&survey::survey(&store.secrets())?, is_user) {
            Some(users) => Err(fault!(Refused, "these accounts need the new ROM or key: {users}")),
            None => Ok(lock),
        }
    }

    fn undo<'a>(&self, store: &'a Store, item: Item, name: Name, plan: &mut Plan<'a>) {
        let created = self.clone();
        plan.undo(format!("set {item} {name} aside"), move || {
            let _lock = created.lock_if_unused(store)?;
            if item == Item::Rom {
                load::release(store.secrets().recipe(&name)?)?;
            }
            store.set_aside(item, &name).map(drop)
        });
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::commands::args::{Cli, Command};
    use crate::convert::tests::site::name;

    fn args(line: &str) -> Setup {
        let words = ["yescryptctl", "setup"].into_iter().chain(line.split_whitespace());
        let Command::Setup(args) = Cli::parse_from(words).command else { unreachable!() };
        args
    }

    #[test]
    fn the_name_is_the_one_asked_for_or_the_policys_or_the_only_one() {
        let (old, other) = (name("old"), name("other"));
        let chosen = |line, here: &[&Name], in_policy: Option<&Name>| {
            let (in_policy, mut plan) = (in_policy.cloned(), Plan::new());
            let name = choose_name(&args(line), Item::Key, here, &in_policy, &mut plan).unwrap();
            format!("{name}{}", if plan.refusals().is_empty() { "" } else { ", refused" })
        };
        assert_eq!(chosen("--name new", &[&old], Some(&old)), "new");
        assert_eq!(chosen("", &[&old, &other], Some(&other)), "other");
        assert_eq!(chosen("", &[&old], None), "old");
        assert_eq!(chosen("", &[&old, &other], None), "main");
        assert_eq!(chosen("", &[&old], Some(&other)), "other, refused");
    }

    #[test]
    fn only_what_differs_is_written_and_never_under_a_drop_in() {
        let mut config = Config::parse(b"rom = main\nkey = main\n");
        let settings = |config: &Config, rom: Option<&str>, key| {
            change_config(&mut config.clone(), &args(""), &rom.map(name), &name(key))
        };
        assert_eq!(settings(&config, Some("main"), "main"), Ok(Vec::new()));
        let both = vec![("rom", "none".into()), ("key", "next".into())];
        assert_eq!(settings(&config, None, "next"), Ok(both));
        config.sources.insert("key".into(), format!("{}/fleet.conf", config::DROP_INS).into());
        assert!(settings(&config, None, "next").unwrap_err().cause.contains("fleet.conf"));
        assert!(settings(&config, None, "main").is_ok());
    }
}
