//! `audit`.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use yescrypt_host::Result;
use yescrypt_host::policy::{Policy, Scheme};
use yescrypt_host::size::Size;
use yescrypt_protocol::Escaped;

use super::args::Format;
use crate::host::accounts::{self, Account};
use crate::host::description::{Dependency, Description};
use crate::host::exposure::{Exposure, Leftover, Names};
use crate::host::process::need_root;
use crate::ui::{output, say};

fn cost(hash: &Description) -> String {
    match (hash.params, hash.rounds) {
        (Some(params), _) if params.t() > 0 => {
            format!("{},t={}", output::exact(Size(params.memory())), params.t())
        }
        (Some(params), _) => output::exact(Size(params.memory())),
        (None, Some(rounds)) => format!("rounds={rounds}"),
        (None, None) => "-".into(),
    }
}

/// Whether a hash has the policy's ROM and key, and at least its cost.
fn meets(hash: &Description, scheme: &Scheme, policy: &Policy) -> bool {
    let Some(has) = hash.params.filter(|_| hash.method == "yescrypt" && hash.wraps.is_none())
    else {
        return false;
    };
    let same_rom = match &scheme.rom {
        Some(rom) => Dependency::is(&hash.rom, &rom.name),
        None => hash.rom.is_none(),
    };
    let Ok(key) = scheme.key.as_ref().map(|name| policy.secrets.key(name)).transpose() else {
        return false;
    };
    let same_key =
        hash.key.as_ref().and_then(|key| key.id.clone()) == key.map(|key| key.id().to_string());
    same_rom && same_key && has.memory() >= scheme.params.memory() && has.t() >= scheme.params.t()
}

pub fn run(format: Format) -> Result<()> {
    need_root()?;
    let policy = Policy::read();
    let accounts = accounts::survey(&policy.secrets)?;
    let portable = policy.config.portable_users.first().map(String::as_bytes);
    let schemes = [None, portable].map(|user| policy.scheme_for(user, None).ok());
    let on_policy = |account: &Account| {
        let scheme = &schemes[usize::from(policy.config.is_portable(&account.name))];
        scheme.as_ref().is_some_and(|scheme| meets(&account.hash, scheme, &policy))
    };
    let with_hash = accounts.iter().filter(|account| account.hash.has_hash()).count();
    let moved = accounts.iter().filter(|account| on_policy(account)).count();

    let columns = |hash: &Description| {
        [hash.method.into(), cost(hash), Dependency::label(&hash.rom), Dependency::label(&hash.key)]
    };
    let mut totals: BTreeMap<[String; 4], usize> = BTreeMap::new();
    accounts.iter().for_each(|account| *totals.entry(columns(&account.hash)).or_default() += 1);

    if format.json {
        let optional = |word: &str| Some(word.to_owned()).filter(|word| word != "-");
        let kind = |[method, cost, rom, key]: &[String; 4]| {
            json!({
                "method": method,
                "cost": optional(cost),
                "rom": optional(rom),
                "key": optional(key),
            })
        };
        let entry = |account: &Account| {
            let mut entry = kind(&columns(&account.hash));
            entry["user"] = String::from_utf8_lossy(&account.name).into();
            entry["locked"] = account.hash.locked.into();
            if let Some(method) = account.hash.wraps {
                entry["wraps"] = method.into();
            }
            entry["on_policy"] = on_policy(account).into();
            entry.to_string()
        };
        let total = |(columns, count): (&[String; 4], &usize)| {
            let mut total = kind(columns);
            total["accounts"] = (*count).into();
            total
        };
        let kinds: Value = totals.iter().map(total).collect();
        let totals = json!({
            "accounts": accounts.len(),
            "with_hash": with_hash,
            "on_policy": moved,
            "kinds": kinds,
        });
        // One account to a line, so that a large site is never held as one tree.
        let entries = accounts.iter().map(entry).collect::<Vec<_>>().join(",\n");
        return output::deliver(format!(
            "{{\"accounts\": [\n{entries}\n],\n\"totals\": {totals}}}\n"
        ));
    }

    let row = |account: &Account| {
        let [method, cost, rom, key] = columns(&account.hash);
        let behind = account.hash.has_hash() && !on_policy(account);
        let notes = [
            (account.hash.locked, "locked"),
            (policy.config.is_portable(&account.name), "portable"),
            (account.hash.wraps.is_some(), &format!("wraps-{}", account.hash.wraps.unwrap_or(""))),
            (behind, "off-policy"),
        ];
        let notes: Vec<&str> =
            notes.iter().filter(|(applies, _)| *applies).map(|(_, word)| *word).collect();
        [Escaped(&account.name).to_string(), method, cost, rom, key, notes.join(",")]
    };
    output::table(["USER", "METHOD", "COST", "ROM", "KEY", "NOTES"], accounts.iter().map(row))?;
    say!();
    let total = |([method, cost, rom, key], count): ([String; 4], usize)| {
        [count.to_string(), method, cost, rom, key]
    };
    output::table(["ACCOUNTS", "METHOD", "COST", "ROM", "KEY"], totals.into_iter().map(total))?;
    say!("\n{moved} of {with_hash} hashes meet the policy.");
    Ok(())
}

/// Gives `false` if anything can be guessed that need not be.
pub fn check(format: Format) -> Result<bool> {
    need_root()?;
    let policy = Policy::read();
    let mut accounts = accounts::survey(&policy.secrets)?;
    accounts.extend(accounts::in_directories(&policy.secrets, &accounts)?);
    let exposure = Exposure::find(&policy, &accounts)?;
    let Exposure { unprotected, empty, leftovers, portable, groups } = &exposure;
    if format.json {
        let list = |names: &Names| -> Value {
            names.iter().map(|it| String::from_utf8_lossy(it)).collect()
        };
        let file = |it: &Leftover| {
            let users = it.users.as_ref().map(list);
            json!({ "file": it.path.to_string_lossy(), "users": users })
        };
        output::json(&json!({
            "ok": exposure.is_none(),
            "unprotected": list(unprotected),
            "empty": list(empty),
            "leftovers": leftovers.iter().map(file).collect::<Value>(),
            "portable": list(portable),
            "groups": list(groups),
        }))?;
        return Ok(exposure.is_none());
    }
    let tell = |heading: &str, names: &Names| {
        if !names.is_empty() {
            let names: Vec<String> = names.iter().map(|name| Escaped(name).to_string()).collect();
            say!("{heading}: {}", names.join(", "));
        }
    };
    tell("Not protected (run `yescryptctl protect`)", unprotected);
    tell("No password (set one, or run `passwd -l`)", empty);
    for Leftover { path, users } in leftovers {
        let path = output::path(path);
        match users {
            Some(users) => {
                tell(&format!("Left over in {path} (run `yescryptctl protect {path}`)"), users)
            }
            None => say!("Left over, and not text that can be looked into (delete it): {path}"),
        }
    }
    tell("Portable by design, so give them long passwords", portable);
    tell("Group passwords, which only crypt() checks", groups);
    match exposure.is_none() {
        true => say!("Nothing else here can be guessed without the ROM or the key."),
        false => say!("Some passwords here can still be guessed."),
    }
    Ok(exposure.is_none())
}
