//! Reading and editing the text of passwd and shadow. An edit changes no other byte.

use zeroize::Zeroizing;

use super::ageing::Dates;
use crate::Bytes;
use crate::sys::nss;

pub const PASSWD: &str = "/etc/passwd";
pub const SHADOW: &str = "/etc/shadow";

/// A well-formed line of passwd. The slices lie in the file's text.
pub struct PasswdLine<'a> {
    pub name: &'a [u8],
    pub hash: &'a [u8],
    pub uid: u32,
}

/// A well-formed line of shadow. The slices lie in the file's text.
pub struct ShadowLine<'a> {
    pub name: &'a [u8],
    pub hash: &'a [u8],
    /// The field that has the date of the last change.
    pub changed: &'a [u8],
    pub dates: Dates,
}

/// A hash field without its lock. `!`, `*`, `*LK*` and any other prefix only keep a hash for later.
pub fn unlocked(field: &[u8]) -> &[u8] {
    if let Some(start) = field.iter().position(|&byte| byte == b'$') {
        return &field[start..];
    }
    &field[field.iter().rposition(|byte| b"!*".contains(byte)).map_or(0, |last| last + 1)..]
}

/// The fields of each line that names an account, or just `user`. Like the C library, this skips
/// leading white space, comments, and NIS's `+` and `-` lines.
pub fn records<'a>(text: &'a [u8], user: Option<&[u8]>) -> impl Iterator<Item = Vec<&'a [u8]>> {
    let lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_start);
    lines
        .filter(|line| line.first().is_some_and(|first| !b"#+-:".contains(first)))
        .filter(move |line| user.is_none_or(|user| line.starts_with(user)))
        .map(|line| {
            let mut fields = Vec::with_capacity(9);
            fields.extend(line.split(|&byte| byte == b':'));
            fields
        })
        .filter(move |fields| user.is_none_or(|user| fields[0] == user))
}

pub fn number(field: &[u8]) -> Option<u32> {
    str::from_utf8(field.trim_ascii()).ok()?.parse().ok()
}

/// The well-formed lines of passwd, or just those of `user`.
pub fn passwd_lines<'a>(
    text: &'a [u8],
    user: Option<&[u8]>,
) -> impl Iterator<Item = PasswdLine<'a>> {
    records(text, user).filter_map(|fields| {
        let &[name, hash, uid, gid, ..] = &fields[..] else { return None };
        number(gid).and(number(uid)).map(|uid| PasswdLine { name, hash, uid })
    })
}

/// The well-formed lines of shadow, or just those of `user`.
pub fn shadow_lines<'a>(
    text: &'a [u8],
    user: Option<&[u8]>,
) -> impl Iterator<Item = ShadowLine<'a>> {
    records(text, user).filter_map(|fields| {
        let &[name, hash, changed, ..] = &fields[..] else { return None };
        Some(ShadowLine { name, hash, changed, dates: Dates::new(nss::shadow_dates(&fields)?) })
    })
}

/// `text` with some of its own slices, given in order, replaced.
pub fn splice<New: AsRef<[u8]>>(text: &[u8], edits: &[(&[u8], New)]) -> Bytes {
    let added: usize = edits.iter().map(|(_, new)| new.as_ref().len()).sum();
    let mut result = Zeroizing::new(Vec::with_capacity(text.len() + added));
    let mut done = 0;
    for (old, new) in edits {
        let start = old.as_ptr().addr() - text.as_ptr().addr();
        result.extend_from_slice(&text[done..start]);
        result.extend_from_slice(new.as_ref());
        done = start + old.len();
    }
    result.extend_from_slice(&text[done..]);
    result
}

/// `text` with one more line, made of `fields`.
pub fn append(text: &[u8], fields: &[&[u8]]) -> Bytes {
    let gap: &[u8] = if text.is_empty() || text.ends_with(b"\n") { b"" } else { b"\n" };
    [text, gap, &Zeroizing::new(fields.join(&b':')), b"\n"].concat().into()
}

/// shadow with a new password for `user`, who gets an entry if there is none.
pub fn with_new_password(shadow: &[u8], user: &[u8], hash: &[u8], today: u64) -> Bytes {
    // Day zero would demand another change at once.
    let day = if today == 0 { String::new() } else { today.to_string() };
    let lines = shadow_lines(shadow, Some(user));
    let edits: Vec<_> =
        lines.flat_map(|line| [(line.hash, hash), (line.changed, day.as_bytes())]).collect();
    if !edits.is_empty() {
        return splice(shadow, &edits);
    }
    let entry = [user, hash, day.as_bytes(), b"", b"", b"", b"", b"", b""];
    // Ahead of a malformed line, or repairing that line would bring the old password back.
    let Some(malformed) = records(shadow, Some(user)).next() else { return append(shadow, &entry) };
    let above = &shadow[..malformed[0].as_ptr().addr() - shadow.as_ptr().addr()];
    let start = above.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    splice(shadow, &[(&shadow[start..start], append(b"", &entry))])
}

/// passwd with a new second field for `user`.
pub fn with_passwd_field(passwd: &[u8], user: &[u8], field: &[u8]) -> Bytes {
    let edits: Vec<_> = passwd_lines(passwd, Some(user)).map(|line| (line.hash, field)).collect();
    splice(passwd, &edits)
}
