//! The text of /etc/security/opasswd, whose lines are `name:uid:count:hash,hash`, oldest first.

use zeroize::Zeroizing;

use super::shadow::{append, records, splice};
use crate::Bytes;

/// Where the history is. pam_unix and pam_pwhistory use the same file.
pub const PATH: &str = "/etc/security/opasswd";

fn split(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).filter(|hash| !hash.is_empty())
}

/// Each old hash with its account's name, for everyone or just for `user`.
pub fn hashes<'a>(
    text: &'a [u8],
    user: Option<&[u8]>,
) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
    let lines = records(text, user).filter(|fields| fields.len() == 4);
    lines
        .map(|fields| (fields[0], fields[3]))
        .flat_map(|(name, list)| split(list).map(move |hash| (name, hash)))
}

/// The history with `hash` as the newest of `user`'s, of which the last `keep` stay.
pub fn with_hash(text: &[u8], user: &[u8], uid: u32, hash: &[u8], keep: usize) -> Bytes {
    let line = records(text, Some(user)).find(|fields| fields.len() == 4);
    let older = line.iter().flat_map(|fields| split(fields[3])).filter(|older| *older != hash);
    let all: Vec<&[u8]> = older.chain([hash]).collect();
    let kept = &all[all.len().saturating_sub(keep)..];
    let (count, list) = (kept.len().to_string(), Zeroizing::new(kept.join(&b',')));
    match line {
        Some(fields) => splice(text, &[(fields[2], count.as_bytes()), (fields[3], &list)]),
        None => append(text, &[user, uid.to_string().as_bytes(), count.as_bytes(), &list]),
    }
}
