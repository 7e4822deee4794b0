//! The files that hold hashes: the live ones, their usual backups, and stray copies.

use std::collections::HashMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde_json::value::RawValue;
use yescrypt_core::Bytes;
use yescrypt_core::accounts::history;
use yescrypt_core::accounts::shadow::{self, PASSWD, SHADOW};
use yescrypt_core::policy::Method;

use crate::system::{folders, lines};

/// The files that logins read. shadow comes first: it is the one that matters if we are killed.
const LIVE: [&str; 4] =
    [SHADOW, PASSWD, "/var/lib/extrausers/shadow", "/var/lib/extrausers/passwd"];
/// The folders of systemd's user records, which its NSS module serves.
const USERDB: [&str; 4] =
    ["/etc/userdb", "/run/userdb", "/usr/local/lib/userdb", "/usr/lib/userdb"];
/// The history and the backups that the system keeps.
const KEPT: [&str; 8] = [
    "/etc/shadow-",
    history::PATH,
    "/etc/passwd-",
    "/etc/security/opasswd.old",
    "/var/backups/shadow.bak",
    "/var/backups/passwd.bak",
    "/var/lib/extrausers/shadow-",
    "/var/lib/extrausers/passwd-",
];

/// The files in which the system itself keeps hashes. Some of them may not exist.
pub fn usual() -> Vec<PathBuf> {
    // A record also has a link that is named after its uid.
    let records = USERDB.iter().flat_map(folders::list).filter(|path| !path.is_symlink());
    let mut records: Vec<_> = records.filter(|path| is_user_record(path)).collect();
    records.sort();
    let named = |paths: &[&str]| paths.iter().map(PathBuf::from).collect::<Vec<_>>();
    [named(&LIVE), records, named(&KEPT)].concat()
}

fn is_user_record(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "user" || ending == "user-privileged")
}

/// Whether logins read the file.
pub fn is_live(path: &Path) -> bool {
    LIVE.iter().any(|live| path == Path::new(live))
        || is_user_record(path) && USERDB.iter().any(|folder| path.starts_with(folder))
}

/// Other files beside those, whose names suggest a copy.
pub fn strays() -> Vec<PathBuf> {
    let entries = ["/etc", "/etc/security", "/var/backups"].iter().flat_map(fs::read_dir).flatten();
    let (mut paths, usual) = (Vec::new(), usual());
    for entry in entries.flatten() {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().to_lowercase());
        // Other programs keep other things in files such as dovecot.passwd and htpasswd.
        let bare = name.trim_start_matches(['.', '#']);
        let suggests = bare.starts_with("passwd")
            || bare.starts_with("opasswd")
            || bare.contains("shadow") && !bare.contains("gshadow");
        if suggests && path.is_file() && !usual.contains(&path) {
            paths.push(path);
        }
    }
    paths.sort();
    paths
}

/// Each hash field in `text`, which is from the file `path`, and its account's name.
pub fn hashes_in<'a>(path: &'a Path, text: &'a [u8]) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
    let name = path.file_stem().unwrap_or_default().as_bytes();
    let (record, lines) = if is_user_record(path) { (text, &b""[..]) } else { (&b""[..], text) };
    hashes_in_record(record).into_iter().map(move |hash| (name, hash)).chain(hashes(lines))
}

/// The strings of `privileged.hashedPassword`, as they are written, without their locks.
fn hashes_in_record(text: &[u8]) -> Vec<&[u8]> {
    fn member<'a>(json: &'a [u8], name: &str) -> Option<&'a [u8]> {
        let members: HashMap<String, &RawValue> = serde_json::from_slice(json).ok()?;
        Some(members.get(name)?.get().as_bytes())
    }
    let list = member(text, "privileged").and_then(|part| member(part, "hashedPassword"));
    let strings: Option<Vec<&RawValue>> = list.and_then(|list| serde_json::from_slice(list).ok());
    let strings = strings.into_iter().flatten().map(|string| string.get().trim_matches('"'));
    strings.map(|hash| shadow::unlocked(hash.as_bytes())).collect()
}

/// A hash without the backslashes that some writers of JSON put in front of each slash.
pub fn unescaped(hash: &[u8]) -> Bytes {
    let mut plain = Bytes::from(hash.to_vec());
    if hash.windows(2).any(|pair| pair == br"\/") {
        plain.retain(|&byte| byte != b'\\');
    }
    plain
}

/// Each whole hash with a `$` prefix, wherever it stands in `text`.
pub fn hashes_anywhere(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"./$=".contains(byte);
    let words = text.split(move |byte| !is_part(byte)).filter(|word| word.len() > 25);
    words.map(shadow::unlocked).filter(|word| {
        !matches!(Method::of(word), Method::Other | Method::Des | Method::BsdiDes)
            && Method::of(word).is_whole(word)
    })
}

/// Each hash field without its lock, and its account's name. A line may be of shadow, passwd or
/// opasswd, and may have been commented out.
pub fn hashes(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    lines::each(text).filter(|line| !line.is_empty()).flat_map(|line| {
        let (name, hashes) = hashes_in_line(line.trim_ascii());
        hashes.into_iter().map(move |hash| (name, hash))
    })
}

/// Whether a line has as many fields as one of shadow, passwd or opasswd.
pub fn is_account_line(line: &[u8]) -> bool {
    let fields: Vec<&[u8]> = line.splitn(8, |&byte| byte == b':').collect();
    let is_name = !fields[0].is_empty() && fields[0].iter().all(u8::is_ascii_graphic);
    is_name
        && (fields.len() >= 7 && line.len() < 1024
            || fields.len() == 4 && shadow::number(fields[1]).is_some())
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

    #[test]
    fn a_user_record_gives_the_hashes_in_its_privileged_part() {
        let text =
            br#"{"realName": "$6$no", "privileged": {"hashedPassword": ["!$6$a\/b", "$1$c"]}}"#;
        let found: Vec<_> = hashes_in("/etc/userdb/ada.user-privileged".as_ref(), text).collect();
        assert_eq!(found, [(&b"ada"[..], &br"$6$a\/b"[..]), (b"ada", b"$1$c")]);
        assert_eq!(*unescaped(found[0].1), b"$6$a/b");
    }
}
