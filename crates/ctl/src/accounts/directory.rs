//! The accounts that NSS lists beyond the local files.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use yescrypt_core::{Bytes, Context, Result, fault, fields, files};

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
            let (mut ours, theirs) = UnixStream::pair()?;
            let mut child = Command::new("getent")
                .args(["-s", &source, database])
                .stdout(OwnedFd::from(theirs))
                .stderr(Stdio::null())
                .spawn()
                .context("cannot run getent")?;
            ours.set_read_timeout(Some(PATIENCE))?;
            let listed = ours.read_to_end(&mut text);
            let _ = (child.kill(), child.wait());
            if listed.is_err() {
                let fault = fault!(Busy, "the name service `{source}` does not list its accounts");
                return Err(fault.cure("bring its server back"));
            }
        }
    }
    Ok(text)
}
