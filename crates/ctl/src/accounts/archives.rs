//! Looking for guessable hashes where no command can convert them: in archives, in version history
//! and in logs. This reads a lot, so only `audit --check` does it.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use yescrypt_core::policy::config::Config;
use yescrypt_core::{Result, fault};

use super::copies;
use super::exposure::Leftover;
use super::sieve::{self, Sieve};
use crate::system::folders;
use crate::system::process::{self, Run};

const BACKUPS: &str = "/var/backups";
const JOURNALS: [&str; 2] = ["/var/log/journal", "/run/log/journal"];
/// How a packed file starts, and the command that prints what is in it.
const UNPACKERS: [(&[u8], &[&str]); 6] = [
    (b"\x1f\x8b", &["gzip", "-dc"]),
    (b"\xfd7zXZ", &["xz", "-dc"]),
    (b"BZh", &["bzip2", "-dc"]),
    (b"\x28\xb5\x2f\xfd", &["zstd", "-dc"]),
    (b"\x04\x22\x4d\x18", &["lz4", "-dc"]),
    (b"PK\x03\x04", &["unzip", "-p"]),
];
const OTHER_HISTORIES: [&str; 4] = ["/etc/.bzr", "/etc/.hg", "/etc/.svn", "/etc/_darcs"];

/// Where [`Archives::search`] and the survey of the account files look, for a report.
pub const PLACES: [&str; 6] = [
    "the account files, systemd's user records and the password history",
    "files under /etc that are named like copies of those, or like archives",
    "every file and archive in /var/backups",
    "the history in /etc/.git",
    "the commands and authentication messages in the journal, auth.log and secure",
    "root's shell history",
];

#[derive(Default)]
pub struct Archives {
    pub leftovers: Vec<Leftover>,
    /// What may hold hashes but cannot be read, and why.
    pub unread: Vec<(PathBuf, String)>,
}

impl Archives {
    /// `known` are the copies that have been reported already.
    pub fn search(config: &Config, known: &[Leftover]) -> Result<Self> {
        let (mut archives, sieve) = (Self::default(), Sieve::new(config)?);
        let mut paths = [copies::strays(), archives.files_under(BACKUPS.as_ref(), 8)].concat();
        let in_etc = Self::default().files_under("/etc".as_ref(), 3);
        paths.extend(in_etc.into_iter().filter(|path| suggests_a_copy(path)));
        paths.sort();
        paths.dedup();
        let usual = copies::usual();
        paths.retain(|path| {
            !usual.contains(path) && known.iter().all(|it| it.path != *path || it.users.is_none())
        });
        for path in &paths {
            let cure = "delete it, or move it off this machine";
            archives.note(sieve.clone(), path, cure, |sieve| unpack(path, sieve));
        }

        if Path::new("/etc/.git").exists() {
            let arguments = ["--git-dir=/etc/.git", "cat-file", "--batch-all-objects", "--batch"];
            let cure = "move it off this machine, and start a new history";
            archives.note(sieve.clone(), "/etc/.git".as_ref(), cure, |sieve| {
                pipe(Command::new("git").args(arguments), sieve)
            });
        }
        for path in OTHER_HISTORIES.iter().map(PathBuf::from).filter(|path| path.exists()) {
            archives.unread.push((path, "only git's history can be searched".into()));
        }
        archives.search_logs(sieve);
        Ok(archives)
    }

    /// A command such as `useradd -p HASH` is logged with its arguments.
    fn search_logs(&mut self, sieve: Sieve<'_>) {
        let mut logs = Self::default().files_under("/var/log".as_ref(), 0);
        logs.retain(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            ["auth.log", "secure", "sudo.log"].iter().any(|start| name.starts_with(start))
        });
        logs.extend(["/root/.bash_history", "/root/.zsh_history"].map(PathBuf::from));
        for path in logs.iter().filter(|path| path.is_file()) {
            let cure = "delete it, or the lines that have a hash";
            self.note(sieve.clone(), path, cure, |sieve| unpack(path, sieve));
        }
        let has_journal =
            |folder: &&str| !Self::default().files_under(folder.as_ref(), 1).is_empty();
        let Some(journal) = JOURNALS.into_iter().find(has_journal) else { return };
        let cure = "run `journalctl --rotate --vacuum-time=1s`, which deletes the whole journal";
        self.note(sieve, journal.as_ref(), cure, |sieve| {
            pipe(Command::new("journalctl").args(["-q", "--all", "--field=_CMDLINE"]), sieve)?;
            let of_logins = ["-q", "--all", "-o", "cat", "SYSLOG_FACILITY=4", "SYSLOG_FACILITY=10"];
            pipe(Command::new("journalctl").args(of_logins), sieve)
        });
    }

    fn note(
        &mut self,
        mut sieve: Sieve<'_>,
        path: &Path,
        cure: &str,
        fill: impl FnOnce(&mut Sieve<'_>) -> Result<()>,
    ) {
        let filled = fill(&mut sieve);
        let (users, unreadable) = sieve.finish();
        self.unread
            .extend(filled.err().map(|why| why.cause).or(unreadable).map(|why| (path.into(), why)));
        if !users.is_empty() {
            self.leftovers.push(Leftover {
                path: path.into(),
                users: Some(users),
                cure: cure.into(),
            });
        }
    }

    /// The files in a folder, and in its folders down to `depth`.
    fn files_under(&mut self, folder: &Path, depth: u32) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for path in folders::list(folder) {
            if path.is_file() {
                paths.push(path);
            } else if path.is_dir() && (depth == 0 || path.is_symlink()) {
                self.unread.push((path, "it is a link to a folder, or lies too deep".into()));
            } else if path.is_dir() {
                paths.extend(self.files_under(&path, depth - 1));
            }
        }
        paths
    }
}

fn suggests_a_copy(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_archive = [".tar", ".tgz", ".txz", ".zip"].iter().any(|part| name.contains(part));
    !path.is_symlink() && (is_archive || name.contains("shadow") && !name.contains("gshadow"))
}

/// Writes a file's contents to `sieve`, unpacked if they are packed.
fn unpack(path: &Path, sieve: &mut Sieve<'_>) -> Result<()> {
    if sieve::is_opaque(path.as_os_str().as_bytes()) {
        return Err(fault!(Refused, "it is encrypted, or packed in a way that is not known"));
    }
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    (&mut file).take(512).read_to_end(&mut start)?;
    match UNPACKERS.iter().find(|(magic, _)| start.starts_with(magic)) {
        Some((_, words)) => pipe(Command::new(words[0]).args(&words[1..]).arg(path), sieve),
        None => Ok(io::copy(&mut start.chain(file), sieve).map(drop)?),
    }
}

fn pipe(command: &mut Command, sieve: &mut Sieve<'_>) -> Result<()> {
    let how = Run { interruptible: true, ..Run::default() };
    process::run_into(command, how, sieve)?.success().map(drop)
}
