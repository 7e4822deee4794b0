//! The files that hold hashes: the live ones, their usual backups, and stray copies.

use std::fs;
use std::path::{Path, PathBuf};

use yescrypt_host::accounts::history;
use yescrypt_host::accounts::shadow::{self, PASSWD, SHADOW};

/// Those that the system keeps. shadow comes first: it is the one that matters if we are killed.
pub const USUAL: [&str; 7] = [
    SHADOW,
    PASSWD,
    "/etc/shadow-",
    history::PATH,
    "/etc/passwd-",
    "/var/backups/shadow.bak",
    "/var/backups/passwd.bak",
];

/// Whether logins read it.
pub fn is_live(path: &Path) -> bool {
    path == Path::new(SHADOW) || path == Path::new(PASSWD)
}

/// Other files beside those, whose names suggest a copy.
pub fn strays() -> Vec<PathBuf> {
    let entries = ["/etc", "/etc/security", "/var/backups"].iter().flat_map(fs::read_dir).flatten();
    let mut paths = Vec::new();
    for entry in entries.flatten() {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().to_lowercase());
        let suggests =
            name.contains("passwd") || name.contains("shadow") && !name.contains("gshadow");
        if suggests && path.is_file() && !USUAL.iter().any(|usual| path == Path::new(usual)) {
            paths.push(path);
        }
    }
    paths.sort();
    paths
}

/// Each hash field without its lock, and its account's name. A line may be of shadow, passwd or
/// opasswd, and may have been commented out.
pub fn hashes(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    text.split(|&byte| byte == b'\n').flat_map(|line| {
        let line = line.trim_ascii();
        let mut fields =
            line.strip_prefix(b"#").unwrap_or(line).trim_ascii().split(|&byte| byte == b':');
        let [name, second, _, fourth, fifth] = [(); 5].map(|()| fields.next());
        let is_history = fifth.is_none() && second.and_then(shadow::number).is_some();
        let list = if is_history { fourth } else { second };
        let each =
            list.into_iter().flat_map(move |list| list.split(move |&it| is_history && it == b','));
        each.map(move |field| (name.unwrap_or_default(), shadow::unlocked(field.trim_ascii())))
    })
}
