//! The command line. `--help`, the manual page and the shell completions all come from here.

mod convert;
mod hashing;
mod secrets;
mod shared;
mod site;
mod values;

use std::path::PathBuf;

use clap::{Parser, Subcommand};

pub use convert::{Apply, Audit, Leave, Protect, Sql, Table};
pub use hashing::{Bench, GivenHash, HashArgs, Tune, Verify};
pub use secrets::{
    ExportArgs, Import, KeyCommand, KeyCreate, Remove, Restore, RomCommand, RomCreate, RomLoad,
};
pub use shared::{Caution, DryRun, Format};
pub use site::{Seal, Setup, TpmArgs, With};

/// Manage yescrypt password hashes, their ROMs and keys, and pam_yescrypt
#[derive(Parser)]
#[command(name = "yescryptctl", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Create a ROM and a key, set the policy, enable the module, and prove that logins work
    ///
    /// It can be repeated, and undoes its changes if a step fails. It refuses unless root or a
    /// member of sudo or wheel keeps a usable password that needs neither ROM nor key.
    Setup(Setup),
    /// Say whether everyone can log in, now and after a reboot; exit 1 if not
    Status {
        /// Also write each fault to the system log
        #[arg(long)]
        log: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Protect every hash that is not portable now, with no passwords
    ///
    /// Each hash is wrapped: it becomes the password of a new hash under the policy. On a site with
    /// no ROM, a $y$ hash only gets the key. This covers shadow, passwd, systemd's user records,
    /// opasswd and their usual backups, and names other copies. Logins go on meanwhile; if it is
    /// interrupted, run it again. Afterwards systemd runs it whenever an account file changes.
    /// With --stdin it converts an application's table or a directory.
    /// It exits 1 if a hash had to be left as it was, and then all its output is still valid.
    Protect(Protect),
    /// List each account's method, cost, ROM and key, with totals; or with --stdin, count a table's
    Audit(Audit),
    /// Put pam_yescrypt in pam_unix's place, and prove that a wrong password is refused
    Enable(Caution),
    /// Put pam_unix back, and prove that a wrong password is refused
    Disable {
        /// For packages that are about to go: also refuse while an application has a key
        #[arg(long)]
        removing: bool,
        #[command(flatten)]
        caution: Caution,
    },
    /// Go back to pam_unix, as far as the accounts allow; exit 1 while any still needs this module
    ///
    /// It stops automatic protection, sets the policy to ordinary hashes, puts back the hashes that
    /// the old copies have, and takes the key off. It names the accounts that still need a login or
    /// a new password. When none is left, it disables the module and the units, and frees the ROM.
    /// It can be run again and again, and destroys no secret.
    Leave(Leave),
    /// Create, load and remove ROMs
    #[command(subcommand)]
    Rom(RomCommand),
    /// Create, apply and remove site keys
    #[command(subcommand)]
    Key(KeyCommand),
    /// Write all recipes, seeds and keys to one secret file
    Export(ExportArgs),
    /// Add the recipes, seeds and keys of an export to this host
    Import(Import),
    /// Take the seeds and keys off the disk
    ///
    /// With tpm2 they are encrypted by systemd-creds, and `rom load` unseals them at boot. With
    /// external, each boot needs `unlock` or the systemd credential yescrypt.secrets. It wants an
    /// export first, and proves that the TPM gives them back before it removes anything.
    Seal(Seal),
    /// Write the sealed seeds and keys back to plain files
    Unseal(DryRun),
    /// Take an export's secrets into memory only, and load the ROMs
    Unlock {
        /// The export [default: standard input]
        file: Option<PathBuf>,
        #[command(flatten)]
        dry_run: DryRun,
    },
    /// Print what `status` and `audit` know in Prometheus's text format
    Metrics {
        /// Replace this file in one step, for node_exporter. It becomes root's, and all may read it
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Hash a password from a prompt, or from the first line of standard input
    Hash(HashArgs),
    /// Check a password against a hash; exit 0 for a match, 1 for a mismatch, 2 for an error
    Verify(Verify),
    /// Say what a hash costs and which ROM and key it needs
    Explain {
        #[command(flatten)]
        hash: GivenHash,
        #[command(flatten)]
        format: Format,
    },
    /// Find the strongest settings that meet a latency or a rate of logins on this machine
    Tune(Tune),
    /// Measure hashes a second and latency
    Bench(Bench),
    /// The half of `enable` that runs in a mount namespace of its own
    #[command(hide = true)]
    Prove {
        #[arg(long)]
        portable: bool,
        #[arg(long)]
        as_is: bool,
    },
    /// Print the manual page (`man`) or a shell's completions
    #[command(hide = true)]
    Generate { what: String },
}
