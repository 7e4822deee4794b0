//! What must hold of the reader and the writer for any input, for the tests and the fuzzer.

use yescrypt_core::{Bytes, Result};

use super::options::{Column, Format, Options};
use super::reader::Reader;
use super::record::Record;
use super::writer::Writer;
use crate::convert::field::{Bare, Field};
use crate::convert::outcome::Outcome;

const NEW: &[u8] = b"{CRYPT}$1$saltsalt$0123456789012345678901";

fn records(input: &[u8], options: &Options) -> Result<Vec<Record>> {
    let mut reader = Reader::open(input, options)?;
    let records: Vec<Record> =
        std::iter::from_fn(|| reader.read().transpose()).collect::<Result<_>>()?;
    for password in records.iter().flat_map(|record| &record.passwords) {
        if let Ok(value) = &password.value {
            let field = Field::read(value, reader.place());
            assert!(field.restored(&field).is_none_or(|again| again == *value));
        }
    }
    Ok(records)
}

/// Panics unless the records of `input` lose none of it, and a new value takes the place of just
/// the old one. Gives whether the input was accepted with no options.
pub fn check_round_trip(input: &[u8]) -> bool {
    let told = |format, column: Option<usize>| Options {
        format: Some(format),
        column: column.map(Column::Number),
        bare: Some(Bare::Des),
        database: None,
    };
    for options in
        [told(Format::Passwd, None), told(Format::Csv, Some(2)), told(Format::Ldif, None)]
    {
        for record in records(input, &options).unwrap_or_default() {
            check_replacing(&record, &options);
        }
    }
    let Ok(records) = records(input, &Options::default()) else { return false };
    assert!(records.iter().flat_map(|record| record.text.iter()).eq(input));
    true
}

fn check_replacing(record: &Record, options: &Options) {
    let is_replaced = |at: usize| {
        let password = &record.passwords[at];
        password.value.as_ref().is_ok_and(|value| !value.is_empty())
    };
    let outcome = |at| match is_replaced(at) {
        true => Outcome::Converted(Bytes::from(NEW.to_vec())),
        false => Outcome::AlreadyRight,
    };
    let mut outcomes: Vec<Outcome> = (0..record.passwords.len()).map(outcome).collect();
    let text = Writer::InPlace.write(record, &mut outcomes);
    // Alone, a record may be read in another way, or refused.
    let Some(again) = records(&text, options).ok().and_then(|mut all| all.pop()) else { return };
    if options.format != Some(Format::Csv) && again.passwords.len() == record.passwords.len() {
        assert_eq!(again.id, record.id);
        for (at, password) in again.passwords.iter().enumerate() {
            assert!(!is_replaced(at) || password.value.as_ref().is_ok_and(|new| **new == NEW));
        }
    }
}
