//! Splitting delimited text into rows and cells, with the exact place of each.

use std::ops::Range;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};
use yescrypt_core::{Bytes, Result, fault};

use super::record::{BOM, line_breaks};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Each line is one cell.
    Lines,
    /// Colons part the cells, and nothing is quoted.
    Passwd,
    /// This byte parts the cells, and quotes may hold it or a line break.
    Csv(u8),
    /// Tabs part the cells, and nothing is quoted. Databases dump this.
    Tabs,
}

impl Dialect {
    pub fn delimiter(self) -> u8 {
        match self {
            Self::Lines => 0,
            Self::Passwd => b':',
            Self::Csv(delimiter) => delimiter,
            Self::Tabs => b'\t',
        }
    }
}

pub struct Cell {
    /// Where it stands in the text, with its quotes.
    pub span: Range<usize>,
    pub value: Bytes,
}

pub struct Row {
    /// The row's own first line. Empty lines may come before it.
    pub line: u64,
    /// How much of the text the row takes, with those empty lines and its line break.
    pub length: usize,
    pub cells: Vec<Cell>,
    pub has_line_break: bool,
}

impl Row {
    pub fn value(&self, column: usize) -> &[u8] {
        self.cells.get(column).map_or(b"", |cell| &cell.value)
    }

    /// How many of the cells have anything in them.
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.value.trim_ascii().is_empty()).count()
    }
}

pub struct Splitter {
    pub dialect: Dialect,
    reader: Reader,
    /// Room for the value of the longest cell.
    scratch: Bytes,
}

impl Splitter {
    /// `text` is the start of the input, which shows how its lines end.
    pub fn new(dialect: Dialect, text: &[u8]) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(dialect.delimiter()).quoting(matches!(dialect, Dialect::Csv(_)));
        // MariaDB does not escape a carriage return inside a value.
        let first_break = text.iter().find(|byte| b"\r\n".contains(byte));
        if dialect == Dialect::Tabs && first_break == Some(&b'\n') {
            builder.terminator(Terminator::Any(b'\n'));
        }
        Self { dialect, reader: builder.build(), scratch: Bytes::default() }
    }

    /// The row that `text` starts with, on line `line`. Gives `None` if more text may complete it.
    pub fn row(&mut self, text: &[u8], line: u64, at_end: bool) -> Result<Option<Row>> {
        let mut at = if text.starts_with(BOM) { BOM.len() } else { 0 };
        at += text[at..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        let line = line + line_breaks(&text[..at]);
        if self.scratch.len() <= text.len() {
            self.scratch = vec![0; text.len() + 1].into();
        }
        self.reader.reset();
        let (mut cells, mut has_line_break, mut is_over) = (Vec::new(), true, false);
        while !is_over {
            let (result, read, written) = self.reader.read_field(&text[at..], &mut self.scratch);
            has_line_break = read > 0 && matches!(result, ReadFieldResult::Field { .. });
            if !has_line_break && !at_end {
                return Ok(None);
            }
            is_over = !has_line_break || result == ReadFieldResult::Field { record_end: true };
            let span = at..at + read - usize::from(has_line_break);
            self.check_quotes(&text[span.clone()], has_line_break, line)?;
            cells.push(Cell { span, value: self.scratch[..written].to_vec().into() });
            at += read;
        }
        if has_line_break && text[at - 1] == b'\r' {
            match text.get(at) {
                Some(b'\n') => at += 1,
                None if !at_end => return Ok(None),
                _ => (),
            }
        }
        Ok(Some(Row { line, length: at, cells, has_line_break }))
    }

    /// The reader accepts any quotes. But one that is never closed would hide the rows after it.
    fn check_quotes(&self, cell: &[u8], is_ended: bool, line: u64) -> Result<()> {
        if !matches!(self.dialect, Dialect::Csv(_)) || !cell.starts_with(b"\"") {
            return Ok(());
        }
        let is_open = !is_ended && cell.iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
        if is_open || !cell.trim_ascii_end().ends_with(b"\"") && line_breaks(cell) > 0 {
            let fault = fault!(Damaged, "a quote in the row on line {line} is never closed");
            return Err(fault.cure("the input may have been cut off, so dump it again"));
        }
        Ok(())
    }
}
