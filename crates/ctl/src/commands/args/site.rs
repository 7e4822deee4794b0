//! The arguments of `setup`, `seal` and `protect`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use yescrypt_core::secrets::Name;
use yescrypt_core::size::Size;

use super::shared::{Caution, STEPS_AS_JSON};
use super::values::{one_word, parsed, size_or_none};

#[derive(Args)]
pub struct Setup {
    /// The ROM's size, such as 4G, or `none` for a key alone [default: that of the ROM here]
    #[arg(long, value_name = "SIZE", value_parser = size_or_none)]
    pub rom_size: Option<Size>,
    /// The name of the ROM and of the key. Without it, setup keeps those that yescrypt.conf names,
    /// or adopts the only ones on this host, or makes new ones named main
    #[arg(long, value_parser = parsed::<Name>)]
    pub name: Option<Name>,
    /// Use this key, which must be here already, whatever the ROM's name
    #[arg(long, value_name = "NAME", value_parser = parsed::<Name>)]
    pub key: Option<Name>,
    /// Add an account to portable_users; may be repeated
    #[arg(long, value_name = "USER")]
    pub portable_user: Vec<String>,
    /// An administrator can get in with no password, as by an SSH key, so none need stay portable
    #[arg(long)]
    pub rescue_without_password: bool,
    /// Seal the secrets from the start, so that they never touch the disk in the clear
    #[arg(long, value_name = "tpm2|external", hide_possible_values = true)]
    pub seal: Option<With>,
    #[command(flatten)]
    pub tpm: TpmArgs,
    #[command(flatten)]
    pub caution: Caution,
}

#[derive(ValueEnum, Clone, Copy)]
pub enum With {
    Tpm2,
    External,
}

#[derive(Args)]
pub struct TpmArgs {
    /// The TPM, as systemd-creds names it [default: the one in use, or the only one]
    #[arg(long, value_name = "DEVICE", value_parser = one_word)]
    pub tpm2_device: Option<String>,
    /// Bind the secrets to these PCRs, such as 7, or '' for none [default: the present binding]
    #[arg(long, value_name = "LIST", value_parser = one_word)]
    pub tpm2_pcrs: Option<String>,
}

#[derive(Args)]
pub struct Seal {
    /// What keeps the secrets
    #[arg(long, value_name = "tpm2|external", hide_possible_values = true)]
    pub with: With,
    #[command(flatten)]
    pub tpm: TpmArgs,
    #[command(flatten)]
    pub caution: Caution,
}

#[derive(Args)]
pub struct Protect {
    /// Other copies of shadow, passwd or opasswd to protect too
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Also wrap $y$ hashes that lack the policy's ROM
    #[arg(long)]
    pub wrap_all: bool,
    /// Convert the hashes in any text from standard input to standard output, and change no file.
    /// From ldapsearch's output, make changes for `ldapmodify -c`
    #[arg(long, conflicts_with_all = ["files", "dry_run", STEPS_AS_JSON])]
    pub stdin: bool,
    /// With --stdin: the key to use [default: the policy's]
    #[arg(long, value_name = "NAME", requires = "stdin", value_parser = parsed::<Name>)]
    pub key: Option<Name>,
    /// Put back each hash that is still a wrapping of the one in this file
    #[arg(long, value_name = "OLD_SHADOW", conflicts_with_all = ["stdin", "wrap_all"])]
    pub undo: Option<PathBuf>,
    #[command(flatten)]
    pub caution: Caution,
}
