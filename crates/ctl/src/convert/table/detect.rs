//! Telling from the start of delimited text how it is laid out. What is not clear is refused.

use yescrypt_core::{Fault, Result, fault};
use yescrypt_protocol::Escaped;

use super::columns::Columns;
use super::options::{Column, Format, Options};
use super::record::{BOM, line_breaks};
use super::rows::{Dialect, Row, Splitter};
use super::sql::Database;
use crate::convert::field::{Bare, Content, Field, Place};

/// How many rows are looked at.
const MAX_ROWS: usize = 5000;
/// With fewer rows than this and no hash, a larger sample may still help.
const FEW_ROWS: usize = 10;
const CSV: [Dialect; 3] = [Dialect::Csv(b','), Dialect::Csv(b';'), Dialect::Csv(b'|')];
const TSV: [Dialect; 2] = [Dialect::Tabs, Dialect::Csv(b'\t')];
const SQL_STARTS: [&str; 12] = [
    "--",
    "/*",
    "\\",
    "BEGIN",
    "COPY ",
    "CREATE ",
    "DROP ",
    "INSERT ",
    "LOCK ",
    "PRAGMA ",
    "SET ",
    "insert into ",
];

pub enum Detected {
    Columns(Columns),
    /// The row on this line is not all there yet, and the rows before it settle nothing.
    NeedsMore {
        line: u64,
    },
}

/// How well a way of reading the sample fits it. Greater is better.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    whole: usize,
    like_passwords: usize,
    /// How many rows have as many cells as the last, if that is more than one, in thousandths.
    regular: usize,
}

/// The first rows of the input, in one dialect.
struct Sample<'a> {
    dialect: Dialect,
    rows: Vec<Row>,
    next_line: u64,
    options: &'a Options,
}

pub fn detect(text: &[u8], at_end: bool, options: &Options) -> Result<Detected> {
    refuse_sql(text)?;
    let dialects = match options.format {
        Some(Format::Lines) => vec![Dialect::Lines],
        Some(Format::Passwd) => vec![Dialect::Passwd],
        Some(Format::Csv) => CSV.to_vec(),
        Some(Format::Tsv) => TSV.to_vec(),
        _ if options.column.is_some() || options.database.is_some() => [&CSV[..], &TSV].concat(),
        _ => [&[Dialect::Lines, Dialect::Passwd][..], &CSV, &TSV].concat(),
    };
    let (mut readings, mut short) = (Vec::new(), None);
    for dialect in dialects {
        // A database's own dump with tabs has no quotes.
        if dialect == Dialect::Csv(b'\t') && options.database.is_some() {
            continue;
        }
        let sample = Sample::read(dialect, text, at_end, options);
        if sample.rows.len() < FEW_ROWS && !at_end {
            short = short.or(Some(sample.next_line));
        }
        readings.extend(sample.reading());
    }
    // The sort is stable, so of two readings that fit alike, the simpler dialect comes first.
    readings.sort_by_key(|reading| std::cmp::Reverse(reading.fit));
    if let Some(line) = short
        && readings.first().is_none_or(|best| best.fit.like_passwords == 0)
    {
        return Ok(Detected::NeedsMore { line });
    }
    if let [best, next, ..] = &readings[..]
        && best.has_clear_text
        && best.fit.whole == next.fit.whole
        && best.delimiter != next.delimiter
        && options.column.is_none()
    {
        let fault = fault!(Invalid, "it is not clear where the input's passwords end");
        return Err(fault.cure("give --format, and for a table --column"));
    }
    let best = readings.into_iter().next().ok_or_else(|| nothing_fits(options))?;
    best.columns.map(Detected::Columns)
}

fn refuse_sql(text: &[u8]) -> Result<()> {
    let start = text.strip_prefix(BOM).unwrap_or(text).trim_ascii_start();
    let has = |words: &[u8]| memchr::memmem::find(text, words).is_some();
    let has_statement = [&b";\n"[..], b";\r"].into_iter().any(has)
        || has(b"INSERT ")
        || text.trim_ascii_end().ends_with(b";");
    if !has_statement || !SQL_STARTS.iter().any(|word| start.starts_with(word.as_bytes())) {
        return Ok(());
    }
    Err(fault!(
        Refused,
        "the input is an SQL dump, and loading that again would lose every change made meanwhile"
    )
    .cure(
        "convert the live table by column:\n  psql DATABASE -c '\\copy (select id, password from \
         TABLE) to stdout csv header' |\n    yescryptctl protect --stdin --key KEY --sql postgres \
         --table TABLE | psql DATABASE\n--sql also takes mysql and sqlite",
    ))
}

fn nothing_fits(options: &Options) -> Fault {
    match &options.column {
        Some(Column::Name(name)) => {
            fault!(Invalid, "the input has no header with a column {}", Escaped(name.as_bytes()))
                .cure("check the name, or give the column's number")
        }
        Some(Column::Number(number)) => fault!(Invalid, "the input has no column {number}")
            .cure("check the number, and --format"),
        None => fault!(Invalid, "it is not clear which field of the input holds the passwords")
            .cure(
                "give --format lines or passwd, or for a table --column; for DES, hex digests or \
                 clear text, also give --bare",
            ),
    }
}

/// One way to read the input.
struct Reading {
    fit: Fit,
    delimiter: u8,
    has_clear_text: bool,
    /// The error says what would be unclear if this were the right way.
    columns: Result<Columns>,
}

impl<'a> Sample<'a> {
    fn read(dialect: Dialect, mut text: &[u8], at_end: bool, options: &'a Options) -> Self {
        let mut sample = Self { dialect, rows: Vec::new(), next_line: 1, options };
        let mut splitter = Splitter::new(dialect, text);
        // If this is the right dialect, reading the records will report any error.
        while !text.is_empty()
            && sample.rows.len() < MAX_ROWS
            && let Ok(Some(row)) = splitter.row(text, sample.next_line, at_end)
        {
            sample.next_line += line_breaks(&text[..row.length]);
            text = &text[row.length..];
            if row.filled() > 0 {
                sample.rows.push(row);
            }
        }
        sample
    }

    /// Any text could be a password in the clear, so that does not help to find the column.
    fn field<'r>(&self, row: &'r Row, column: usize) -> Field<'r> {
        let bare = self.options.bare.filter(|&bare| bare != Bare::Plain);
        Field::read(row.value(column), Place::Table(bare))
    }

    fn first_password(&self, column: usize) -> Option<usize> {
        self.rows.iter().position(|row| self.field(row, column).looks_like_a_password())
    }

    fn reading(&self) -> Option<Reading> {
        let width = self.rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        let is_told = self.options.format.is_some();
        let columns: Vec<usize> = match (self.dialect, &self.options.column) {
            (Dialect::Lines, _) if is_told || self.holds_passwords(0) => vec![0],
            (Dialect::Passwd, _) if is_told || self.is_passwd() => vec![1],
            (Dialect::Lines | Dialect::Passwd, _) => return None,
            (_, Some(Column::Number(number))) => {
                Vec::from_iter((*number <= width).then(|| number - 1))
            }
            (_, Some(Column::Name(name))) => self.named(name)?.1,
            (_, None) if width == 2 && self.options.database.is_some() => vec![1],
            (_, None) if width < 2 && !is_told => return None,
            (_, None) => (0..width).filter(|&at| self.could_be_meant(at)).collect(),
        };
        let mut reading = Reading {
            fit: Fit::default(),
            delimiter: self.dialect.delimiter(),
            has_clear_text: false,
            columns: self.choose(*columns.first()?, &columns),
        };
        for field in
            columns.iter().flat_map(|&at| self.rows.iter().map(move |row| self.field(row, at)))
        {
            reading.fit.whole += usize::from(field.is_whole());
            reading.fit.like_passwords += usize::from(field.looks_like_a_password());
            reading.has_clear_text |= matches!(field.content, Content::Clear);
        }
        if let Some(last) = self.rows.last().filter(|last| last.cells.len() > 1) {
            let alike = self.rows.iter().filter(|row| row.cells.len() == last.cells.len());
            reading.fit.regular = 1000 * alike.count() / self.rows.len();
        }
        // A line's commas may as well belong to a hash that we do not know.
        if self.dialect == Dialect::Lines {
            reading.fit.regular = usize::MAX;
        }
        Some(reading)
    }

    /// A user may have chosen a name that starts like a hash, so one such value does not count.
    fn could_be_meant(&self, column: usize) -> bool {
        let (mut like_passwords, mut others) = (0, 0);
        for field in self.rows.iter().map(|row| self.field(row, column)) {
            if field.is_whole() {
                return true;
            }
            like_passwords += usize::from(field.looks_like_a_password());
            others += usize::from(matches!(field.content, Content::Unknown));
        }
        like_passwords > 0 && like_passwords + 1 >= others
    }

    /// Whether the column is one of passwords, and not of prose that happens to quote a hash.
    fn holds_passwords(&self, column: usize) -> bool {
        let Some(first) = self.first_password(column) else { return false };
        let rows = self.rows[first..].iter().filter(|row| !row.value(0).starts_with(b"#"));
        let (mut passwords, mut prose) = (0, 0);
        for row in rows {
            if self.field(row, column).looks_like_a_password() {
                passwords += 1;
            } else if row.value(column).trim_ascii().iter().any(u8::is_ascii_whitespace) {
                prose += 1;
            }
        }
        let above = self.rows[..first].iter().skip(2).filter(|row| !row.value(0).starts_with(b"#"));
        prose + above.filter(|row| row.value(column).contains(&b' ')).count() < passwords.max(1)
    }

    /// Whether the lines are `name:hash`, and neither a table nor YAML's or LDIF's `name: value`.
    fn is_passwd(&self) -> bool {
        let is_account = |row: &Row| {
            !row.value(0).iter().any(|byte| b",;|\t\"".contains(byte))
                && !row.value(1).starts_with(b" ")
        };
        let mut with_password =
            self.rows.iter().filter(|row| self.field(row, 1).looks_like_a_password());
        self.holds_passwords(1)
            && with_password.all(|row| row.value(0).starts_with(b"#") || is_account(row))
    }

    /// The first row that has a cell `name`, and each column in which it has it.
    fn named(&self, name: &str) -> Option<(usize, Vec<usize>)> {
        let wanted = name.trim().to_lowercase();
        for (place, row) in self.rows.iter().enumerate() {
            let all = 0..row.cells.len();
            let is_named = |&at: &usize| {
                String::from_utf8_lossy(row.value(at)).trim().to_lowercase() == wanted
            };
            let columns: Vec<usize> = all.clone().filter(is_named).collect();
            if !columns.is_empty() {
                return Some((place, columns));
            }
            if all.into_iter().any(|at| self.field(row, at).is_whole()) {
                break;
            }
        }
        None
    }

    /// The row that is the header, if one clearly is.
    fn header(&self, column: usize) -> Option<usize> {
        match (self.dialect, &self.options.column) {
            (Dialect::Passwd, _) => return None,
            (Dialect::Lines, _) if self.options.format.is_some() => return None,
            (_, Some(Column::Name(name))) => return Some(self.named(name)?.0),
            _ => (),
        }
        let is_title = |row: &Row| row.filled() == 1 && self.rows.iter().any(|it| it.filled() > 1);
        let above = &self.rows[..self.first_password(column).unwrap_or(self.rows.len())];
        above.iter().take(FEW_ROWS).position(|row| {
            !is_title(row)
                && row.cells.iter().all(|cell| is_name_or_empty(&cell.value))
                && !row.value(column).trim_ascii().is_empty()
                && (names_a_password(row.value(column)) || self.heads_numbers(row))
        })
    }

    /// Whether the row has a word above a column of numbers, as a header in any language has.
    fn heads_numbers(&self, row: &Row) -> bool {
        let below = || self.rows.iter().filter(|other| other.line > row.line).take(FEW_ROWS);
        let is_number = |cell: &[u8]| String::from_utf8_lossy(cell).trim().parse::<i64>().is_ok();
        let is_of_numbers = |at: usize| {
            !row.value(at).trim_ascii().is_empty()
                && below().all(|other| is_number(other.value(at)))
        };
        below().next().is_some() && (0..row.cells.len()).any(is_of_numbers)
    }

    fn choose(&self, password: usize, all: &[usize]) -> Result<Columns> {
        let options = self.options;
        if all.len() > 1 {
            let numbers = all.iter().map(|at| (at + 1).to_string()).collect::<Vec<_>>().join(", ");
            let fault = fault!(Invalid, "more than one column could be meant: {numbers}");
            return Err(fault.cure("give the passwords' column by its number, with --column"));
        }
        let header = self.header(password).map(|place| &self.rows[place]);
        let is_table = !matches!(self.dialect, Dialect::Lines | Dialect::Passwd);
        let is_only_other =
            options.database.is_some() && header.is_some_and(|it| it.cells.len() == 2);
        let is_guessed = is_table && options.column.is_none() && !is_only_other;
        let is_named = header.is_some_and(|row| names_a_password(row.value(password)));
        if is_guessed && !is_named && options.database.is_none() && !self.holds_passwords(password)
        {
            return Err(nothing_fits(options));
        }
        let is_certain = match is_table {
            true => matches!(options.column, Some(Column::Name(_))) || options.database.is_some(),
            false => options.format.is_some(),
        };
        if options.bare == Some(Bare::Plain) && !is_certain {
            let fault = fault!(Invalid, "any text could be a password in the clear");
            return Err(
                fault.cure("give --format lines or passwd, or the column's name as --column")
            );
        }
        let model = header.or(self.first_password(password).map(|place| &self.rows[place]));
        let name = |row: &Row, at: usize| row.value(at).trim_ascii().to_vec();
        Ok(Columns {
            dialect: self.dialect,
            password,
            width: model.filter(|_| is_table).map(|row| row.cells.len()),
            header_line: header.map_or(0, |row| row.line),
            names: header.map(|row| [name(row, 0), name(row, password)]),
            is_guessed,
            has_escapes: self.dialect == Dialect::Tabs
                && matches!(options.database, Some(Database::Postgres | Database::Mysql)),
            is_shadow: !is_table && model.is_some_and(|row| row.cells.len() == 9),
            bare: options.bare,
        })
    }
}

fn is_name_or_empty(cell: &[u8]) -> bool {
    let text = String::from_utf8_lossy(cell);
    let text = text.trim().trim_matches('"');
    !text.starts_with(|c: char| c.is_ascii_digit())
        && !text.contains(['@', '$', '{', '\\', '!', '*'])
}

/// Whether a cell is a usual name for a column of passwords, such as `user_pass` or `PasswordHash`.
fn names_a_password(cell: &[u8]) -> bool {
    const WORDS: [&str; 9] =
        ["crypt", "hash", "pass", "passwd", "password", "passwort", "pw", "pwd", "secret"];
    let mut spaced = String::new();
    for c in String::from_utf8_lossy(cell).chars() {
        if c.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    let name = spaced.to_lowercase();
    name.split(|c: char| !c.is_alphanumeric()).any(|word| WORDS.contains(&word))
}
