//! The arguments of the commands that hash and measure.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args};
use yescrypt_core::size::Size;

use super::shared::Format;
use super::values::{duration, group, parsed, positive, size_or_none};

#[derive(Args)]
pub struct HashArgs {
    /// Use these parameters and this salt [default: the site's policy, and a random salt]
    #[arg(long)]
    pub setting: Option<String>,
    /// Use this group's key [default: for a member of one such group, that one]
    #[arg(long, value_parser = group, conflicts_with_all = ["setting", "key_file"])]
    pub group: Option<String>,
    /// Give Openwall's encrypted form, unmarked, under this key of 64 hex digits
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct GivenHash {
    /// The hash, of any method that this system knows; `explain` also takes a setting
    pub hash: Option<String>,
    /// Read the hash from this file's first line, so that `ps` does not show it. With `-`, it is
    /// the first line of standard input, and any password is the second
    #[arg(long, value_name = "FILE")]
    pub hash_file: Option<PathBuf>,
}

#[derive(Args)]
pub struct Verify {
    #[command(flatten)]
    pub hash: GivenHash,
    /// The hash is encrypted under this key of 64 hex digits
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("goal").required(true).multiple(true)))]
pub struct Tune {
    /// The longest that a check may take with every core busy, such as 100ms
    #[arg(long, value_name = "TIME", group = "goal", value_parser = duration)]
    pub latency: Option<Duration>,
    /// The logins a second to sustain
    #[arg(long, group = "goal", value_parser = |text: &str| positive(text.trim_end_matches("/s")))]
    pub rate: Option<f64>,
    /// Measure with a ROM of this size [default: the site's ROM, if it has one]
    #[arg(long, value_name = "SIZE", value_parser = parsed::<Size>)]
    pub rom_size: Option<Size>,
    /// Tune for yescryptd, not for the setuid helper
    #[arg(long)]
    pub service: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Bench {
    /// Build a ROM of this size to measure with [default: none, or 2G with --rounds]
    #[arg(long, value_name = "SIZE", value_parser = size_or_none)]
    pub rom_size: Option<Size>,
    /// The RAM of one hash
    #[arg(long, value_name = "SIZE", default_value = "16M", value_parser = parsed::<Size>)]
    pub memory: Size,
    /// Compare these numbers of pwxform rounds, from 6, 4, 2 and 1; stored hashes always have 6
    #[arg(long, value_name = "LIST", value_delimiter = ',', conflicts_with = "memory")]
    pub rounds: Vec<u32>,
    /// How long each measurement takes
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = duration)]
    pub duration: Duration,
    #[command(flatten)]
    pub format: Format,
}
