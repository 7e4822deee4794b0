//! What `protect`, `key apply` and `audit` share when they read a table from standard input.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::rc::Rc;

use indicatif::{ProgressBar, ProgressStyle};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use serde_json::json;
use yescrypt_core::policy::Policy;
use yescrypt_core::{Context, Result, fault};

use super::args::{Audit, Sql, Table};
use crate::convert::converter::Converter;
use crate::convert::table::census::Census;
use crate::convert::table::options::Options;
use crate::convert::table::reader::{Layout, Reader};
use crate::convert::table::stream::{Report, Stream};
use crate::convert::table::writer::Writer;
use crate::plan::{Plan, Stdout};
use crate::system::process::need_root;
use crate::ui::{input, output, say};

pub fn options(table: &Table, sql: Option<&Sql>) -> Options {
    let database = sql.and_then(|sql| sql.sql);
    Options { format: table.format, column: table.column.clone(), bare: table.bare, database }
}

/// Reads the start of standard input, and gives its size too if it is a file.
pub fn open(options: &Options) -> Result<(Reader<File>, Option<u64>)> {
    let stdin = input::unbuffered_stdin()?;
    if stdin.is_terminal() {
        return Err(fault!(Invalid, "standard input is a terminal").cure("pipe the table in"));
    }
    let size = stdin.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
    Ok((Reader::open(stdin, options)?, size))
}

/// Standard output without the standard library's buffer, which nothing would wipe.
fn unbuffered_stdout() -> Result<File> {
    let out = File::from(io::stdout().as_fd().try_clone_to_owned().context("cannot write")?);
    // Rust opens /dev/null, for reading too, in the place of a descriptor that was closed.
    let is_null = out
        .metadata()
        .is_ok_and(|it| it.file_type().is_char_device() && it.rdev() == libc::makedev(1, 3));
    if is_null && OFlag::from_bits_retain(fcntl(&out, FcntlArg::F_GETFL)?).contains(OFlag::O_RDWR) {
        let fault = fault!(System, "cannot write the output of line 1: standard output is closed");
        return Err(fault.cure("send it to a file, or give --dry-run to see only the counts"));
    }
    Ok(out)
}

/// The plan that converts a table from standard input to standard output.
pub fn convert(
    converter: Converter,
    (reader, size): (Reader<File>, Option<u64>),
    table: &Table,
    sql: &Sql,
) -> Result<Plan<'static>> {
    let (options, name) = (options(table, Some(sql)), sql.table.as_deref());
    let writer = Writer::choose(&reader.layout, &options, name, sql.snapshot.as_deref())?;
    let what = format!("convert {}", reader.layout);
    let template = match size {
        Some(_) => "{wide_bar} {human_pos} hashes, {eta} left",
        None => "{spinner} {human_pos} hashes in {elapsed}",
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style);
    let mut plan = Plan::new();
    plan.writes(Stdout::Data);
    if let (Writer::LdifChanges, Layout::Ldif { entries, .. }) = (&writer, &reader.layout)
        && entries.has_ppolicy
    {
        plan.say("The directory uses ppolicy, so these changes need `ldapmodify -e relax`.");
    }
    let stream = Rc::new(RefCell::new(Stream { converter, reader, writer, bar, size }));
    let rehearsed = stream.clone();
    plan.step(what, move |outcome| {
        stream.borrow_mut().convert(unbuffered_stdout()?).map(|done| report(done, outcome))
    })
    .rehearsal(move |outcome| rehearsed.borrow_mut().rehearse().map(|done| report(done, outcome)));
    Ok(plan)
}

fn report(Report { counts, left }: Report, outcome: &mut Plan<'_>) {
    left.sentences(" was left").into_iter().for_each(|sentence| outcome.say(sentence));
    outcome.say(format_args!("Records: {counts}."));
    counts.fields().into_iter().for_each(|(name, count)| outcome.field(name, count));
    outcome.field("changed", counts.converted > 0);
    outcome.field("left_records", left.json());
    if counts.left > 0 {
        outcome.answer_no();
    }
}

/// `audit --stdin`. With `--check` it gives `false` unless every record is protected and usable.
pub fn audit(args: &Audit) -> Result<bool> {
    need_root()?;
    let census = Census::take(&Policy::read(), open(&options(&args.input, None))?.0)?;
    let answer = !args.check || census.is_all_protected();
    let Census { protected, unprotected, without_password, methods, keys, roms, .. } = &census;
    if args.format.json {
        output::json(&json!({
            "ok": census.is_all_protected(),
            "records": census.records(),
            "protected": protected,
            "unprotected": unprotected,
            "without_password": without_password,
            "methods": methods,
            "keys": keys,
            "roms": roms,
            "findings": census.findings.json(),
        }))?;
        return Ok(answer);
    }
    output::deliver_each(census.findings.sentences("").into_iter())?;
    let mut rows = Vec::new();
    for (what, counts) in [("method", methods), ("key", keys), ("ROM", roms)] {
        rows.extend(counts.iter().map(|(name, n)| [n.to_string(), what.into(), name.clone()]));
    }
    output::table(["RECORDS", "HAVE", "NAMED"], rows)?;
    say!(
        "Records: {protected} protected, {unprotected} unprotected, {without_password} without a \
         password."
    );
    Ok(answer)
}
