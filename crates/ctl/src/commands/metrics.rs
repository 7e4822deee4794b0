//! `metrics`. No label holds a user's name.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use serde_json::Value;
use yescrypt_core::secrets::Recipe;
use yescrypt_core::secrets::rom::Attached;
use yescrypt_core::{Result, fault};
use yescrypt_protocol::LATENCY_BOUNDS;

use crate::accounts::description::Holds;
use crate::accounts::survey::Account;
use crate::rom::{sums, watcher};
use crate::status::{self, Facts, Level, Report, TOPICS};
use crate::store::inventory::Inventory;
use crate::system::folders;
use crate::system::process::need_root;
use crate::system::service::Counters;
use crate::ui::output;

const PROTECTIONS: [&str; 7] =
    ["rom_and_key", "rom", "key", "portable", "unprotected", "empty", "no_hash"];

/// Prometheus's text format.
#[derive(Default)]
struct Page(String);

impl Page {
    fn family(&mut self, name: &str, kind: &str, help: &str) {
        self.0 += &format!("# HELP yescrypt_{name} {help}\n# TYPE yescrypt_{name} {kind}\n");
    }

    fn sample(&mut self, name_and_labels: impl Display, value: impl Display) {
        self.0 += &format!("yescrypt_{name_and_labels} {value}\n");
    }

    fn single(&mut self, name: &str, kind: &str, help: &str, value: impl Display) {
        self.family(name, kind, help);
        self.sample(name, value);
    }
}

pub fn run(file: Option<&Path>) -> Result<()> {
    need_root()?;
    let ((facts, report), mut page) = (status::examine()?, Page::default());
    checks(&report, &mut page);
    accounts(&facts, &mut page);
    roms(&facts, &mut page);
    let counters = facts.service.as_ref().ok().and_then(Option::as_ref);
    page.single("service_up", "gauge", "Whether yescryptd answers.", u8::from(counters.is_some()));
    counters.inspect(|counters| service(counters, &mut page));
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    page.single("metrics_timestamp_seconds", "gauge", "When these were taken.", now);
    match file {
        Some(path) => write(path, &page),
        None => output::deliver(page.0),
    }
}

/// The folder may be the collector's, who must not steer root's write with a link.
fn write(path: &Path, page: &Page) -> Result<()> {
    if path.symlink_metadata().is_ok_and(|old| !old.is_file()) {
        let fault = fault!(Refused, "{} is a link, or no regular file", output::path(path));
        return Err(fault.cure("remove it, or name another"));
    }
    folders::put(path, page.0.as_bytes(), 0o644)
}

fn checks(report: &Report, page: &mut Page) {
    page.single("status_ok", "gauge", "Whether status finds no fault.", u8::from(report.is_good()));
    let mut worst = BTreeMap::from(TOPICS.map(|topic| (topic, Level::Ok)));
    for finding in &report.findings {
        let level = worst.entry(finding.topic).or_insert(Level::Ok);
        *level = finding.level.max(*level);
    }
    page.family("check_level", "gauge", "Each check of status: 0 ok, 1 warning, 2 fault.");
    for (topic, level) in worst {
        page.sample(format_args!("check_level{{check=\"{topic}\"}}"), level as u8);
    }
}

fn protection(account: &Account, facts: &Facts) -> &'static str {
    let hash = &account.hash;
    match (&hash.rom, &hash.key) {
        (Some(_), Some(_)) => "rom_and_key",
        (Some(_), None) => "rom",
        (None, Some(_)) => "key",
        _ if hash.holds == Holds::Empty => "empty",
        _ if !hash.is_guessable() => "no_hash",
        _ if facts.policy.config.is_portable(&account.name) => "portable",
        _ => "unprotected",
    }
}

fn accounts(facts: &Facts, page: &mut Page) {
    let mut counts = BTreeMap::from(PROTECTIONS.map(|kind| (kind, 0)));
    for account in &facts.accounts {
        *counts.entry(protection(account, facts)).or_default() += 1;
    }
    page.family("accounts", "gauge", "Accounts by what protects their hashes.");
    for (kind, count) in counts {
        page.sample(format_args!("accounts{{protection=\"{kind}\"}}"), count);
    }
    let wrapped = facts.accounts.iter().filter(|account| account.hash.wraps.is_some()).count();
    page.single("wrapped_accounts", "gauge", "Accounts whose hash wraps an old one.", wrapped);
}

fn roms(facts: &Facts, page: &mut Page) {
    let recipes = facts.policy.secrets.recipes();
    let mut each = |name: &str, kind: &str, help: &str, value: &dyn Fn(&Recipe) -> u64| {
        page.family(name, kind, help);
        for recipe in &recipes {
            page.sample(format_args!("{name}{{rom=\"{}\"}}", recipe.name), value(recipe));
        }
    };
    each("rom_loaded", "gauge", "Whether the ROM is loaded.", &|it| {
        Attached::new(it).is_ok().into()
    });
    each("rom_size_bytes", "gauge", "The ROM's size.", &|it| it.shape.bytes());
    each("rom_damaged", "gauge", "Whether damage awaits repair.", &|it| {
        sums::reported_page(it).is_some().into()
    });
    each("rom_repairs_total", "counter", "Repairs since the boot.", &sums::repairs);
    let is_up = watcher::state() == watcher::State::Running;
    page.single("rom_watch_up", "gauge", "Whether rom watch runs.", u8::from(is_up));
}

fn service(counters: &Counters, page: &mut Page) {
    let get = |name: &str| counters.get(name).and_then(Value::as_u64).unwrap_or(0);
    for (name, help) in [
        ("requests", "Requests of any kind."),
        ("checks", "Requests that took a hash."),
        ("wrong", "Wrong passwords."),
        ("denied", "Requests that their caller may not make."),
        ("unavailable", "Requests that could not be served."),
        ("overloaded", "Requests that were refused for load."),
    ] {
        page.single(&format!("service_{name}_total"), "counter", help, get(name));
    }
    page.single("service_queued", "gauge", "Requests that wait now.", get("queued"));
    page.single("service_workers", "gauge", "Threads that hash.", get("workers"));

    let name = "service_latency_seconds";
    page.family(name, "histogram", "From a check's arrival to its verdict, without refusal_time.");
    for bound in LATENCY_BOUNDS {
        let count = get(&format!("latency_within_{bound}_microseconds"));
        page.sample(format_args!("{name}_bucket{{le=\"{}\"}}", bound as f64 / 1e6), count);
    }
    page.sample(format_args!("{name}_bucket{{le=\"+Inf\"}}"), get("checks"));
    page.sample(format_args!("{name}_sum"), get("latency_sum_microseconds") as f64 / 1e6);
    page.sample(format_args!("{name}_count"), get("checks"));
}
