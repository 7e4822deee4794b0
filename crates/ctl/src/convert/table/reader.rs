//! The one reader of tables: it gives any format as records, in bounded memory.

use std::fmt;
use std::io::Read;

use yescrypt_core::policy::Policy;
use yescrypt_core::size::Size;
use yescrypt_core::{Bytes, Context, Fault, Result, fault};

use super::columns::Columns;
use super::detect::{Detected, detect};
use super::ldif::{self, Entries};
use super::options::{Format, Options};
use super::record::{BOM, MAX_RECORD, Record, line_breaks};
use super::rows::{Dialect, Splitter};
use crate::convert::field::Place;
use crate::convert::undo::Originals;

/// How much is read at once, unless a record is larger.
const PIECE: usize = 1 << 20;

/// The input, as far as it has been read and not yet given out.
struct Buffer<R> {
    source: R,
    bytes: Bytes,
    start: usize,
    end: usize,
    at_end: bool,
}

impl<R: Read> Buffer<R> {
    fn text(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    /// Reads on, for the record on line `line`, which is not all there yet.
    fn fill(&mut self, line: u64) -> Result<()> {
        let length = self.end - self.start;
        if length > MAX_RECORD + PIECE / 2 {
            return Err(too_large(line));
        }
        self.bytes.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, length);
        let wanted = (2 * length).clamp(PIECE, MAX_RECORD + PIECE);
        while self.end < wanted && !self.at_end {
            if self.end == self.bytes.len() {
                // To grow in place would leave an unwiped copy behind.
                let mut larger = Bytes::from(vec![0; (16 * self.end).clamp(4096, wanted)]);
                larger[..self.end].copy_from_slice(self.text());
                self.bytes = larger;
            }
            let count = self.source.read(&mut self.bytes[self.end..]);
            let count = count.context(format_args!("cannot read the input after line {line}"))?;
            (self.end, self.at_end) = (self.end + count, count == 0);
        }
        Ok(())
    }
}

fn too_large(line: u64) -> Fault {
    let limit = Size(MAX_RECORD as u64);
    fault!(Refused, "the record on line {line} is over the limit of {limit}")
        .cure("look for a quote that is never closed, or dump only the ids and the passwords")
}

pub enum Layout {
    Delimited(Columns, Box<Splitter>),
    /// `is_a_search` says that the start of the input has nothing but passwords.
    Ldif {
        entries: Entries,
        is_a_search: bool,
    },
}

impl Layout {
    /// Whether the input has the fields of /etc/shadow.
    pub fn is_shadow(&self) -> bool {
        matches!(self, Self::Delimited(columns, _) if columns.is_shadow)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Delimited(columns, _) = self else { return f.write_str("the LDIF's passwords") };
        match columns.dialect {
            Dialect::Lines => f.write_str("the hash on each line"),
            Dialect::Passwd => f.write_str("the second field of each line"),
            _ => write!(f, "column {} of the table", columns.password + 1),
        }
    }
}

pub struct Reader<R> {
    buffer: Buffer<R>,
    pub layout: Layout,
    line: u64,
    /// How many bytes have been given out.
    pub position: u64,
}

impl<R: Read> Reader<R> {
    /// Reads the start of the input, and refuses it unless it is clear where its passwords are.
    pub fn open(source: R, options: &Options) -> Result<Self> {
        let mut buffer =
            Buffer { source, bytes: Bytes::default(), start: 0, end: 0, at_end: false };
        buffer.fill(1)?;
        check_is_text(buffer.text(), buffer.at_end)?;
        let is_ldif = match options.format {
            Some(format) => matches!(format, Format::Ldif | Format::LdifChanges),
            None => ldif::is_ldif(buffer.text()),
        };
        let has_columns =
            !is_ldif && !matches!(options.format, Some(Format::Lines | Format::Passwd));
        if !has_columns && (options.column.is_some() || options.database.is_some()) {
            let fault = fault!(Invalid, "--column and --sql are only for CSV and TSV");
            return Err(fault.cure("leave them out, or change --format"));
        }
        if !is_ldif && ldif::is_ldif(buffer.text()) {
            let fault = fault!(Invalid, "the input is LDIF, whose values may span several lines");
            return Err(fault.cure("give --format ldif or ldif-changes"));
        }
        let layout = match is_ldif {
            true => ldif_layout(&buffer, Place::Directory(options.bare))?,
            false => loop {
                match detect(buffer.text(), buffer.at_end, options)? {
                    Detected::NeedsMore { line } => buffer.fill(line)?,
                    Detected::Columns(columns) => {
                        let splitter = Splitter::new(columns.dialect, buffer.text());
                        break Layout::Delimited(columns, splitter.into());
                    }
                }
            },
        };
        Ok(Self { buffer, layout, line: 1, position: 0 })
    }

    pub fn place(&self) -> Place {
        match &self.layout {
            Layout::Delimited(columns, _) => columns.place(),
            Layout::Ldif { entries, .. } => entries.place,
        }
    }

    /// The line on which the next record starts.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// All the fields, as an old copy for an undo.
    pub fn originals(mut self, policy: &Policy) -> Result<Originals> {
        let (mut originals, place) = (Originals::default(), self.place());
        while let Some(record) = self.read()? {
            for password in &record.passwords {
                if let Ok(value) = &password.value {
                    originals.add(policy, &record.key(password), value, place);
                }
            }
        }
        Ok(originals)
    }

    /// The next record, or `None` after the last.
    pub fn read(&mut self) -> Result<Option<Record>> {
        loop {
            let (text, at_end) = (self.buffer.text(), self.buffer.at_end);
            let record = match &mut self.layout {
                Layout::Ldif { entries, .. } if text.is_empty() && at_end => {
                    return entries.finish(self.line).map(|()| None);
                }
                _ if text.is_empty() && at_end => return Ok(None),
                _ if text.is_empty() => None,
                Layout::Ldif { entries, .. } => entries.record(text, self.line, at_end)?,
                Layout::Delimited(columns, splitter) => {
                    let row = splitter.row(text, self.line, at_end)?;
                    row.map(|row| columns.record(&text[..row.length], &row)).transpose()?
                }
            };
            let Some(record) = record else {
                self.buffer.fill(self.line)?;
                continue;
            };
            if record.text.trim_ascii().len() > MAX_RECORD {
                return Err(too_large(self.line));
            }
            self.buffer.start += record.text.len();
            self.position += record.text.len() as u64;
            self.line += line_breaks(&record.text);
            return Ok(Some(record));
        }
    }
}

fn check_is_text(start: &[u8], at_end: bool) -> Result<()> {
    if start.iter().take(1024).any(|&byte| byte == 0) {
        let fault = fault!(Invalid, "the input has a NUL, so it is binary, packed or in UTF-16");
        return Err(fault.cure("give text in UTF-8, as `iconv -f UTF-16 -t UTF-8` makes it"));
    }
    if at_end && start.strip_prefix(BOM).unwrap_or(start).trim_ascii().is_empty() {
        let fault = fault!(Absent, "the input is empty");
        return Err(fault.cure("check that the command which dumps the table has succeeded"));
    }
    Ok(())
}

fn ldif_layout<R: Read>(buffer: &Buffer<R>, place: Place) -> Result<Layout> {
    let (mut sample, mut text, mut line) = (Entries::new(place), buffer.text(), 1);
    let mut has_entry = false;
    while !text.is_empty()
        && let Some(record) = sample.record(text, line, buffer.at_end)?
    {
        (text, line) = (&text[record.text.len()..], line + line_breaks(&record.text));
        has_entry |= record.id.is_some();
    }
    let is_a_search = !sample.has_other_attributes && (has_entry || buffer.at_end);
    let mut entries = Entries::new(place);
    entries.has_ppolicy = sample.has_ppolicy;
    Ok(Layout::Ldif { entries, is_a_search })
}
