//! `setup`: from a stock machine to a ROM and a key.

use yescrypt_core::policy::config::{self, Config, Rehash};
use yescrypt_core::secrets::{FileKind, Name, Secrets, no_site_key};
use yescrypt_core::size::Size;
use yescrypt_core::{Bytes, Result, fault, files};

use super::args::Setup;
use super::key;
use crate::accounts::description::{Dependency, Description};
use crate::accounts::rescue;
use crate::accounts::survey;
use crate::conf;
use crate::custody::sealing::seal;
use crate::pam::stacks::Stacks;
use crate::pam::{findings, switch};
use crate::plan::Plan;
use crate::rom::build::LANES;
use crate::rom::create::{self, NewRom};
use crate::rom::load;
use crate::store::inventory::Inventory;
use crate::store::sealed::method;
use crate::store::writer::{KEY_FILES, ROM_FILES, SecretsWriter};
use crate::system::boot;
use crate::system::installation;
use crate::ui::{Steps, journal, note, say};

/// What this run has changed so far.
#[derive(Default)]
struct Changes {
    rom: Option<Name>,
    key: Option<Name>,
    units: Vec<&'static str>,
    /// The configuration's old text, if it had any.
    config: Option<Option<Bytes>>,
}

impl Changes {
    fn is_empty(&self) -> bool {
        self.rom.is_none() && self.key.is_none() && self.units.is_empty() && self.config.is_none()
    }

    /// Each change stands on the earlier ones, so this stops at the first that must stay.
    fn roll_back(self, writer: &SecretsWriter) -> Result<()> {
        let _lock = writer.lock_accounts()?;
        check_unused(&writer.secrets(), &self.rom, &self.key)?;
        match self.config {
            Some(Some(text)) => files::replace(config::PATH.as_ref(), &text, 0o644)?,
            Some(None) => writer.destroy([config::PATH.into()])?,
            None => (),
        }
        for unit in self.units {
            boot::systemctl("disable", unit)?;
        }
        if let Some(name) = &self.key {
            writer.set_aside(KEY_FILES, name)?;
        }
        if let Some(name) = &self.rom {
            load::release(writer.secrets().recipe(name)?)?;
            writer.set_aside(ROM_FILES, name)?;
        }
        Ok(())
    }
}

pub fn run(args: &Setup) -> Result<()> {
    let steps = args.caution.steps();
    let writer = SecretsWriter::open(steps)?;
    let mut changes = Changes::default();
    if let Err(why) = set_up(&writer, args, &mut changes) {
        if steps.dry_run || changes.is_empty() {
            return Err(why);
        }
        // To unseal would put the secrets on the disk.
        let mut what = "roll all that back".to_owned();
        if args.seal.is_some() && method::path().exists() {
            changes.units.retain(|unit| *unit != boot::LOADER);
            what += &format!(", except the sealing and {}, which unseals at boot", boot::LOADER);
        }
        return match steps.run(what, || changes.roll_back(&writer)) {
            Ok(()) => Err(why.within("setup was rolled back")),
            Err(worse) => Err(fault!(System, "{why}; and the rollback stopped: {worse}")
                .cure("see `yescryptctl status`")),
        };
    }
    if !journal::has_changes() {
        say!("Nothing to do: this host is set up already.");
    } else if !steps.dry_run {
        if let Some(why) = findings::history(&Stacks::read()?) {
            note!("Warning: {why}.");
        }
        say!("{NEXT_STEPS}");
    }
    Ok(())
}

const NEXT_STEPS: &str = "
Accounts move to the new policy as they log in.
Leaving will take `yescryptctl key apply --none`, and a login or a new password for each
account that has a ROM or a wrapped hash.
Without this host's secrets, their passwords can never be checked again. So back up now,
move that file off this machine, and then protect the accounts that do not log in:

    yescryptctl export /run/yescrypt.secrets
    yescryptctl protect";

/// The ROM to make or adopt, if there is to be one.
fn choose_rom(args: &Setup, secrets: &Secrets, config: &Config) -> Result<Option<NewRom>> {
    if args.rom_size == Some(Size(0)) {
        return Ok(None);
    }
    let name = choose_name(args, FileKind::Rom, secrets.recipe_files.keys(), &config.rom)?;
    // An existing ROM keeps its shape, so that setup can adopt an imported one.
    let existing = secrets.recipe(&name).ok();
    let lanes = existing.map_or(LANES, |recipe| recipe.lanes);
    match args.rom_size.or(existing.map(|recipe| Size(recipe.shape.bytes()))) {
        Some(size) => Ok(Some(NewRom { name, size, seed: None, lanes, shm_key: None })),
        None if secrets.recipe_files.is_empty() && !secrets.key_files.is_empty() => Ok(None),
        None => Err(fault!(Invalid, "this host has no ROM named {name} to adopt")
            .cure("give --rom-size, such as 4G, or `none` for a key alone")),
    }
}

fn set_up(writer: &SecretsWriter, args: &Setup, changes: &mut Changes) -> Result<()> {
    let (steps, secrets) = (args.caution.steps(), writer.secrets());
    secrets.unlisted.clone().map_or(Ok(()), Err)?;
    let mut config = Config::read();
    config.check()?;
    installation::check()?;
    let portable_users = add_portable_users(&mut config, &args.portable_user)?;
    let rom = choose_rom(args, &secrets, &config)?;
    let site_keys = secrets.key_files.keys().filter(|name| secrets.group_of(name).is_none());
    let key_name = match &args.key {
        Some(name) => secrets.key(name).map(|_| name.clone())?,
        None => choose_name(args, FileKind::Key, site_keys.clone(), &config.key)?,
    };
    if let Some(group) = secrets.group_of(&key_name) {
        return Err(no_site_key(&key_name, &group));
    }
    let says_rescue = args.rescue_without_password && !config.rescue_without_password;
    config.rescue_without_password |= says_rescue;
    let mut switch = switch::enable()?;
    check_site(&secrets, &config, steps)?;

    let mut settings = Vec::new();
    let rom_name = rom.as_ref().map(|rom| rom.name.clone());
    if config.rom != rom_name {
        settings.push(("rom", rom_name.map_or("none".into(), |name| name.to_string())));
    }
    if config.key.as_ref() != Some(&key_name) {
        settings.push(("key", key_name.to_string()));
    }
    settings.extend(portable_users.map(|users| ("portable_users", users)));
    settings.extend(says_rescue.then(|| ("rescue_without_password", "yes".into())));
    settings.iter().try_for_each(|(key, _)| conf::check_settable(&config, key))?;

    let sealing = match (args.seal, &args.tpm.tpm2_device, &args.tpm.tpm2_pcrs) {
        (Some(with), ..) => Some(super::seal::method(with, &args.tpm)?),
        (None, None, None) => None,
        (None, ..) => return Err(fault!(Invalid, "the --tpm2 options go only with `--seal tpm2`")),
    };

    // Before sealing, since the loader is what unseals at boot.
    enable_units(rom.is_some(), sealing.is_some() || method::path().exists(), steps, changes)?;
    if let Some(method) = &sealing {
        seal::seal(writer, method, steps)?;
    }

    if !FileKind::Key.path(&key_name).exists() {
        let unused = site_keys.filter(|name| config.key.as_ref() != Some(name));
        if let Some(unused) = unused.map(Name::to_string).reduce(|list, name| list + ", " + &name) {
            note!(
                "Warning: key {key_name} is new, so no other host has it. To use one that is here \
                 ({unused}), run `yescryptctl setup --key NAME`."
            );
        }
        key::create(writer, &key_name, None, None, steps)?;
        changes.key = Some(key_name.clone());
    }

    if let Some(rom) = &rom
        && create::create(writer, rom, steps)?
    {
        changes.rom = Some(rom.name.clone());
    }

    if !settings.is_empty() {
        let old_text = files::read(config::PATH.as_ref())?;
        let lines: Vec<String> =
            settings.iter().map(|(key, value)| format!("`{key} = {value}`")).collect();
        steps.run(format_args!("set {} in {}", lines.join(" and "), config::PATH), || {
            conf::set(&settings)
        })?;
        changes.config = Some(old_text);
    }

    // This comes last, because once an account has moved there is no going back.
    if config.rehash != Rehash::Yes {
        match conf::check_settable(&config, "rehash") {
            Ok(()) => {
                _ = switch.step("set `rehash = yes`", |_| conf::set(&[("rehash", "yes".into())]))
            }
            Err(why) => switch.warn(why),
        }
    }
    steps.carry_out(switch).map(drop)
}

fn enable_units(has_rom: bool, is_sealed: bool, steps: Steps, changes: &mut Changes) -> Result<()> {
    for (unit, purpose) in [
        (boot::LOADER, "load ROMs at boot"),
        (boot::WATCHER, "repair damaged ROMs"),
        (boot::SERVICE, "serve confined programs"),
    ] {
        if boot::is_enabled(unit) || unit == boot::WATCHER && !has_rom {
            continue;
        }
        let what = format!("enable {unit} to {purpose}");
        match steps.run(what, || boot::systemctl("enable", unit)) {
            Ok(()) => changes.units.push(unit),
            Err(why) if unit == boot::LOADER && (has_rom || is_sealed) => {
                steps.refuse(format_args!(
                    "{why}; have your init system run `yescryptctl rom load` before logins"
                ))?
            }
            Err(why) => note!("Warning: nothing will {purpose}: {why}."),
        }
    }
    Ok(())
}

/// The name of the ROM or the key: as asked, as in the policy, the only one `here`, or `main`.
fn choose_name<'a>(
    args: &Setup,
    kind: FileKind,
    here: impl Iterator<Item = &'a Name>,
    in_policy: &Option<Name>,
) -> Result<Name> {
    if let Some(asked) = &args.name {
        return Ok(asked.clone());
    }
    let here: Vec<&Name> = here.collect();
    if let Some(name) = in_policy {
        if !here.contains(&name) {
            args.caution.steps().refuse(format_args!(
                "the policy names {}, which is missing; run `yescryptctl import`, or give a new \
                 --name",
                kind.path(name).display()
            ))?;
        }
        return Ok(name.clone());
    }
    if let [only] = here[..] { Ok(only.clone()) } else { "main".parse() }
}

/// The refusals that can be made before anything is changed.
fn check_site(secrets: &Secrets, config: &Config, steps: Steps) -> Result<()> {
    let accounts = survey::survey(secrets)?;
    if let Err(cure) = rescue::rescuers(&accounts, config) {
        steps.refuse(format_args!(
            "no administrator could log in if the ROM or key were lost; {cure}"
        ))?;
    }
    if let Some(users) = survey::named(&accounts, Description::is_stranded) {
        steps.refuse(format_args!(
            "these accounts need a ROM or key that this host lacks: {users}; run `yescryptctl \
             import` first"
        ))?;
    }
    rescue::portable_in_name_only(&accounts, config).inspect(|why| note!("Warning: {why}."));
    let mut plan = Plan::new();
    switch::refuse_beyond_reach(&mut plan)?;
    steps.carry_out(plan).map(drop)
}

/// Stops a rollback if a password has come to depend on what this run made.
fn check_unused(secrets: &Secrets, rom: &Option<Name>, key: &Option<Name>) -> Result<()> {
    let needs = |need: &Option<Dependency>, name: &Option<Name>| {
        name.as_ref().is_some_and(|name| Dependency::is(need, name))
    };
    let users = survey::named(&survey::survey(secrets)?, |hash| {
        needs(&hash.rom, rom) || needs(&hash.key, key)
    });
    users.map_or(Ok(()), |users| {
        Err(fault!(Refused, "these accounts already need the new ROM or key: {users}"))
    })
}

/// Gives the new value of `portable_users`, if it changes.
fn add_portable_users(config: &mut Config, users: &[String]) -> Result<Option<String>> {
    let before = config.portable_users.len();
    for user in users {
        // What is written must read back as this one name, and as nothing else.
        let read_back = Config::parse(format!("portable_users = {user}").as_bytes());
        if read_back.portable_users != [user.clone()]
            || read_back.sources.len() != 1
            || !read_back.faults.is_empty()
            || !nix::unistd::User::from_name(user).is_ok_and(|found| found.is_some())
        {
            return Err(fault!(
                Absent,
                "there is no account named {}",
                yescrypt_protocol::Escaped(user.as_bytes())
            ));
        }
        if !config.is_portable(user.as_bytes()) {
            config.portable_users.push(user.clone());
        }
    }
    Ok((config.portable_users.len() > before).then(|| config.portable_users.join(", ")))
}
