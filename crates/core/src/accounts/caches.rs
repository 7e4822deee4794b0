//! Telling name caches that the account files changed.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::log;

const PATIENCE: Duration = Duration::from_secs(5);

/// Each cache's socket, and the command that empties it.
const CACHES: [(&str, &str, &[&str]); 2] = [
    ("/run/nscd/socket", "/usr/sbin/nscd", &["-i", "passwd"]),
    ("/var/lib/sss/pipes/nss", "/usr/sbin/sss_cache", &["-U"]),
];

/// Flushes nscd and sssd where they run. A failure is only logged.
pub fn flush_name_caches() {
    for (_, program, arguments) in CACHES.iter().filter(|(socket, ..)| Path::new(socket).exists()) {
        if let Err(error) = run(program, arguments) {
            log::notice(format_args!("{program} did not flush its cache: {error}"));
        }
    }
}

fn run(program: &str, arguments: &[&str]) -> std::io::Result<()> {
    let mut child = Command::new(program).args(arguments).env_clear().current_dir("/").spawn()?;
    let start = Instant::now();
    while child.try_wait()?.is_none() {
        if start.elapsed() > PATIENCE {
            child.kill()?;
            return Err(std::io::ErrorKind::TimedOut.into());
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}
