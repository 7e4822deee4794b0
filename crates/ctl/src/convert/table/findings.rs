//! The records that a report names, grouped by what it says of them.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use yescrypt_protocol::Escaped;

use crate::system::names::Names;

/// How many records are listed for each reason, outside of JSON.
const MAX_SHOWN: usize = 1000;

#[derive(Default)]
struct Records {
    lines: Vec<u64>,
    /// Each record's id, escaped, or an empty name.
    ids: Names,
}

#[derive(Default)]
pub struct Findings(BTreeMap<String, Records>);

impl Findings {
    pub fn add(&mut self, reason: String, line: u64, id: Option<&[u8]>) {
        // A report must not give away a hash that has got into the id, as by a wrong delimiter.
        let id = id.filter(|id| id.len() < 16 || !id.iter().any(|byte| b"$}".contains(byte)));
        let records = self.0.entry(reason).or_default();
        records.lines.push(line);
        records.ids.push(Escaped(id.unwrap_or_default()).to_string().as_bytes());
    }

    /// A line for each record, in the order of the input. `verdict` follows the record's name.
    pub fn sentences(&self, verdict: &str) -> Vec<String> {
        let (mut sentences, mut rests) = (Vec::new(), Vec::new());
        for (reason, records) in &self.0 {
            for (line, id) in records.lines.iter().zip(records.ids.iter()).take(MAX_SHOWN) {
                let id = String::from_utf8_lossy(id);
                let whose = if id.is_empty() { String::new() } else { format!(" ({id})") };
                sentences
                    .push((*line, format!("The record on line {line}{whose}{verdict}: {reason}.")));
            }
            if let Some(more @ 1..) = records.lines.len().checked_sub(MAX_SHOWN) {
                rests.push(format!("And {more} more, which --json lists: {reason}."));
            }
        }
        sentences.sort();
        sentences.into_iter().map(|(_, sentence)| sentence).chain(rests).collect()
    }

    pub fn json(&self) -> Value {
        let group = |(reason, records): (&String, &Records)| {
            let ids: Value = records.ids.iter().map(String::from_utf8_lossy).collect();
            json!({ "reason": reason, "lines": records.lines, "ids": ids })
        };
        self.0.iter().map(group).collect()
    }
}
