//! What the user has said about a table.

use std::str::FromStr;

use clap::ValueEnum;

use super::sql::Database;
use crate::convert::field::Bare;

#[derive(ValueEnum, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Lines,
    Passwd,
    Csv,
    Tsv,
    Ldif,
    LdifChanges,
}

#[derive(Clone)]
pub enum Column {
    Name(String),
    /// Counted from 1.
    Number(usize),
}

impl FromStr for Column {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().parse() {
            Ok(0) => Err("columns are counted from 1"),
            Ok(number) => Ok(Self::Number(number)),
            Err(_) if text.trim().is_empty() => Err("a column needs a name or a number"),
            Err(_) => Ok(Self::Name(text.into())),
        }
    }
}

#[derive(Clone, Default)]
pub struct Options {
    pub format: Option<Format>,
    pub column: Option<Column>,
    pub bare: Option<Bare>,
    /// The database that dumped the table, if statements for it are wanted.
    pub database: Option<Database>,
}
