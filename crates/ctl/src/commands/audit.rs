//! `audit`.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use yescrypt_core::Result;
use yescrypt_core::policy::{Method, Policy, Scheme};
use yescrypt_core::size::Size;
use yescrypt_protocol::Escaped;

use super::args::Format;
use crate::accounts::description::{Dependency, Description, Holds};
use crate::accounts::survey::{self, Account};
use crate::application;
use crate::system::process::need_root;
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
    let Some(has) =
        hash.params.filter(|_| hash.holds == Holds::Hash(Method::Yescrypt) && hash.wraps.is_none())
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

/// What is shown of all accounts that have one kind of hash, and are portable or not.
struct Kind {
    /// The method, cost, ROM and key.
    columns: [String; 4],
    notes: String,
    /// The members of each such account's JSON object, but for its name.
    members: Value,
    on_policy: bool,
}

impl Kind {
    fn new(hash: &Description, portable: bool, on_policy: bool) -> Self {
        let [rom, key] = [&hash.rom, &hash.key].map(Dependency::label);
        let columns = [hash.holds.name().into(), cost(hash), rom, key];
        let notes = [
            hash.locked.then(|| "locked".into()),
            portable.then(|| "portable".into()),
            hash.wraps.map(|method| format!("wraps-{method}")),
            (hash.has_hash() && hash.wraps.is_none() && !on_policy).then(|| "off-policy".into()),
        ];
        let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(",");
        let mut object = json_of(&columns);
        object["locked"] = hash.locked.into();
        object["on_policy"] = on_policy.into();
        if let Some(method) = hash.wraps {
            object["wraps"] = method.into();
        }
        Self { columns, notes, members: object, on_policy }
    }
}

struct Row<'a>(&'a Account, &'a Kind);

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let user = Value::from(String::from_utf8_lossy(&self.0.name));
        let members = self.1.members.as_object().into_iter().flatten();
        let members = members.map(|(name, value)| (name.as_str(), value));
        serializer.collect_map([("user", &user)].into_iter().chain(members))
    }
}

fn json_of([method, cost, rom, key]: &[String; 4]) -> Value {
    let optional = |word: &str| Some(word.to_owned()).filter(|word| word != "-");
    json!({ "method": method, "cost": optional(cost), "rom": optional(rom), "key": optional(key) })
}

/// The kind of each account.
fn kinds_of(accounts: &[Account], policy: &Policy) -> Vec<Rc<Kind>> {
    let portable = policy.config.portable_users.first().map(String::as_bytes);
    let schemes = [None, portable].map(|user| policy.scheme_for(user, None).ok());
    let mut known = HashMap::new();
    let kind_of = |Account { name, hash, .. }: &Account| {
        let portable = policy.config.is_portable(name);
        let kind = known.entry((Arc::as_ptr(hash), portable)).or_insert_with(|| {
            let scheme = schemes[usize::from(portable)].as_ref();
            let on_policy = scheme.is_some_and(|scheme| meets(hash, scheme, policy));
            Rc::new(Kind::new(hash, portable, on_policy))
        });
        kind.clone()
    };
    accounts.iter().map(kind_of).collect()
}

pub fn run(format: Format) -> Result<()> {
    need_root()?;
    let policy = Policy::read();
    let accounts = survey::survey(&policy.secrets)?;
    let kinds = kinds_of(&accounts, &policy);
    let with_hash = accounts.iter().filter(|account| account.hash.has_hash()).count();
    let moved = kinds.iter().filter(|kind| kind.on_policy).count();
    let mut totals: BTreeMap<&[String; 4], usize> = BTreeMap::new();
    kinds.iter().for_each(|kind| *totals.entry(&kind.columns).or_default() += 1);

    if format.json {
        let total = |(columns, count): (&[String; 4], usize)| {
            let mut total = json_of(columns);
            total["accounts"] = count.into();
            total
        };
        let totals = json!({
            "accounts": accounts.len(),
            "with_hash": with_hash,
            "on_policy": moved,
            "kinds": totals.into_iter().map(total).collect::<Value>(),
        });
        let rows = || accounts.iter().zip(&kinds).map(|(account, kind)| Row(account, kind));
        let groups = Value::from_iter(application::groups(&policy.secrets));
        return output::long_json(
            "accounts",
            rows,
            json!({ "totals": totals, "applications": groups }),
        );
    }

    let rows = accounts.iter().zip(&kinds).map(|(account, kind)| {
        let [method, cost, rom, key] = kind.columns.each_ref().map(Cow::from);
        [Escaped(&account.name).to_string().into(), method, cost, rom, key, Cow::from(&kind.notes)]
    });
    output::long_table(["USER", "METHOD", "COST", "ROM", "KEY", "NOTES"], rows)?;
    say!();
    let total = |(columns, count): (&[String; 4], usize)| {
        let [method, cost, rom, key] = columns.clone();
        [count.to_string(), method, cost, rom, key]
    };
    output::table(["ACCOUNTS", "METHOD", "COST", "ROM", "KEY"], totals.into_iter().map(total))?;
    let count =
        |which: fn(&Description) -> bool| accounts.iter().filter(|it| which(&it.hash)).count();
    let portable = accounts.iter().filter(|it| policy.config.is_portable(&it.name));
    let portable = portable.filter(|it| it.hash.has_hash() && it.hash.is_portable()).count();
    say!(
        "\nOf {with_hash} hashes, {} are protected and {portable} are portable by design.",
        count(Description::is_protected)
    );
    if let wrapped @ 1.. = count(|hash| hash.wraps.is_some()) {
        say!("{wrapped} are wrapped. A login makes each of them an ordinary protected hash.");
    }
    if let Some(groups) = application::any_groups(&policy.secrets) {
        say!("This cannot see the hashes of {groups}; give those to `yescryptctl audit --stdin`.");
    }
    Ok(())
}
