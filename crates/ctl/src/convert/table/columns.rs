//! Reading the records of delimited text, once it is known which column holds the passwords.

use yescrypt_core::{Bytes, Result, fault};

use super::record::{Password, Record, Spelling, cut_off};
use super::rows::{Dialect, Row};
use crate::convert::field::{Bare, Content, Field, Place};

/// Where the passwords are in delimited text.
#[derive(Clone, PartialEq, Eq)]
pub struct Columns {
    pub dialect: Dialect,
    /// The passwords' column, counted from 0.
    pub password: usize,
    /// How many cells a row should have, in the formats where that is fixed.
    pub width: Option<usize>,
    /// The line of the header, or 0.
    pub header_line: u64,
    /// The header's names for the first column and for the passwords'.
    pub names: Option<[Vec<u8>; 2]>,
    /// Whether the column was chosen by looking at the start of the input.
    pub is_guessed: bool,
    /// Whether a backslash starts an escape, as in the dumps of PostgreSQL and MariaDB.
    pub has_escapes: bool,
    /// Whether the rows have the nine fields of /etc/shadow.
    pub is_shadow: bool,
    pub bare: Option<Bare>,
}

impl Columns {
    pub fn place(&self) -> Place {
        Place::Table(self.bare)
    }

    /// The record of a row, whose text is `text`.
    pub fn record(&self, text: &[u8], row: &Row) -> Result<Record> {
        let mut record = Record { text: text.to_vec().into(), ..Record::default() };
        let field = Field::read(row.value(self.password), self.place());
        if self.is_heading(row) || row.filled() == 0 || self.is_remark(row, &field) {
            return Ok(record);
        }
        let least_width = self.width.unwrap_or(self.password + 1);
        let ends_in_password = row.cells.len() == self.password + 1;
        if !row.has_line_break
            && (row.cells.len() < least_width || ends_in_password && field.may_be_cut_off())
        {
            return Err(cut_off(row.line));
        }
        self.check_other_columns(row)?;

        if row.cells.len() > self.password.max(1) {
            record.id = Some(self.decoded(row.value(usize::from(self.password == 0))).to_vec());
        }
        let span = row.cells.get(self.password).map_or(0..0, |cell| cell.span.clone());
        let spelling = match self.dialect {
            Dialect::Csv(delimiter) => {
                Spelling::Csv { delimiter, quoted: text[span.clone()].starts_with(b"\"") }
            }
            other => Spelling::Bare { delimiter: other.delimiter() },
        };
        let value = self.value(row, &field);
        record.passwords.push(Password { line: row.line, span, value, spelling });
        Ok(record)
    }

    /// Whether a row is the header, or a title above it. A full row above the header is a record.
    fn is_heading(&self, row: &Row) -> bool {
        let is_title = row.filled() == 1
            || row.value(self.password).is_empty()
            || self.width != Some(row.cells.len());
        row.line == self.header_line || row.line < self.header_line && is_title
    }

    /// A line that was commented out still counts if it holds a hash, since that can be guessed.
    fn is_remark(&self, row: &Row, field: &Field<'_>) -> bool {
        let is_comment = row.value(0).trim_ascii_start().starts_with(b"#");
        let is_hash = field.looks_like_a_password() && !is_clear(field);
        match self.dialect {
            Dialect::Lines => is_comment && self.bare != Some(Bare::Plain),
            Dialect::Passwd => is_comment && !is_hash && field.parts.label.is_empty(),
            _ => false,
        }
    }

    fn value(&self, row: &Row, field: &Field<'_>) -> Result<Bytes> {
        let (cells, value) = (row.cells.len(), row.value(self.password));
        // A whole hash shows by itself that it is in the right column.
        let is_evident = field.is_whole() && !is_clear(field);
        if cells <= self.password || self.width.is_some_and(|width| width != cells) && !is_evident {
            let wanted = self.width.unwrap_or(self.password + 1);
            let fault = fault!(Invalid, "its row does not have the {wanted} fields of a record");
            return Err(fault.cure("mend or delete that line"));
        }
        if self.dialect == Dialect::Passwd && value == b"x" {
            return Ok(Bytes::default());
        }
        if self.dialect == Dialect::Tabs && is_clear(field) && value.contains(&b'\\') {
            if self.has_escapes {
                return Ok(self.decoded(value));
            }
            let fault = fault!(Invalid, "it has a backslash, which may or may not be an escape");
            return Err(fault.cure("give the table as CSV"));
        }
        Ok(value.to_vec().into())
    }

    /// Only the start of the input chose the column, so a later row may prove that choice unclear.
    fn check_other_columns(&self, row: &Row) -> Result<()> {
        if !self.is_guessed || self.width != Some(row.cells.len()) {
            return Ok(());
        }
        for (column, cell) in row.cells.iter().enumerate() {
            if column != self.password && Field::read(&cell.value, Place::Table(None)).is_whole() {
                let (line, ours, other) = (row.line, self.password + 1, column + 1);
                let fault =
                    fault!(Invalid, "line {line} has a hash in column {other}, not only in {ours}");
                return Err(fault.cure("name the passwords' column with --column"));
            }
        }
        Ok(())
    }

    fn decoded(&self, value: &[u8]) -> Bytes {
        let (mut decoded, mut bytes) = (Bytes::from(Vec::with_capacity(value.len())), value.iter());
        while let Some(&byte) = bytes.next() {
            if byte != b'\\' || !self.has_escapes {
                decoded.push(byte);
                continue;
            }
            let letter = bytes.next().copied().unwrap_or(b'\\');
            let known = b"0btnvfr".iter().position(|&known| known == letter);
            decoded.push(known.map_or(letter, |place| b"\0\x08\t\n\x0b\x0c\r"[place]));
        }
        decoded
    }
}

fn is_clear(field: &Field<'_>) -> bool {
    matches!(field.content, Content::Clear)
}
