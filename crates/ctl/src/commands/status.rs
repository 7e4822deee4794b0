//! `status`.

use serde_json::{Value, json};
use yescrypt_core::{Result, log};

use super::args::Format;
use crate::pam::stacks::Stacks;
use crate::status::theft::Verdicts;
use crate::status::{self, Finding, Level};
use crate::system::process::need_root;
use crate::ui::{output, say};

pub fn run(is_logged: bool, format: Format) -> Result<bool> {
    need_root()?;
    let (mut facts, mut report) = status::examine()?;
    if is_logged {
        // The path unit that starts this does not watch meanwhile, so look for a change ourselves.
        while Stacks::read()? != facts.stacks {
            (facts, report) = status::examine()?;
        }
        for Finding { text, cure, .. } in
            report.findings.iter().filter(|it| it.level == Level::Fault)
        {
            log::error(format_args!("{text}; {}", cure.as_deref().unwrap_or_default()));
        }
    }
    let good = report.is_good();
    if format.json {
        let entry = |finding: &Finding| {
            json!({
                "topic": finding.topic,
                "level": finding.level.word(),
                "text": finding.text,
                "cure": finding.cure,
            })
        };
        let theft = |it: Verdicts| json!({ "account_files": it.account_files, "disk": it.disk });
        output::json(&json!({
            "ok": good,
            "checks": report.findings.iter().map(entry).collect::<Value>(),
            "theft": report.theft.map(theft),
            "service": facts.service.ok().flatten(),
        }))?;
        return Ok(good);
    }
    for finding in &report.findings {
        say!("{:8} {:9} {}", finding.level.word(), finding.topic, finding.text);
        finding.cure.iter().for_each(|cure| say!("{:18} Cure: {cure}", ""));
    }
    match (good, report.is_certain) {
        (true, true) => say!("\nEvery local account can log in, now and after a reboot."),
        (true, false) => say!("\nNo fault was found, but not everything could be tried."),
        (false, _) => say!("\nLogins or password changes are at risk."),
    }
    if let Some(Verdicts { account_files, disk }) = report.theft {
        say!(
            "Only `yescryptctl audit --check` looks for old hashes in archives, history and logs."
        );
        say!("{account_files}\n{disk}");
    }
    Ok(good)
}
