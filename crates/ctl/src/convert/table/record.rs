//! A record of a table or a directory. The records' texts, end to end, are the input.

use std::collections::BTreeMap;
use std::ops::Range;

use yescrypt_core::{Bytes, Fault, Result, fault};

/// The most that one record may have.
pub const MAX_RECORD: usize = 64 << 20;
pub const BOM: &[u8] = b"\xef\xbb\xbf";

/// The values of each attribute, by its name in lower case.
pub type PolicyState = BTreeMap<String, Vec<Vec<u8>>>;

#[derive(Default)]
pub struct Record {
    pub text: Bytes,
    /// A row's first column, an account's name or an entry's DN.
    pub id: Option<Vec<u8>>,
    /// An entry's entryCSN, which changes whenever the entry does.
    pub version: Option<Vec<u8>>,
    /// The entry's state under the ppolicy overlay, if its directory is known to use that.
    pub ppolicy: Option<PolicyState>,
    /// Headers, comments and empty rows have none, and a directory's entry may have several.
    pub passwords: Vec<Password>,
}

impl Record {
    /// What finds the same record in an old copy: its id, or else its line.
    pub fn key(&self, password: &Password) -> Vec<u8> {
        self.id.clone().unwrap_or_else(|| password.line.to_string().into_bytes())
    }
}

pub struct Password {
    pub line: u64,
    /// Where it stands in the record's text, with its quotes or its encoding.
    pub span: Range<usize>,
    /// Its value, or why that cannot be taken for a password.
    pub value: Result<Bytes>,
    pub spelling: Spelling,
}

/// How a new value must be written in the place of a password.
pub enum Spelling {
    /// As it is, in a format that has no quotes.
    Bare { delimiter: u8 },
    /// As a field of CSV. A field that had quotes keeps them.
    Csv { delimiter: u8, quoted: bool },
    /// As an attribute of LDIF, folded as the old value was. The span is the whole attribute.
    Ldif { name: Vec<u8>, base64: bool, spaces: usize, fold: Option<(usize, &'static [u8])> },
}

/// How many lines end in `text`, whether with LF, CRLF or CR.
pub fn line_breaks(text: &[u8]) -> u64 {
    let ends_a_line = |&at: &usize| text[at] == b'\n' || text.get(at + 1) != Some(&b'\n');
    memchr::memchr2_iter(b'\n', b'\r', text).filter(ends_a_line).count() as u64
}

pub fn cut_off(line: u64) -> Fault {
    fault!(Damaged, "the input stops in the middle of line {line}, so it was cut off")
        .cure("dump it again, or if it is whole, end it with a line break")
}
