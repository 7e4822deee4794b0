//! The accounts that NSS lists beyond the local files.

use std::process::Command;
use std::time::Duration;

use yescrypt_core::{Bytes, FaultKind, Result, fault, fields, files};

use crate::system::process::{self, Run};

/// How long a directory may be silent.
const PATIENCE: Duration = Duration::from_secs(5);

/// The sources of a database, but for `files`.
fn sources(nsswitch: &str, database: &str) -> Vec<String> {
    let lines = nsswitch.lines().filter_map(|line| line.split('#').next()?.split_once(':'));
    let words = lines.filter(|(name, _)| name.trim() == database).flat_map(|(_, rest)| {
        // What stands in brackets is an action.
        rest.split(['[', ']']).step_by(2).flat_map(str::split_whitespace)
    });
    words.filter(|word| *word != "files").map(String::from).collect()
}

/// The lines of shadow and then of passwd from each other source. A process of its own lists them,
/// since a source may hang.
pub fn lines() -> Result<Bytes> {
    let nsswitch = fields::text(&files::read("/etc/nsswitch.conf".as_ref())?.unwrap_or_default());
    let mut text = Bytes::default();
    for database in ["shadow", "passwd"] {
        for source in sources(&nsswitch, database) {
            let how = Run { patience: Some(PATIENCE), interruptible: true, ..Run::default() };
            match process::run(Command::new("getent").args(["-s", &source, database]), how) {
                Ok(ended) => text.extend_from_slice(&ended.stdout),
                Err(why) if why.kind == FaultKind::Busy => {
                    let why =
                        fault!(Busy, "the name service `{source}` does not list its accounts");
                    return Err(why.cure("bring its server back"));
                }
                Err(why) => return Err(why),
            }
        }
    }
    Ok(text)
}
