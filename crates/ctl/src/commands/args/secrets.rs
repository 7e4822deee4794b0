//! The commands under `rom` and `key`, and the arguments of those and of `export` and `import`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use yescrypt_core::secrets::Name;
use yescrypt_core::size::Size;

use super::convert::Apply;
use super::shared::{Caution, DryRun, Format};
use super::values::{group, parsed, shm_key};
use crate::rom::build::LANES;

#[derive(Subcommand)]
pub enum RomCommand {
    /// Build a new ROM, store its recipe, and leave it loaded
    Create(RomCreate),
    /// Unseal any sealed keys, and build each ROM from its recipe, or repair one that is loaded
    Load(RomLoad),
    /// Free a ROM's memory
    Unload {
        /// The ROM [default: all]
        #[arg(value_parser = parsed::<Name>)]
        name: Option<Name>,
        #[command(flatten)]
        caution: Caution,
    },
    /// Read every byte of a loaded ROM and compare it with the recipe; exit 1 on a fault
    Check {
        /// The ROM [default: all]
        #[arg(value_parser = parsed::<Name>)]
        name: Option<Name>,
        #[command(flatten)]
        format: Format,
    },
    /// Stay resident, read the loaded ROMs slowly, and repair any damage
    ///
    /// yescrypt-watch.service runs this. Logins work without it, but start faster with it.
    Watch,
    /// List the ROMs
    List(Format),
    /// Unload a ROM and set its recipe and seed aside
    Remove(Remove),
    /// Bring back a ROM that was set aside
    Restore(Restore),
}

#[derive(Subcommand)]
pub enum KeyCommand {
    /// Store a new key
    Create(KeyCreate),
    /// Have an application's key make its group's new hashes from now on
    ///
    /// Where several servers share hashes, create a key with --standby, import it on all of them,
    /// and only then promote it on each.
    Promote {
        /// The key's name
        #[arg(value_parser = parsed::<Name>)]
        name: Name,
        #[command(flatten)]
        dry_run: DryRun,
    },
    /// Put every $y$ hash under a key, move them to another, or take the key off
    ///
    /// No password is needed. It switches the policy, then converts shadow, shadow- and opasswd,
    /// leaving out portable users. If it is interrupted, everyone can still log in; run it again.
    /// It exits 1 if an account's present hash stays under a key that this host lacks, or any
    /// hash stays under one whose file is unreadable.
    Apply(Apply),
    /// List the keys
    List(Format),
    /// Set a key aside
    Remove(Remove),
    /// Bring back a key that was set aside
    Restore(Restore),
}

#[derive(Args)]
pub struct RomCreate {
    /// The ROM's name
    #[arg(value_parser = parsed::<Name>)]
    pub name: Name,
    /// Its size, such as 4G; an awkward one is rounded down
    #[arg(long, value_parser = parsed::<Size>)]
    pub size: Size,
    /// A file whose bytes, exactly, are the seed [default: 256 random bits]
    #[arg(long, value_name = "FILE")]
    pub seed_file: Option<PathBuf>,
    /// The lanes that it is built in, which change its contents
    #[arg(long, default_value_t = LANES)]
    pub lanes: u32,
    /// Its segment's number, as ipcs shows it [default: 0x7965730a, or the next that is free]
    #[arg(long, value_name = "NUMBER", value_parser = shm_key)]
    pub shm_key: Option<u32>,
    #[command(flatten)]
    pub dry_run: DryRun,
}

#[derive(Args)]
pub struct RomLoad {
    /// The ROM [default: all]
    #[arg(value_parser = parsed::<Name>)]
    pub name: Option<Name>,
    /// For the boot step: wait for the TPM's driver, and exit 75 while secrets stay sealed
    #[arg(long)]
    pub boot: bool,
    #[command(flatten)]
    pub dry_run: DryRun,
}

#[derive(Args)]
pub struct KeyCreate {
    /// The key's name
    #[arg(value_parser = parsed::<Name>)]
    pub name: Name,
    /// Take the key from a file of 64 hex digits [default: random]
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
    /// Succeed if a key has this name already
    #[arg(long, conflicts_with = "key_file")]
    pub if_missing: bool,
    /// Make it an application's key, which members of this group use through yescryptd
    #[arg(long, value_parser = group)]
    pub group: Option<String>,
    /// With --group: make no new hash with it until `key promote`
    #[arg(long, requires = "group")]
    pub standby: bool,
    #[command(flatten)]
    pub dry_run: DryRun,
}

#[derive(Args)]
pub struct ExportArgs {
    /// The file to make [default: standard output]
    pub file: Option<PathBuf>,
    /// Export only this group's keys, and the ROMs; may be repeated
    #[arg(long, value_parser = group)]
    pub group: Vec<String>,
    #[command(flatten)]
    pub caution: Caution,
}

#[derive(Args)]
pub struct Import {
    /// The export [default: standard input]
    pub file: Option<PathBuf>,
    /// Put this before each name, where this host has others of the same names
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    pub prefix: String,
    /// Change nothing, and exit with 1 unless the export holds every ROM and key of this host
    #[arg(long, conflicts_with = "prefix")]
    pub check: bool,
    #[command(flatten)]
    pub dry_run: DryRun,
}

#[derive(Args)]
pub struct Remove {
    /// What to remove
    #[arg(value_parser = parsed::<Name>)]
    pub name: Name,
    /// Destroy it; hashes that need it can never be checked again
    #[arg(long)]
    pub purge: bool,
    /// Of several under that name, the one with this id [default: the one in use, or the latest]
    #[arg(long, requires = "purge")]
    pub id: Option<String>,
    /// Succeed if there is nothing to remove
    #[arg(long)]
    pub if_present: bool,
    #[command(flatten)]
    pub caution: Caution,
}

#[derive(Args)]
pub struct Restore {
    /// What to bring back
    #[arg(value_parser = parsed::<Name>)]
    pub name: Name,
    /// Of several under that name, the one with this id [default: the latest]
    #[arg(long)]
    pub id: Option<String>,
    /// Succeed if it is in use already, and none is set aside
    #[arg(long, conflicts_with = "id")]
    pub if_missing: bool,
    #[command(flatten)]
    pub dry_run: DryRun,
}
