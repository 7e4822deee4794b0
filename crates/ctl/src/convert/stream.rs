//! Protecting the hashes in a stream of text. Every other byte passes through.

use std::io::Read;

use indicatif::ProgressBar;
use yescrypt_core::accounts::shadow;
use yescrypt_core::{Bytes, Context, Result, fault};

use super::protector::{Plan, Protector};
use super::scan::{self, Found};
use crate::ui::{note, output};

/// How much is converted at once. A longer line is cut after a quote or a space.
const PIECE: usize = 1 << 20;

#[derive(Default)]
pub struct Tally {
    pub converted: usize,
    pub protected_already: usize,
    pub left: usize,
    /// The names of Dovecot's schemes that became `{CRYPT}`.
    pub renamed: usize,
    /// The lines before the present piece.
    lines: usize,
}

/// How much of `text` can be converted before more has come.
fn whole_part(text: &[u8]) -> Result<usize> {
    if let Some(end) = text.iter().rposition(|byte| b"\n\r".contains(byte)) {
        // A digest waits for the next line, which may continue it.
        let start = text[..end].iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        let can_wait = start > 0 || text.len() < PIECE;
        return Ok(if can_wait && scan::may_be_folded(&text[..end]) { start } else { end + 1 });
    }
    if text.len() < PIECE {
        return Ok(0);
    }
    let end = text.iter().rposition(|byte| b"'\" \t;".contains(byte));
    end.map(|end| end + 1).ok_or(fault!(Refused, "the input has a word of over 1 MiB"))
}

pub fn filter(protector: &Protector<'_>, mut input: impl Read) -> Result<Tally> {
    let (mut tally, mut buffer, mut filled) = (Tally::default(), Bytes::from(vec![0; PIECE]), 0);
    loop {
        let count = input.read(&mut buffer[filled..]).context("cannot read standard input")?;
        filled += count;
        let whole = if count == 0 { filled } else { whole_part(&buffer[..filled])? };
        output::deliver_all(&*convert(protector, &buffer[..whole], &mut tally)?)?;
        if count == 0 {
            return Ok(tally);
        }
        buffer.copy_within(whole..filled, 0);
        filled -= whole;
    }
}

fn convert(protector: &Protector<'_>, text: &[u8], tally: &mut Tally) -> Result<Bytes> {
    if text.contains(&0) {
        let fault = fault!(Invalid, "the input holds a NUL, so it is binary or in UTF-16");
        return Err(fault.cure("give text in UTF-8, as `iconv -f UTF-16 -t UTF-8` makes it"));
    }
    let lines = |text: &[u8]| text.iter().filter(|&&byte| byte == b'\n').count();
    let (mut edits, mut to_wrap, mut counted) = (Vec::new(), Vec::new(), 0);
    for found in scan::find(text) {
        let (Found::Hash { hash: old, .. }
        | Found::Digest(old)
        | Found::Cut(old)
        | Found::Other(old)
        | Found::Doubtful(old)) = found;
        let start = old.as_ptr().addr() - text.as_ptr().addr();
        tally.lines += lines(&text[counted..start]);
        counted = start;
        let new = match plan(protector, &found) {
            Ok(Plan::Keep) => {
                tally.protected_already += 1;
                continue;
            }
            Err(why) => {
                note!("line {}: left as it was: {why}", tally.lines + 1);
                tally.left += 1;
                continue;
            }
            Ok(Plan::Rekey(new)) => Some(new),
            Ok(Plan::Wrap(bare)) => {
                to_wrap.push(bare);
                None
            }
        };
        let scheme = match found {
            Found::Hash { scheme, .. } => scheme,
            Found::Digest(_) => Some(&old[..0]),
            _ => None,
        };
        if let Some(scheme) = scheme {
            edits.push((scheme, Some("{CRYPT}".into())));
            tally.renamed += 1;
        }
        edits.push((old, new));
        tally.converted += 1;
    }
    tally.lines += lines(&text[counted..]);
    let wrapped = if to_wrap.is_empty() {
        Vec::new()
    } else {
        protector.wrap(&to_wrap, None, &ProgressBar::hidden())?
    };
    let mut wrapped = wrapped.into_iter();
    let filled =
        edits.into_iter().filter_map(|(old, new)| Some((old, new.or_else(|| wrapped.next())?)));
    Ok(shadow::splice(text, &filled.collect::<Vec<_>>()))
}

fn plan(protector: &Protector<'_>, found: &Found<'_>) -> Result<Plan> {
    match found {
        Found::Hash { hash, .. } => protector.plan(hash),
        Found::Digest(old) => protector.plan_digest(old).unwrap_or_else(|| {
            let fault = fault!(Damaged, "it is damaged, or its digest is not in base64");
            Err(fault.cure("set a new password"))
        }),
        Found::Cut(_) => {
            Err(fault!(Refused, "part of it is escaped, or folded into the next line")
                .cure("give it in one piece, with no escapes"))
        }
        Found::Other(_) => Err(fault!(
            Refused,
            "it looks like a hash or a password, but is nothing that crypt() makes"
        )),
        Found::Doubtful(_) => Err(fault!(Refused, "it may be a DES hash or just a word")
            .cure("if it is a hash, put {CRYPT} before it")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_waits_for_its_next_line_unless_the_buffer_is_full() {
        let whole = |text: &str| whole_part(text.as_bytes()).ok();
        assert_eq!(whole("dn: a\npw: {SSHA}b\n"), Some(6));
        assert_eq!(whole("dn: a\npw: {SSHA256}b\r\n c"), Some(6));
        assert_eq!(whole("pw: {SSHA}b\n c\nsn"), Some(15));
        assert_eq!(whole(&format!("pw: {{SSHA}}b\n{}", "x".repeat(PIECE - 12))), Some(12));
    }
}
