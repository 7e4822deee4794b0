//! `audit --check`: what a thief could still guess, and where that was looked for.

use serde_json::{Value, json};
use yescrypt_core::Result;
use yescrypt_core::policy::Policy;

use super::args::Format;
use crate::accounts::archives::{Archives, PLACES};
use crate::accounts::exposure::{Exposure, Leftover};
use crate::accounts::survey;
use crate::application;
use crate::status::theft;
use crate::system::names::Names;
use crate::system::process::need_root;
use crate::ui::{output, say};

/// Gives `false` if anything can be guessed that need not be.
pub fn check(format: Format) -> Result<bool> {
    need_root()?;
    let policy = Policy::read();
    let mut accounts = survey::survey(&policy.secrets)?;
    accounts.extend(survey::in_directories(&policy.secrets, &accounts)?);
    let mut exposure = Exposure::find(&policy, &accounts)?;
    let Archives { leftovers, unread } = Archives::search(&policy.config, &exposure.leftovers)?;
    // A packed file with a name like shadow's counts unless it could be unpacked.
    let is_unread = |copy: &Leftover| unread.iter().any(|(path, _)| *path == copy.path);
    exposure.leftovers.retain(|copy| copy.users.is_some() || is_unread(copy));
    exposure.leftovers.extend(leftovers);
    let verdicts = theft::verdicts(&exposure, &accounts)?;
    drop(accounts);

    let Exposure { unprotected, empty, leftovers, portable, groups } = &exposure;
    if format.json {
        let list = |names: &Names| -> Value {
            names.sorted().into_iter().map(String::from_utf8_lossy).collect()
        };
        let copy = |Leftover { path, users, cure }: &Leftover| {
            let users = users.as_ref().map(list);
            json!({ "file": path.to_string_lossy(), "users": users, "cure": cure })
        };
        let unread = unread
            .iter()
            .map(|(path, why)| json!({ "file": path.to_string_lossy(), "cause": why }));
        output::json(&json!({
            "ok": exposure.is_none(),
            "unprotected": list(unprotected),
            "empty": list(empty),
            "leftovers": leftovers.iter().map(copy).collect::<Value>(),
            "portable": list(portable),
            "groups": list(groups),
            "unread": unread.collect::<Value>(),
            "searched": PLACES,
            "applications": Vec::from_iter(application::groups(&policy.secrets)),
            "theft": { "account_files": verdicts.account_files, "disk": verdicts.disk },
        }))?;
        return Ok(exposure.is_none());
    }

    let tell = |heading: &str, names: &Names| {
        output::any_names(names.sorted()).inspect(|names| say!("{heading}: {names}"));
    };
    tell("Not protected (run `yescryptctl protect`)", unprotected);
    tell("No password (set one, or run `passwd -l`)", empty);
    for Leftover { path, users, cure } in leftovers {
        let heading = format!("Left over in {} ({cure})", output::path(path));
        match users {
            Some(users) => tell(&heading, users),
            None => say!("{heading}: its name suggests hashes, but it cannot be read"),
        }
    }
    tell("Portable by design, so give them long passwords", portable);
    tell("Group passwords, which only crypt() checks", groups);
    for (path, why) in &unread {
        say!("Not wholly searched: {}, because {why}.", output::path(path));
    }
    say!("Searched:");
    PLACES.iter().for_each(|place| say!("  {place}"));
    let whose = application::any_groups(&policy.secrets).map(|groups| format!(" ({groups})"));
    say!(
        "This cannot see backups elsewhere, nor the hashes of applications{}; give those to \
         `yescryptctl audit --stdin`.",
        whose.unwrap_or_default()
    );
    match exposure.is_none() {
        true => say!("Nothing else that was searched can be guessed without the ROM or the key."),
        false => say!("Some passwords here can still be guessed."),
    }
    say!("{}\n{}", verdicts.account_files, verdicts.disk);
    Ok(exposure.is_none())
}
