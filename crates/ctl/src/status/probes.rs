//! A real check of each kind and cost of hash in use, through the helper and the service.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use yescrypt_protocol::{Action, Escaped, NO_SANDBOX, Reply};

use super::facts::Facts;
use super::report::{Level, Report};
use crate::accounts::description::Dependency;
use crate::accounts::survey::Account;
use crate::system::installation;
use crate::system::service::{ask_helper, ask_service};

/// One account of each kind. Where only the rounds differ, the one with the most speaks for all.
fn samples(facts: &Facts) -> Vec<&Account> {
    let (mut kinds, mut seen) = (BTreeMap::new(), HashSet::new());
    for account in facts.accounts.iter().filter(|account| seen.insert(Arc::as_ptr(&account.hash))) {
        let hash = &account.hash;
        if !hash.has_hash()
            || hash.locked
            || hash.is_stranded()
            || !hash.is_affordable(&facts.policy.config)
        {
            continue;
        }
        let cost = [hash.params, hash.inner_params].map(|it| it.map(|it| (it.memory(), it.work())));
        let secrets = [&hash.rom, &hash.key].map(Dependency::label);
        let sample = kinds
            .entry((account.uid.is_some(), hash.holds, hash.wraps, cost, secrets))
            .or_insert(account);
        if hash.rounds > sample.hash.rounds {
            *sample = account;
        }
    }
    kinds.into_values().collect()
}

/// Says what is wrong, unless the reply is a verdict on a password.
fn trouble(reply: io::Result<Reply>) -> Option<String> {
    match reply {
        Ok(Reply::Mismatch | Reply::Match { .. }) => None,
        Ok(Reply::Unavailable(why) | Reply::NoShadow(why)) => Some(why),
        Ok(Reply::UnknownUser) => Some("the name service does not know the account".into()),
        Ok(other) => Some(format!("it replied {other:?}")),
        Err(error) => Some(error.to_string()),
    }
}

pub fn check(facts: &Facts, report: &mut Report) {
    let (samples, before) = (samples(facts), report.findings.len());
    let has_service = matches!(facts.service, Ok(Some(_)));
    let (mut slowest, is_explained, mut unconfined) = (Duration::ZERO, !report.is_good(), None);
    for account in &samples {
        let (user, start) = (Escaped(&account.name), Instant::now());
        let mut by_helper = trouble(ask_helper(&account.name, Action::Probe));
        unconfined = by_helper.take_if(|why| why.starts_with(NO_SANDBOX)).or(unconfined);
        slowest = slowest.max(start.elapsed());
        let by_service = has_service.then(|| trouble(ask_service(&account.name, Action::Probe)));
        if let Some(why) = by_helper {
            let text = format!("the helper cannot check {user} and accounts like it: {why}");
            let cure = match is_explained {
                true => "cure the faults above first",
                false => "reinstall the package, and look for an AppArmor or SELinux denial",
            };
            report.bad("logins", Level::Fault, text, cure);
        } else if let Some(Some(why)) = by_service {
            let text = format!("yescryptd leaves {user} and accounts like it to the helper: {why}");
            // Without its bit, the helper is of no use to a screen locker.
            let needs_service = !installation::is_setuid();
            let who = if needs_service { "screen lockers" } else { "confined programs" };
            let cure = format!(
                "cure that, and run `systemctl restart yescryptd`; until then {who} refuse them"
            );
            report.bad("logins", Level::fault_if(needs_service), text, cure);
        }
    }
    if report.findings.len() == before {
        let through = if has_service { "the helper and yescryptd" } else { "the helper" };
        report.ok(
            "logins",
            format!("{} kind(s) of hash were tried through {through}", samples.len()),
        );
    }
    if let Some(why) = unconfined {
        report.bad("helper", Level::Warning, why, "allow seccomp filters on this host");
    }
    let limit = facts.policy.config.refusal_time;
    if !limit.is_zero() && slowest > limit {
        let (took, wanted) =
            (slowest.as_millis(), (slowest.as_millis() * 3 / 2).next_multiple_of(50));
        let text = format!(
            "a check took {took} ms, over refusal_time, which shows that its account exists"
        );
        report.bad("timing", Level::Warning, text, format!("set `refusal_time = {wanted}ms`"));
    }
}
