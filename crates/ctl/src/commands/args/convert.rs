//! The arguments of `protect`, `key apply`, `audit` and `leave`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args};
use yescrypt_core::secrets::Name;

use super::shared::{Caution, Format};
use super::values::{key_to_apply, parsed};
use crate::convert::field::Bare;
use crate::convert::table::options::{self, Column};
use crate::convert::table::sql::Database;

/// How a table on standard input is read.
#[derive(Args)]
pub struct Table {
    /// Read a table or LDIF from standard input, and change no file
    #[arg(long)]
    pub stdin: bool,
    /// With --stdin: the input's format, where that is not clear. `ldif` converts a backup, and
    /// `ldif-changes` makes changes for `ldapmodify -c`
    #[arg(long, value_name = "lines|passwd|csv|tsv|ldif|ldif-changes")]
    #[arg(requires = "stdin", ignore_case = true, hide_possible_values = true)]
    pub format: Option<options::Format>,
    /// With --stdin: the passwords' column in CSV or TSV. Numbers start at 1
    #[arg(long, value_name = "NAME|NUMBER", requires = "stdin")]
    pub column: Option<Column>,
    /// With --stdin: what a value with no prefix is
    #[arg(long, value_name = "des|md5|sha1|sha256|plain")]
    #[arg(requires = "stdin", ignore_case = true, hide_possible_values = true)]
    #[arg(value_parser = bare())]
    pub bare: Option<Bare>,
}

fn bare() -> impl TypedValueParser<Value = Bare> {
    let names = PossibleValuesParser::new(["des", "md5", "sha1", "sha256", "plain"]);
    names.map(|name| match name.to_ascii_lowercase().as_str() {
        "des" => Bare::Des,
        "md5" => Bare::Md5,
        "sha1" => Bare::Sha1,
        "sha256" => Bare::Sha256,
        _ => Bare::Plain,
    })
}

/// The live database that a table was dumped from.
#[derive(Args)]
pub struct Sql {
    /// With --stdin: print a guarded UPDATE for each row. The input needs a header, and its first
    /// column must identify the row
    #[arg(long, value_name = "postgres|mysql|sqlite")]
    #[arg(requires_all = ["stdin", "table"], ignore_case = true, hide_possible_values = true)]
    pub sql: Option<Database>,
    /// With --sql: the table to update
    #[arg(long, requires = "sql")]
    pub table: Option<String>,
    /// With --sql: a copy of the ids and passwords in the same database, which the input was
    /// dumped from. Values with no salt need this
    #[arg(long, value_name = "TABLE", requires = "sql")]
    pub snapshot: Option<String>,
}

#[derive(Args)]
pub struct Protect {
    /// Other copies of shadow, passwd or opasswd to protect too
    #[arg(value_name = "FILE", conflicts_with = "stdin")]
    pub files: Vec<PathBuf>,
    /// On a site with no ROM, also wrap $y$ hashes that are cheaper than the policy
    #[arg(long)]
    pub wrap_all: bool,
    /// Put back each hash whose password is still the one in this copy from before `protect`
    #[arg(long, value_name = "OLD_COPY", conflicts_with = "wrap_all")]
    pub undo: Option<PathBuf>,
    /// What yescrypt-protect.service runs
    #[arg(long, hide = true, conflicts_with_all = ["files", "stdin", "undo", "wrap_all"])]
    pub automatic: bool,
    /// With --stdin: the key to use [default: the newest of the only group that has keys]
    #[arg(long, value_name = "NAME", requires = "stdin", value_parser = parsed::<Name>)]
    pub key: Option<Name>,
    #[command(flatten)]
    pub input: Table,
    #[command(flatten)]
    pub sql: Sql,
    #[command(flatten)]
    pub caution: Caution,
}

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true)))]
pub struct Apply {
    /// The key to put hashes under
    #[arg(group = "target", value_parser = key_to_apply)]
    pub name: Option<Name>,
    /// Take the key off
    #[arg(long, group = "target")]
    pub none: bool,
    #[command(flatten)]
    pub input: Table,
    #[command(flatten)]
    pub sql: Sql,
    /// With --stdin: unmarked hashes are in Openwall's form, under this key of 64 hex digits
    #[arg(long, value_name = "FILE", requires = "stdin")]
    pub from_key_file: Option<PathBuf>,
    /// With --stdin: give Openwall's form under this key of 64 hex digits
    #[arg(long, value_name = "FILE", group = "target", requires = "stdin")]
    pub to_key_file: Option<PathBuf>,
    /// With --stdin: give Openwall's form, with no mark, under the named key
    #[arg(long, requires = "stdin")]
    pub unmarked: bool,
    #[command(flatten)]
    pub caution: Caution,
}

#[derive(Args)]
pub struct Audit {
    /// Only say what can still be guessed, and exit 1 if anything can
    #[arg(long)]
    pub check: bool,
    #[command(flatten)]
    pub input: Table,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Leave {
    /// Copies of shadow from before `protect`
    #[arg(value_name = "OLD_SHADOW")]
    pub old_copies: Vec<PathBuf>,
    #[command(flatten)]
    pub caution: Caution,
}
