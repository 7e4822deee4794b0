//! Whether the groups that have keys are served. Their hashes are out of our sight.

use yescrypt_core::accounts::groups::{self, GROUP};
use yescrypt_core::files;

use super::facts::Facts;
use super::report::{Level, Report};
use crate::application;
use crate::store::inventory::Inventory;
use crate::system::boot;

const TOPIC: &str = "apps";

pub fn check(facts: &Facts, report: &mut Report) {
    let secrets = &facts.policy.secrets;
    let Some(list) = application::any_groups(secrets) else { return };
    // A host of a fleet may hold the keys of applications that run elsewhere.
    let (is_enabled, answer) = (boot::is_enabled(boot::VARLINK), yescrypt_client::ping());
    let level = Level::fault_if(is_enabled || answer.is_ok());
    let enable = format!("run `systemctl enable {} && systemctl restart yescryptd`", boot::VARLINK);
    match (answer, is_enabled) {
        (Ok(()), true) => {
            report.ok(TOPIC, format!("yescryptd serves {list}, whose hashes cannot be tried here"));
        }
        (Ok(()), false) => {
            report.bad(
                TOPIC,
                Level::Warning,
                format!("nothing serves {list} after a reboot"),
                enable,
            );
        }
        (Err(_), false) => report.bad(TOPIC, level, format!("nothing serves {list}"), enable),
        (Err(why), true) => {
            let text = format!("yescryptd does not answer {list}: {why}");
            let cure =
                format!("run `systemctl stop yescryptd && systemctl restart {}`", boot::VARLINK);
            report.bad(TOPIC, level, text, cure);
        }
    }
    if facts.policy.config.rom.is_none() && !secrets.recipe_files.is_empty() {
        let text = format!("the new hashes of {list} get no ROM, though this host has one");
        report.bad(TOPIC, Level::Warning, text, "set `rom` and `memory` as on the other servers");
    }
    let text = files::read(GROUP.as_ref()).ok().flatten().unwrap_or_default();
    for group in application::groups(secrets) {
        if groups::gid(&text, &group).is_none() {
            let text = format!("{GROUP} has no group {group}, so nobody may use its keys");
            let cure = format!("give it back its name; or run `groupadd --system {group}`");
            report.bad(TOPIC, level, text, cure);
        }
        if secrets.newest_key_of(&group).is_none() && secrets.key_faults().is_empty() {
            let text = format!("the keys of {group} are all on standby, so it gets no new hashes");
            report.bad(TOPIC, Level::Warning, text, "run `yescryptctl key promote NAME`");
        }
    }
}
