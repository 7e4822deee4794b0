//! `status`: will everyone be able to log in, now and after a reboot?

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::{Map, Value, json};
use yescrypt_host::policy::{Policy, check_cost};
use yescrypt_host::secrets::{FOLDER, Name, Recipe};
use yescrypt_host::size::Size;
use yescrypt_host::{Fault, Result};

use super::args::Format;
use crate::host::accounts::{self, Account};
use crate::host::description::{Dependency, Description};
use crate::host::pam::stacks::{Module, Stacks};
use crate::host::process::need_root;
use crate::host::rom::load;
use crate::host::rom::memory::SMALL_PAGES_COST;
use crate::host::rom::segment::Pages;
use crate::host::secrets::inventory::Inventory;
use crate::host::secrets::records::read_seed;
use crate::host::{boot, installation, service};
use crate::ui::{output, say};

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Ok,
    Warning,
    Fault,
}

struct Finding {
    topic: &'static str,
    level: Level,
    text: String,
    cure: Option<String>,
}

#[derive(Default)]
struct Report(Vec<Finding>);

impl Report {
    fn ok(&mut self, topic: &'static str, text: impl ToString) {
        self.0.push(Finding { topic, level: Level::Ok, text: text.to_string(), cure: None });
    }

    fn bad(&mut self, topic: &'static str, level: Level, text: impl ToString, cure: impl ToString) {
        self.0.push(Finding { topic, level, text: text.to_string(), cure: Some(cure.to_string()) });
    }

    fn fault(&mut self, topic: &'static str, level: Level, fault: &Fault) {
        self.bad(topic, level, &fault.cause, fault.cure.as_deref().unwrap_or("correct that"));
    }
}

fn fault_if(needed: bool) -> Level {
    if needed { Level::Fault } else { Level::Warning }
}

struct Facts {
    policy: Policy,
    accounts: Vec<Account>,
    stacks: Stacks,
    /// Whether any hash needs a ROM or key, or will.
    committed: bool,
}

pub fn run(format: Format) -> Result<bool> {
    need_root()?;
    let policy = Policy::read();
    let accounts = accounts::survey(&policy.secrets)?;
    let committed = policy.config.rom.is_some()
        || policy.config.key.is_some()
        || accounts.iter().any(|account| !account.hash.is_portable());
    let facts = Facts { policy, accounts, stacks: Stacks::read()?, committed };

    let mut report = Report::default();
    match installation::check() {
        Ok(()) => report.ok("helper", "setuid root, and the module is installed"),
        Err(why) => report.fault("helper", Level::Fault, &why),
    }
    facts.configuration(&mut report);
    facts.stored_secrets(&mut report);
    facts.roms(&mut report);
    facts.stacks(&mut report);
    facts.accounts(&mut report);
    let service = service::statistics();
    report.ok(
        "service",
        service
            .as_ref()
            .map_or("yescryptd is not running, so the setuid helper serves".into(), summary),
    );

    let good = report.0.iter().all(|finding| finding.level != Level::Fault);
    let word = |finding: &Finding| ["ok", "warning", "fault"][finding.level as usize];
    if format.json {
        let entry = |finding: &Finding| {
            json!({
                "topic": finding.topic,
                "level": word(finding),
                "text": finding.text,
                "cure": finding.cure,
            })
        };
        output::json(&json!({
            "ok": good,
            "checks": report.0.iter().map(entry).collect::<Value>(),
            "service": service,
        }))?;
        return Ok(good);
    }
    for finding in &report.0 {
        say!("{:8} {:9} {}", word(finding), finding.topic, finding.text);
        finding.cure.iter().for_each(|cure| say!("{:18} Cure: {cure}", ""));
    }
    say!(
        "\n{}",
        if good {
            "Every local account can log in, now and after a reboot."
        } else {
            "Logins or password changes are at risk."
        }
    );
    Ok(good)
}

fn summary(statistics: &Map<String, Value>) -> String {
    let get = |name: &str| statistics.get(name).and_then(Value::as_f64).unwrap_or(0.0);
    let rate = get("checks_last_minute") / get("uptime_seconds").clamp(1.0, 60.0);
    let (p50, p99) = (get("latency_p50_microseconds") / 1e3, get("latency_p99_microseconds") / 1e3);
    let (queued, overloaded, denied) = (get("queued"), get("overloaded"), get("denied"));
    format!(
        "yescryptd: {rate:.1} checks/s, latency p50 {p50:.1} ms and p99 {p99:.1} ms, {queued} \
         queued, refused {overloaded} for overload and {denied} for permission"
    )
}

impl Facts {
    fn configuration(&self, report: &mut Report) {
        for why in &self.policy.config.faults {
            report.bad(
                "config",
                Level::Fault,
                why,
                "correct it: until then no password can be changed",
            );
        }
        let key =
            self.policy.config.key.as_ref().map(|name| self.policy.secrets.key(name)).transpose();
        match self.policy.scheme_for(None, None).and_then(|scheme| key.map(|_| scheme)) {
            Ok(scheme) => {
                let name =
                    |name: &Option<Name>| name.as_ref().map_or("none".into(), ToString::to_string);
                let (memory, rehash) = (
                    Size(scheme.params.memory()),
                    format!("{:?}", self.policy.config.rehash).to_lowercase(),
                );
                report.ok(
                    "config",
                    format!(
                        "new hashes: {memory}, ROM {}, key {}; rehash = {rehash}",
                        name(&self.policy.config.rom),
                        name(&self.policy.config.key)
                    ),
                );
            }
            Err(why) if self.policy.config.faults.is_empty() => {
                report.fault("config", Level::Fault, &why)
            }
            Err(_) => (),
        }
    }

    fn stored_secrets(&self, report: &mut Report) {
        let secrets = &self.policy.secrets;
        let seeds: Vec<Fault> =
            secrets.recipes().iter().filter_map(|recipe| read_seed(&recipe.name).err()).collect();
        for why in &[secrets.recipe_faults(), secrets.key_faults(), seeds].concat() {
            report.fault("secrets", Level::Fault, why);
        }
        if fs::metadata(FOLDER).is_ok_and(|folder| folder.uid() != 0 || folder.mode() & 0o077 != 0)
        {
            let cure = format!("run `chown root {FOLDER} && chmod 700 {FOLDER}`");
            report.bad("secrets", Level::Fault, format!("{FOLDER} is not root's alone"), cure);
        }
    }

    fn roms(&self, report: &mut Report) {
        let mut any_needed = false;
        for recipe in self.policy.secrets.recipes() {
            let (name, size) = (&recipe.name, Size(recipe.shape.bytes()));
            let needed = self.policy.config.rom.as_ref() == Some(name)
                || self.accounts.iter().any(|account| Dependency::is(&account.hash.rom, name));
            any_needed |= needed;
            match load::state(recipe) {
                Ok(Pages::Huge) => {
                    report.ok("rom", format!("{name} ({size}) is loaded on huge pages"))
                }
                Ok(Pages::Small) => {
                    let text =
                        format!("{name} ({size}) is loaded on small pages, so {SMALL_PAGES_COST}");
                    report.bad(
                        "rom",
                        Level::Warning,
                        text,
                        "reboot, so that it loads while memory is unfragmented",
                    );
                }
                Err(absence) => report.fault("rom", fault_if(needed), &absence.fault(recipe)),
            }
        }
        match (self.policy.secrets.recipes().is_empty(), boot::is_arranged()) {
            (true, _) => (),
            (false, true) => report.ok("boot", format!("{} loads the ROMs", boot::UNIT)),
            (false, false) => {
                let cure = format!("run `systemctl enable {}`", boot::UNIT);
                report.bad("boot", fault_if(any_needed), "nothing loads the ROMs at boot", cure);
            }
        }
    }

    fn stacks(&self, report: &mut Report) {
        let enabled = self.stacks.authenticates_with(Module::Yescrypt);
        let stranded = self.accounts.iter().any(|account| !account.hash.is_portable());
        match self.stacks.checking_with_unix() {
            Some(files) if stranded || enabled => {
                let text = format!(
                    "pam_unix, which refuses ROM and keyed hashes, checks passwords in {files}"
                );
                report.bad("stacks", fault_if(self.committed), text, "run `yescryptctl enable`");
            }
            Some(_) => report.bad(
                "stacks",
                Level::Warning,
                "pam_yescrypt is not enabled",
                "run `yescryptctl setup` or `enable`",
            ),
            None if enabled => report.ok("stacks", "pam_yescrypt checks all passwords"),
            None => report.bad(
                "stacks",
                Level::Fault,
                "no service checks local passwords",
                "restore the stacks: on Debian, run `pam-auth-update --enable unix`",
            ),
        }
        if let Some(why) = self.stacks.history_fault().filter(|_| self.committed) {
            report.fault("history", Level::Fault, &why);
        }
    }

    fn accounts(&self, report: &mut Report) {
        let costly = |hash: &Description| {
            hash.params
                .is_some_and(|params| check_cost(&params, self.policy.config.max_memory).is_err())
        };
        let before = report.0.len();
        let gone =
            |recipe: &&Recipe| read_seed(&recipe.name).is_err() && load::state(recipe).is_err();
        let gone: Vec<&Recipe> = self.policy.secrets.recipes().into_iter().filter(gone).collect();
        let stranded = |hash: &Description| {
            hash.is_stranded() || gone.iter().any(|recipe| Dependency::is(&hash.rom, &recipe.name))
        };
        if let Some(users) = accounts::named(&self.accounts, stranded) {
            let cure = "run `yescryptctl import`, or take it out of yescrypt.conf and reset their \
                        passwords";
            report.bad(
                "accounts",
                Level::Fault,
                format!("these need a ROM or key that this host lacks: {users}"),
                cure,
            );
        }
        if let Some(users) = accounts::named(&self.accounts, costly) {
            report.bad(
                "accounts",
                Level::Fault,
                format!("these have a hash over max_memory: {users}"),
                "raise max_memory in yescrypt.conf",
            );
        }
        let damaged = |hash: &Description| hash.method == "damaged" && !hash.locked;
        if let Some(users) = accounts::named(&self.accounts, damaged) {
            let text =
                format!("these have a hash that is damaged or of an unknown method: {users}");
            report.bad("accounts", Level::Fault, text, "reset their passwords");
        }
        if let Some(users) = accounts::malformed(&self.accounts) {
            let text = format!("these have a malformed line in /etc/shadow: {users}");
            report.bad(
                "accounts",
                Level::Fault,
                text,
                "correct it with `vipw -s`; look for a carriage return, too",
            );
        }
        if report.0.len() == before {
            let hashes = self.accounts.iter().filter(|account| account.hash.has_hash());
            let protected = hashes.clone().filter(|account| !account.hash.is_portable()).count();
            report.ok(
                "accounts",
                format!("{protected} of {} hashes have a ROM or key", hashes.count()),
            );
        }
        if let Some(why) = accounts::portable_in_name_only(&self.accounts, &self.policy.config) {
            report.fault("rescue", Level::Warning, &why);
        }
        match accounts::rescuers(&self.accounts, &self.policy.config) {
            Ok(users) => report.ok("rescue", format!("{users} can log in without ROM or key")),
            Err(cure) => report.bad(
                "rescue",
                fault_if(self.committed),
                "no administrator has a password that stays portable",
                cure,
            ),
        }
    }
}
