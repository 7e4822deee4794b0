//! `key apply`: moving hashes from one key to another, with no passwords.

use std::sync::Arc;

use yescrypt_core::Result;
use yescrypt_core::policy::Policy;
use yescrypt_core::secrets::Name;

use super::args::Apply;
use super::table;
use crate::accounts::{copies, rescue};
use crate::conf;
use crate::convert::account_files::AccountFiles;
use crate::convert::converter::{Converter, Goal};
use crate::convert::keys::NamedKey;
use crate::convert::rekey::{Rekeying, Target};
use crate::pam::bypass;
use crate::plan::Plan;
use crate::store::inventory::Inventory;
use crate::store::{Store, exported};
use crate::ui::input;

/// The plan that puts the accounts under the key `name`, or under none. Its answer is no if a hash
/// that still matters stays under a key that this host cannot read.
pub fn plan<'a>(store: &'a Store, name: &'a Option<Name>) -> Result<Plan<'a>> {
    let (policy, mut plan) = (Policy::read(), Plan::new());
    let key = name.as_ref().map(|name| NamedKey::named(&policy.secrets, name)).transpose()?;
    name.iter().try_for_each(|name| policy.secrets.check_site_key(name))?;
    policy.config.check()?;
    policy.secrets.key_faults().iter().for_each(|why| plan.warn(why));
    if key.is_some() {
        if store.is_sealed() {
            store.require_export("a sealed key can be lost at the next boot", &mut plan);
        } else if let Some(name) = name.as_ref().map(|name| format!("key {name}"))
            && exported::missing(&policy.secrets).contains(&name)
        {
            plan.warn(format_args!("no export is known to hold {name}; {}", exported::cure()));
        }
        bypass::refuse_lockouts(&mut plan)?;
        rescue::warn_if_no_rescuer(&policy, &mut plan)?;
    }

    // The policy goes first, so that the survey finds every hash that needs converting.
    if policy.config.key != *name {
        let name = name.as_ref().map_or("none".into(), ToString::to_string);
        conf::change(&policy.config, vec![("key", name)], &mut plan)?;
    }
    plan.then(move |plan| convert(key, plan));
    Ok(plan)
}

/// The account files, ready to be put under `key`, or with `None`, under none.
pub fn account_files(key: Option<NamedKey>) -> AccountFiles {
    let target = key.map_or(Target::NoKey, Target::Key);
    let goal = Goal::Rekey(Rekeying { target, from: None, usual: None });
    AccountFiles::new(Converter { policy: Policy::read(), goal }, copies::usual())
}

fn convert(key: Option<NamedKey>, plan: &mut Plan<'_>) -> Result<()> {
    let heading = if key.is_some() { "Not under the key" } else { "Still under a key" };
    let (survey, conversion) = account_files(key).survey("convert hashes")?;
    if survey.lacks_a_key {
        plan.answer_no();
    }
    if survey.changes.is_empty() {
        let verb = if survey.lacks_a_key { "could" } else { "had to" };
        plan.say(format_args!("No hash {verb} be converted."));
    }
    plan.join(conversion);
    survey.report(heading, plan);
    Ok(())
}

/// `key apply --stdin`. With key files alone, it needs no root.
pub fn plan_table(args: &Apply) -> Result<Plan<'static>> {
    let policy = Policy::read();
    let key = args.name.as_ref().map(|name| NamedKey::named(&policy.secrets, name)).transpose()?;
    let target = match (key, &args.to_key_file) {
        (Some(key), _) if args.unmarked => Target::Unmarked(key),
        (Some(key), _) => Target::Key(key),
        (None, Some(file)) => Target::Foreign(Arc::new(input::key_file(file)?)),
        (None, None) => Target::NoKey,
    };
    let from = args.from_key_file.as_deref().map(input::key_file).transpose()?;
    let usual = policy.scheme_for(None, None).ok().map(|scheme| scheme.params);
    let converter = Converter { policy, goal: Goal::Rekey(Rekeying { target, from, usual }) };
    let input = table::open(&table::options(&args.input, Some(&args.sql)))?;
    table::convert(converter, input, &args.input, &args.sql)
}
