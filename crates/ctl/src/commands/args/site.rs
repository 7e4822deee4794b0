//! The arguments of `setup` and `seal`.

use clap::{Args, ValueEnum};
use yescrypt_core::secrets::Name;
use yescrypt_core::size::Size;

use super::shared::Caution;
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
