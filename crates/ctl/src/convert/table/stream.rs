//! Converting a table as it streams by, a batch of records at a time.

use std::io::{Read, Write};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use indicatif::ProgressBar;
use yescrypt_core::{Bytes, Context, Result};

use super::findings::Findings;
use super::reader::Reader;
use super::record::Record;
use super::writer::Writer;
use crate::convert::converter::Converter;
use crate::convert::field::Field;
use crate::convert::outcome::{Counts, Decision, Outcome, Work};

/// A batch may end in a check of the whole ROM, so it is as large as little memory allows.
const BATCH_RECORDS: usize = 32_768;
const BATCH_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Report {
    pub counts: Counts,
    pub left: Findings,
}

/// Each record's first line and its output.
type Output = Vec<(u64, Bytes)>;

pub struct Stream<R> {
    pub converter: Converter,
    pub reader: Reader<R>,
    pub writer: Writer,
    pub bar: ProgressBar,
    /// The size of the input, if it is a file.
    pub size: Option<u64>,
}

#[derive(Default)]
struct Batch {
    /// Each record with its first line and its outcomes. `None` stands for the next of `works`.
    records: Vec<(u64, Record, Vec<Option<Outcome>>)>,
    works: Vec<Work>,
}

impl<R: Read> Stream<R> {
    /// Converts the whole input. The output is written by a thread of its own, so that the next
    /// batch is hashed while a database applies this one.
    pub fn convert(&mut self, out: impl Write + Send) -> Result<Report> {
        let (sender, receiver) = sync_channel(0);
        thread::scope(|scope| {
            let writing = scope.spawn(|| deliver(receiver, out));
            let mut prelude = vec![(1, self.writer.prelude().to_vec().into())];
            let perform =
                |stream: &Self, works: &[Work]| stream.converter.perform(works, None, &stream.bar);
            // If the writer has stopped, its own error says why.
            let report = self.run(perform, |mut output| {
                output.splice(..0, prelude.drain(..));
                sender.send(output).is_ok()
            });
            drop(sender);
            writing.join().expect("the writer does not panic").and(report)
        })
    }

    /// Counts what a conversion would do, with no output.
    pub fn rehearse(&mut self) -> Result<Report> {
        self.run(|stream, works| stream.converter.foresee(works, &stream.bar), |_| true)
    }

    fn run(
        &mut self,
        perform: impl Fn(&Self, &[Work]) -> Result<Vec<Outcome>>,
        mut send: impl FnMut(Output) -> bool,
    ) -> Result<Report> {
        let mut report = Report::default();
        loop {
            let Batch { records, works } = self.read_batch()?;
            if let Some(size) = self.size {
                let hashes = (self.bar.position() + works.len() as u64) as f64;
                self.bar.set_length((hashes * size as f64 / self.reader.position as f64) as u64);
            }
            let mut performed = perform(self, &works)?.into_iter();
            drop(works);
            let mut output = Output::with_capacity(records.len() + 1);
            for (line, record, outcomes) in records {
                let outcomes =
                    outcomes.into_iter().filter_map(|it| it.or_else(|| performed.next()));
                let mut outcomes: Vec<Outcome> = outcomes.collect();
                output.push((line, self.writer.write(&record, &mut outcomes)));
                for (password, outcome) in record.passwords.iter().zip(&outcomes) {
                    report.counts.add(outcome);
                    if let Outcome::Left(why) = outcome {
                        report.left.add(why.to_string(), password.line, record.id.as_deref());
                    }
                }
            }
            if output.is_empty() || !send(output) {
                self.bar.finish_and_clear();
                return Ok(report);
            }
        }
    }

    fn read_batch(&mut self) -> Result<Batch> {
        let (mut batch, mut bytes, place) = (Batch::default(), 0, self.reader.place());
        while batch.records.len() < BATCH_RECORDS && bytes < BATCH_BYTES {
            let line = self.reader.line();
            let Some(record) = self.reader.read()? else { break };
            let mut decisions = Vec::with_capacity(record.passwords.len());
            for password in &record.passwords {
                decisions.push(match &password.value {
                    Ok(value) => {
                        self.converter.decide(&record.key(password), &Field::read(value, place))
                    }
                    Err(why) => Decision::Made(Outcome::Left(why.clone())),
                });
            }
            self.writer.restrain(&record, place, &mut decisions)?;
            let mut outcomes = Vec::with_capacity(decisions.len());
            for decision in decisions {
                match decision {
                    Decision::Made(outcome) => outcomes.push(Some(outcome)),
                    Decision::Needs(work) => {
                        outcomes.push(None);
                        batch.works.push(work);
                    }
                }
            }
            bytes += record.text.len();
            batch.records.push((line, record, outcomes));
        }
        Ok(batch)
    }
}

/// Each record is one write, so that a failure can name its line.
fn deliver(batches: Receiver<Output>, mut out: impl Write) -> Result<()> {
    for (line, text) in batches.into_iter().flatten() {
        out.write_all(&text).context(format_args!("cannot write the output of line {line}"))?;
    }
    Ok(())
}
