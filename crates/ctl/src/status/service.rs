//! Whether `yescryptd` answers, and how busy it is.

use std::io::ErrorKind;

use serde_json::Value;

use super::facts::Facts;
use super::report::{Level, Report};
use crate::system::boot;
use crate::system::installation;

/// For how many seconds an overload is worth a warning.
const RECENT: f64 = 3600.0;

const ENABLE: &str = "run `systemctl enable --now yescryptd.socket`";

fn check_absence(facts: &Facts, report: &mut Report) {
    if facts.policy.config.rom.is_some() && !boot::is_enabled(boot::SERVICE) {
        let text = "without yescryptd, programs such as vsftpd cannot reach the ROM";
        report.bad("service", Level::Warning, text, ENABLE);
    } else if installation::is_setuid() {
        report.ok("service", "yescryptd is not running, so the setuid helper checks passwords");
    }
}

pub fn check(facts: &Facts, report: &mut Report) {
    let counters = match &facts.service {
        Ok(Some(counters)) => counters,
        Err(error) if error.kind() == ErrorKind::TimedOut => {
            let text = "yescryptd does not answer, so logins are slow and confined programs fail";
            return report.bad("service", Level::Fault, text, "run `systemctl restart yescryptd`");
        }
        Err(error) if error.kind() == ErrorKind::Other => {
            let cure = "cure that, and run `systemctl restart yescryptd`";
            return report.bad("service", Level::Fault, error, cure);
        }
        _ => return check_absence(facts, report),
    };
    if !installation::is_setuid() && !boot::is_enabled(boot::SERVICE) {
        let text = "the helper is not setuid, so screen lockers will fail after a reboot";
        report.bad("service", Level::Fault, text, ENABLE);
    }
    let find = |name: &str| counters.get(name).and_then(Value::as_f64);
    let get = |name: &str| find(name).unwrap_or(0.0);
    let rate = get("checks_last_minute") / get("uptime_seconds").clamp(1.0, 60.0);
    let (p50, p99) = (get("latency_p50_microseconds") / 1e3, get("latency_p99_microseconds") / 1e3);
    let (queued, overloaded, denied) = (get("queued"), get("overloaded"), get("denied"));
    let summary = format!(
        "yescryptd: {rate:.1} checks/s, latency p50 {p50:.1} ms and p99 {p99:.1} ms, {queued} \
         queued, refused {overloaded} for overload and {denied} for permission"
    );
    report.ok("service", summary);
    if let Some(ago) = find("seconds_since_overload").filter(|ago| *ago < RECENT) {
        let text = format!("{overloaded} requests were refused for load, the last {ago} s ago");
        let cure = "stop the flood, or choose a cheaper hash with `yescryptctl tune --service`";
        report.bad("service", Level::Warning, text, cure);
    }
}
