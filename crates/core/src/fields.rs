//! Files of `key = value` lines, read as people and their editors write them.

use std::str::FromStr;

use zeroize::Zeroizing;

use crate::{Result, fault};

/// A file's text, without the invisible characters that come of pasting.
pub fn text(bytes: &[u8]) -> Zeroizing<String> {
    // With room for the worst case, so that no unwiped copy is left behind by growing.
    let mut text = Zeroizing::new(String::with_capacity(3 * bytes.len() + 16));
    let _ = encoding_rs::UTF_8.new_decoder().decode_to_string(bytes, &mut text, true);
    text.retain(|c| c != '\u{feff}' && c != '\u{200b}');
    text
}

/// Removes white space and quotes from both ends.
pub fn unquote(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || "\"'“”‘’".contains(c))
}

/// A line that says something.
pub struct Line<'a> {
    /// Counted from 1.
    pub number: usize,
    /// The first word, in lower case.
    pub key: String,
    /// What follows the `=`, or `None` if the line has another form.
    pub value: Option<&'a str>,
}

/// A `;` counts only after a space: `a; b` is more likely a list, whose end must not vanish.
fn without_comment(line: &str) -> &str {
    let starts = |at: usize| at == 0 || line[..at].ends_with(char::is_whitespace);
    let comment = line.match_indices(['#', ';']).find(|&(at, mark)| mark == "#" || starts(at));
    comment.map_or(line, |(at, _)| &line[..at])
}

/// The lines of `text`, without comments and blank ones.
pub fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    text.lines().flat_map(|line| line.split('\r')).zip(1..).filter_map(|(line, number)| {
        let line = Some(without_comment(line).trim()).filter(|line| !line.is_empty())?;
        let end = line.find(|c: char| c == '=' || c == ':' || c.is_whitespace());
        let (key, rest) = line.split_at(end.unwrap_or(line.len()));
        let value = rest.trim_start().strip_prefix('=').map(unquote);
        Some(Line { number, key: unquote(key).to_ascii_lowercase().replace('-', "_"), value })
    })
}

/// A file that we wrote: fields under a format version.
pub struct Record<'a>(Vec<Line<'a>>);

impl<'a> Record<'a> {
    /// The version that this release writes, and the newest that it reads.
    pub const FORMAT: u32 = 1;

    /// Reads the fields, and refuses a format from a later release.
    pub fn parse(text: &'a str) -> Result<Self> {
        let record = Self(lines(text).collect());
        match record.get("format")? {
            Self::FORMAT => Ok(record),
            other => {
                Err(fault!(Damaged, "it has format {other}, which this release does not know")
                    .cure("upgrade"))
            }
        }
    }

    pub fn text(&self, key: &str) -> Result<&'a str> {
        let line = self.0.iter().find(|line| line.key == key);
        line.and_then(|line| line.value)
            .ok_or_else(|| fault!(Damaged, "its field `{key}` is missing"))
    }

    pub fn get<T: FromStr>(&self, key: &str) -> Result<T> {
        self.text(key)?.parse().map_err(|_| fault!(Damaged, "its field `{key}` is damaged"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(bytes: &[u8]) -> Vec<String> {
        let shown = |line: Line<'_>| format!("{} {} {:?}", line.number, line.key, line.value);
        lines(&text(bytes)).map(shown).collect()
    }

    #[test]
    fn every_way_of_saving_a_file_reads_alike() {
        let clean = "# a comment\nmax_memory = 4G\n\nkey\n";
        let expected = ["2 max_memory Some(\"4G\")", "4 key None"];
        let utf16 = || "\u{feff}".encode_utf16().chain(clean.encode_utf16());
        for bytes in [
            clean.into(),
            clean.replace('\n', "\r\n").into(),
            clean.replace('\n', "\r").into(),
            b"\xef\xbb\xbf\nMax-Memory\t=\t'4\xe2\x80\x8bG' # caf\xe9\n\nKEY".to_vec(),
            utf16().flat_map(u16::to_le_bytes).collect(),
            utf16().flat_map(u16::to_be_bytes).collect::<Vec<u8>>(),
        ] {
            assert_eq!(parsed(&bytes), expected, "{bytes:?}");
        }
    }
}
