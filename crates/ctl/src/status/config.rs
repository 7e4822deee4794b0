//! The configuration.

use std::collections::BTreeMap;
use std::path::Path;

use nix::unistd::{Group, User};
use yescrypt_core::secrets::Name;
use yescrypt_core::size::Size;
use yescrypt_protocol::Escaped;

use super::facts::Facts;
use super::report::{Level, Report};
use crate::accounts::description::{Dependency, Description};
use crate::system::boot;
use crate::ui::output;

pub fn check(facts: &Facts, report: &mut Report) {
    let config = &facts.policy.config;
    for why in &config.faults {
        report.bad(
            "config",
            Level::Fault,
            why,
            "correct it: until then no password can be changed",
        );
    }
    match facts.new_scheme() {
        Ok(scheme) => {
            let name = |name: &Option<Name>| name.as_ref().map_or("none".into(), Name::to_string);
            let (memory, rom, key) =
                (Size(scheme.params.memory()), name(&config.rom), name(&config.key));
            let rehash = format!("{:?}", config.rehash).to_lowercase();
            report.ok(
                "config",
                format!("new hashes: {memory}, ROM {rom}, key {key}; rehash = {rehash}"),
            );
        }
        Err(why) if config.faults.is_empty() => report.add("config", Level::Fault, why),
        Err(_) => (),
    }

    // `leave` turns automatic protection off, and a choice of no ROM or key is written down.
    let is_chosen = ["rom", "key"].iter().any(|key| config.sources.contains_key(*key));
    if Path::new(boot::AUTOMATIC).exists() && !is_chosen && !config.disabled {
        let text = "this host was protected, but yescrypt.conf has lost its ROM and key";
        let cure = "run `yescryptctl setup && yescryptctl protect`; or `yescryptctl leave`";
        report.bad("config", Level::Fault, text, cure);
    }

    let mut by_file: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    config.sources.iter().for_each(|(key, file)| by_file.entry(file).or_default().push(key));
    for (file, keys) in by_file {
        report.ok("config", format!("{} sets {}", output::path(file), keys.join(", ")));
    }

    if let Some(name) = config.kernel.as_ref().filter(|name| *name != config.kernel().name()) {
        let text = format!(
            "this processor has no kernel {}, so it uses its usual one",
            Escaped(name.as_bytes())
        );
        report.bad("config", Level::Warning, text, "remove `kernel`, or run `yescryptctl tune`");
    }

    let has = |which: fn(&Description) -> &Option<Dependency>| {
        facts.accounts.iter().any(|account| which(&account.hash).is_some())
    };
    for (word, what, lost) in [
        ("rom", "ROM", config.rom.is_none() && has(|hash| &hash.rom)),
        ("key", "key", config.key.is_none() && has(|hash| &hash.key)),
    ] {
        if lost && config.faults.is_empty() {
            let text = format!("new hashes get no {what}, so they are weaker than those here");
            let cure = format!("unless you are leaving, name one with `{word} =` in yescrypt.conf");
            report.bad("config", Level::Warning, text, cure);
        }
    }

    // A directory that cannot list its accounts would hang these look-ups too.
    if facts.unseen.is_some() {
        return;
    }
    let users = config.portable_users.iter().filter(|name| User::from_name(name) == Ok(None));
    // The default names a group that some systems lack.
    let groups = config.verify_groups.iter().filter(|name| *name != "shadow");
    let groups = groups.filter(|name| Group::from_name(name) == Ok(None));
    for (key, names) in [
        ("portable_users", output::any_names(users.map(String::as_bytes))),
        ("verify_groups", output::any_names(groups.map(String::as_bytes))),
    ] {
        if let Some(names) = names {
            let text = format!("these names in {key} do not exist: {names}");
            report.bad("config", Level::Warning, text, "correct them; letter case counts");
        }
    }
}
