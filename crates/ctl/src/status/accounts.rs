//! The accounts' hashes, and who could come to the rescue.

use std::path::Path;

use yescrypt_core::Result;
use yescrypt_core::policy::check_cost;
use yescrypt_core::secrets::rom::Attached;
use yescrypt_core::size::Size;

use super::facts::{self, Facts};
use super::report::{Level, Report};
use super::theft;
use crate::accounts::description::{Dependency, Description, Holds};
use crate::accounts::exposure::Exposure;
use crate::accounts::rescue;
use crate::accounts::survey::{self, named};
use crate::store::inventory::Inventory;
use crate::store::records::read_seed;
use crate::system::boot;
use crate::ui::output;

pub fn check(facts: &Facts, report: &mut Report) {
    let (all, config) = (&facts.accounts, &facts.policy.config);
    let mut gone = facts.policy.secrets.recipes();
    gone.retain(|recipe| Attached::new(recipe).is_err() && read_seed(recipe).is_err());
    let stranded = |hash: &Description| {
        hash.is_stranded() || gone.iter().any(|recipe| Dependency::is(&hash.rom, &recipe.name))
    };
    let costs = all.iter().flat_map(|it| it.hash.params.iter().chain(&it.hash.inner_params));
    let enough = costs.fold(config.max_memory, |mut limit, params| {
        while check_cost(params, limit).is_err() && limit.0 < 1 << 40 {
            limit = Size((limit.0 + 1).next_power_of_two());
        }
        limit
    });
    let raise = format!("set `max_memory = {}` in yescrypt.conf", output::exact(enough));
    let faults = [
        (
            named(all, Description::is_sealed),
            "need a key that is sealed",
            "run `yescryptctl rom load`, which unseals it or says what is needed",
        ),
        (
            named(all, |hash| stranded(hash) && !hash.is_sealed()),
            "need a ROM or key that this host lacks",
            "run `yescryptctl import FILE` with an export; or, if it is lost for good, set another \
             in yescrypt.conf and reset their passwords",
        ),
        (named(all, |hash| !hash.is_affordable(config)), "have a hash over max_memory", &raise),
        (
            named(all, |hash| hash.holds == Holds::Damaged && !hash.locked),
            "have a hash that is damaged or of an unknown method",
            "reset their passwords, each with `passwd NAME`",
        ),
        (
            survey::malformed(all),
            "have a malformed line in /etc/shadow, or none",
            "correct it with `vipw -s` or `pwck`; look for a carriage return, too",
        ),
    ];
    if faults.iter().all(|(users, ..)| users.is_none()) {
        let hashes = all.iter().filter(|account| account.hash.has_hash());
        let protected = hashes.clone().filter(|account| account.hash.is_protected()).count();
        report
            .ok("accounts", format!("{protected} of {} hashes have a ROM or key", hashes.count()));
    }
    for (users, what, cure) in faults {
        if let Some(users) = users {
            report.bad("accounts", Level::Fault, format!("these {what}: {users}"), cure);
        }
    }
    if let Some(users) = named(all, |hash| hash.holds == Holds::Empty)
        && facts.stacks.argument("auth", "nullok").is_some()
    {
        let text = format!("anyone can log in as these, which have no password: {users}");
        report.bad("accounts", Level::Warning, text, "set one, or lock them with `passwd -l`");
    }
    if let Err(why) = check_exposure(facts, report) {
        report.add("exposure", Level::Warning, why);
    }
    let is_automatic = Path::new(boot::AUTOMATIC).exists() && boot::is_enabled(boot::PROTECT_PATH);
    if !is_automatic && facts.any_protected() && (config.rom.is_some() || config.key.is_some()) {
        let text = "a hash that another tool writes will not be protected by itself";
        report.bad("accounts", Level::Warning, text, "run `yescryptctl protect`");
    }
    if let Some(why) = &facts.unseen {
        return report.doubt("accounts", why.clone());
    }

    if let Some(why) = rescue::portable_in_name_only(all, config) {
        report.add("rescue", Level::Warning, why);
    }
    match rescue::rescuers(all, config) {
        Ok(users) => report.ok("rescue", format!("{users} can log in without ROM or key")),
        Err(cure) => {
            let text = "no administrator has a password that stays portable";
            report.bad("rescue", Level::fault_if(facts.is_committed()), text, cure);
        }
    }
}

fn check_exposure(facts: &Facts, report: &mut Report) -> Result<()> {
    let exposure = Exposure::find(&facts.policy, &facts.accounts)?;
    report.theft = Some(theft::verdicts(&exposure, &facts.accounts)?);
    if facts.has_left() {
        return Ok(());
    }
    if exposure.is_none() {
        report.ok("exposure", "only the portable accounts' hashes are left unprotected");
        return Ok(());
    }
    let (count, files) = (exposure.unprotected.iter().count(), exposure.leftovers.len());
    let empty = exposure.empty.iter().count();
    let text = format!(
        "{count} hash(es), {empty} empty password(s) and {files} old file(s) can still be guessed"
    );
    let cure = match (facts.is_committed(), count) {
        (false, _) => facts::SETUP,
        (true, 0) => "run `yescryptctl audit --check`, which says what to do about each",
        (true, _) => "run `yescryptctl protect`; `yescryptctl audit --check` names them",
    };
    report.bad("exposure", Level::Warning, text, cure);
    Ok(())
}
