//! Lines, tables and JSON.

use std::fmt::Display;
use std::io::{BufWriter, Write};
use std::iter;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use indicatif::{ProgressBar, ProgressStyle};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;
use yescrypt_core::size::Size;
use yescrypt_core::{Context, Result};
use yescrypt_protocol::Escaped;

/// A line on standard output. A closed pipe is no error, so that it never stops a change half-way.
macro_rules! say {
    () => { say!("") };
    ($($text:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stdout(), $($text)*);
    }};
}

/// A line on standard error.
macro_rules! note {
    ($($text:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stderr(), $($text)*);
    }};
}

pub(crate) use {note, say};

/// Writes a command's result. A failure is an error, unless the reader has closed the pipe.
pub fn deliver(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut out = std::io::stdout();
    match out.write_all(bytes.as_ref()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write the output"),
    }
}

/// As [`deliver`], for output that is of no use unless it all arrives.
pub fn deliver_all(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut out = std::io::stdout();
    out.write_all(bytes.as_ref()).and_then(|()| out.flush()).context("cannot write the output")
}

pub fn json(value: &Value) -> Result<()> {
    deliver(format!("{value:#}\n"))
}

/// Tells of work or a wait that is under way. Outcomes belong in a plan or a report.
pub fn progress(text: impl Display) {
    note!("{text}");
}

/// As [`json`], with a further member `name`: a list that is too long to be held at once.
pub fn long_json<Rows: Iterator<Item: Serialize>>(
    name: &str,
    rows: impl Fn() -> Rows,
    others: Value,
) -> Result<()> {
    struct List<Make>(Make);
    impl<Rows: Iterator<Item: Serialize>, Make: Fn() -> Rows> Serialize for List<Make> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(self.0())
        }
    }
    let write = || -> std::io::Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
        let mut serializer = serde_json::Serializer::new(&mut out);
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry(name, &List(rows))?;
        for (name, value) in others.as_object().into_iter().flatten() {
            object.serialize_entry(name, value)?;
        }
        object.end()?;
        out.write_all(b"\n").and_then(|()| out.flush())
    };
    match write() {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write the output"),
    }
}

/// A bar on standard error, if that is a terminal.
pub fn progress_bar(length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {percent}%, {eta} left");
    ProgressBar::new(length).with_style(style.expect("the template is valid"))
}

/// Delivers lines as they come, so that a million are never held at once.
pub fn deliver_each<Line: AsRef<str>>(lines: impl Iterator<Item = Line>) -> Result<()> {
    let mut text = String::new();
    for line in lines {
        text.extend([line.as_ref(), "\n"]);
        if text.len() > 1 << 16 {
            deliver(&text)?;
            text.clear();
        }
    }
    deliver(text)
}

/// Rows in aligned columns.
pub fn table<const N: usize>(
    head: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    long_table(head, rows.into_iter().collect::<Vec<_>>().iter().map(|row| row.each_ref()))
}

/// As [`table`], for rows that can be gone through twice and so need not be kept.
pub fn long_table<const N: usize, Cell: AsRef<str>>(
    head: [&str; N],
    rows: impl Iterator<Item = [Cell; N]> + Clone,
) -> Result<()> {
    let mut widths = head.map(str::len);
    for row in rows.clone() {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.as_ref().chars().count().max(*width);
        }
    }
    let align = |row: [&str; N]| {
        let mut line = String::with_capacity(widths.iter().sum::<usize>() + 2 * N);
        for (cell, width) in row.into_iter().zip(widths) {
            line.push_str(cell);
            line.extend(iter::repeat_n(' ', width - cell.chars().count() + 2));
        }
        line.truncate(line.trim_end().len());
        line
    };
    let lines = rows.map(|row| align(row.each_ref().map(AsRef::as_ref)));
    deliver_each(iter::once(align(head)).chain(lines))
}

/// A list of account names, cut short if it is long.
pub fn names<'a>(names: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<String> =
        names.by_ref().take(20).map(|name| Escaped(name).to_string()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more (see `yescryptctl audit`)", shown.join(", ")),
    }
}

/// As [`names`], or `None` for an empty list.
pub fn any_names<'a>(list: impl IntoIterator<Item = &'a [u8]>) -> Option<String> {
    Some(names(list)).filter(|names| !names.is_empty())
}

/// A size as the configuration would have it, with no rounding.
pub fn exact(Size(bytes): Size) -> String {
    let unit = (bytes.trailing_zeros() as usize / 10).min(4);
    format!("{}{}", bytes >> (10 * unit), ["", "K", "M", "G", "T"][unit])
}

/// A path that others may have chosen, as one word.
pub fn path(path: &Path) -> String {
    Escaped(path.as_os_str().as_bytes()).to_string()
}
