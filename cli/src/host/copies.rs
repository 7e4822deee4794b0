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
        // Other programs keep other things in files such as dovecot.passwd and htpasswd.
        let bare = name.trim_start_matches(['.', '#']);
        let suggests = bare.starts_with("passwd")
            || bare.starts_with("opasswd")
            || bare.contains("shadow") && !bare.contains("gshadow");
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
        let (line, is_comment) = (line.trim_ascii(), line.trim_ascii().starts_with(b"#"));
        let line = line.strip_prefix(b"#").unwrap_or(line).trim_ascii();
        let mut fields = line.split(|&byte| byte == b':');
        let [name, second, _, fourth, fifth] = [(); 5].map(|()| fields.next());
        let is_history = fifth.is_none() && second.and_then(shadow::number).is_some();
        // In a remark, a hash may stand anywhere.
        let is_spaced = [name, second].into_iter().flatten().any(|field| field.contains(&b' '));
        let is_remark = is_comment && (is_spaced || second.is_none());
        let (list, separators): (_, &[u8]) = match (is_remark, is_history) {
            (true, _) => (Some(line), b": \t"),
            (false, true) => (fourth, b","),
            (false, false) => (second, b""),
        };
        let each = list.into_iter().flat_map(|list| list.split(|byte| separators.contains(byte)));
        let each = each.map(|field| shadow::unlocked(field.trim_ascii()));
        each.filter(move |hash| !is_remark || hash.starts_with(b"$") && hash.len() > 25)
            .map(move |hash| (name.unwrap_or_default(), hash))
    })
}
