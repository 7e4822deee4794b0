//! The files that hold hashes: the live ones, their usual backups, and stray copies.

use std::fs;
use std::path::{Path, PathBuf};

use yescrypt_core::accounts::history;
use yescrypt_core::accounts::shadow::{self, PASSWD, SHADOW};

use crate::system::lines;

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
    lines::each(text).flat_map(|line| {
        let (name, hashes) = hashes_in_line(line.trim_ascii());
        hashes.into_iter().map(move |hash| (name, hash))
    })
}

fn hashes_in_line(line: &[u8]) -> (&[u8], Vec<&[u8]>) {
    let is_comment = line.starts_with(b"#");
    let line = line.strip_prefix(b"#").unwrap_or(line).trim_ascii();
    let mut fields = line.split(|&byte| byte == b':');
    let [name, second, _, fourth, fifth] = [(); 5].map(|()| fields.next());
    let name = name.unwrap_or_default();
    let bare = |field| shadow::unlocked(<[u8]>::trim_ascii(field));

    // In a remark, a hash may stand anywhere, so no part of it can be shown as a name.
    if is_comment && second.is_none_or(|second| name.contains(&b' ') || second.contains(&b' ')) {
        let words = line.split(|byte| b": \t".contains(byte)).map(bare);
        let hashes = words.filter(|word| word.starts_with(b"$") && word.len() > 25);
        return (b"#remark", hashes.collect());
    }
    let is_history = fifth.is_none() && second.and_then(shadow::number).is_some();
    if is_history {
        let list = fourth.into_iter().flat_map(|list| list.split(|&byte| byte == b','));
        return (name, list.map(bare).collect());
    }
    (name, second.map(bare).into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_line_gives_its_hashes_under_a_name_that_holds_none() {
        let hash = format!("$6$salt${}", "x".repeat(86));
        let text = "ada:!@:1::::::\r\n#bob:@:1::::::\ncy:7:2:@,@\n# it was @ once\n#@";
        let text = text.replace('@', &hash);
        let expected = ["ada", "bob", "cy", "cy", "#remark", "#remark"];
        let expected = expected.map(|name| (name.as_bytes(), hash.as_bytes()));
        assert_eq!(hashes(text.as_bytes()).collect::<Vec<_>>(), expected);
    }
}
