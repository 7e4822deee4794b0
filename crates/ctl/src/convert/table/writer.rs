//! The one writer: a record with its new values, as the table itself or as a change to a server.

use yescrypt_core::accounts::shadow::splice;
use yescrypt_core::{Bytes, Result, fault};

use super::options::{Format, Options};
use super::reader::Layout;
use super::record::{Password, Record, Spelling};
use super::sql::Statements;
use super::{changes, ldif};
use crate::convert::field::{Field, Place};
use crate::convert::outcome::{Decision, Outcome};

pub enum Writer {
    /// The input again, with only the converted fields changed.
    InPlace,
    /// Changes for `ldapmodify`.
    LdifChanges,
    Sql(Statements),
}

impl Writer {
    /// The writer for an input of this layout. `table` and `snapshot` are for a database.
    pub fn choose(
        layout: &Layout,
        options: &Options,
        table: Option<&str>,
        snapshot: Option<&str>,
    ) -> Result<Self> {
        match (layout, options.database.zip(table)) {
            (Layout::Delimited(columns, _), Some((database, table))) => match &columns.names {
                Some(names) if columns.password > 0 => {
                    Statements::new(database, table, names, snapshot).map(Self::Sql)
                }
                _ => Err(fault!(Invalid, "--sql needs a header, and the rows' ids in column 1")
                    .cure(
                        "select the id and then the password, and name the latter with --column",
                    )),
            },
            (Layout::Delimited(..), None) => Ok(Self::InPlace),
            (Layout::Ldif { is_a_search, .. }, _) => match options.format {
                Some(Format::Ldif) => Ok(Self::InPlace),
                None if !is_a_search => Err(fault!(
                    Invalid,
                    "the LDIF has more than passwords, so it may be a backup or a search"
                )
                .cure("give --format ldif for slapadd, or --format ldif-changes for ldapmodify")),
                _ => Ok(Self::LdifChanges),
            },
        }
    }

    pub fn prelude(&self) -> &'static [u8] {
        match self {
            Self::Sql(statements) => statements.prelude().as_bytes(),
            _ => b"",
        }
    }

    /// Leaves the passwords whose change would give away a hash that can be guessed.
    pub fn restrain(
        &self,
        record: &Record,
        place: Place,
        decisions: &mut [Decision],
    ) -> Result<()> {
        let mut faults = Vec::new();
        for (password, decision) in record.passwords.iter().zip(&*decisions) {
            let verdict = match (self, &password.value) {
                (Self::Sql(statements), Ok(value)) if decision.may_convert() => {
                    statements.check_guard(Field::read(value, place).is_salted())
                }
                (Self::LdifChanges, Ok(_)) if decision.may_convert() => {
                    changes::check_has_version(record, password.line)?;
                    changes::check_siblings(record, password, decisions)
                }
                _ => Ok(()),
            };
            faults.push(verdict.err());
        }
        for (decision, fault) in decisions.iter_mut().zip(faults) {
            if let Some(why) = fault {
                *decision = Decision::Made(Outcome::Left(why));
            }
        }
        Ok(())
    }

    /// The output for a record. A value that its format cannot hold is left.
    pub fn write(&self, record: &Record, outcomes: &mut [Outcome]) -> Bytes {
        match (self, &record.passwords[..], &*outcomes) {
            (Self::InPlace, ..) => in_place(record, outcomes),
            (Self::LdifChanges, ..) => changes::change(record, outcomes),
            (
                Self::Sql(statements),
                [Password { value: Ok(old), .. }],
                [Outcome::Converted(new)],
            ) => statements.update(record.id.as_deref().unwrap_or_default(), old, new),
            (Self::Sql(_), ..) => Bytes::default(),
        }
    }
}

fn in_place(record: &Record, outcomes: &mut [Outcome]) -> Bytes {
    let mut edits = Vec::new();
    for (password, outcome) in record.passwords.iter().zip(outcomes) {
        let Outcome::Converted(new) = outcome else { continue };
        match spelt(new, &password.spelling) {
            Ok(text) => edits.push((&record.text[password.span.clone()], text)),
            Err(why) => *outcome = Outcome::Left(why),
        }
    }
    splice(&record.text, &edits)
}

fn spelt(value: &[u8], spelling: &Spelling) -> Result<Bytes> {
    let has = |special: &[u8]| value.iter().any(|byte| special.contains(byte));
    match *spelling {
        Spelling::Bare { delimiter } if has(&[delimiter, b'\r', b'\n']) => {
            Err(fault!(Refused, "its new value has a line break or a delimiter")
                .cure("give the table as CSV"))
        }
        Spelling::Csv { delimiter, quoted }
            if quoted || has(&[delimiter, b'\r', b'\n']) || value.starts_with(b"\"") =>
        {
            let pieces: Vec<&[u8]> = value.split(|&byte| byte == b'"').collect();
            let escaped = Bytes::from(pieces.join(&b"\"\""[..]));
            Ok([b"\"", &escaped[..], b"\""].concat().into())
        }
        Spelling::Bare { .. } | Spelling::Csv { .. } => Ok(value.to_vec().into()),
        Spelling::Ldif { ref name, base64, spaces, fold } => {
            let line = ldif::attribute(name, base64, spaces, value);
            Ok(match fold {
                Some((width, line_break)) => ldif::folded(&line, width, line_break),
                None => line,
            })
        }
    }
}
