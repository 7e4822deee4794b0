//! The command line. `--help`, the manual page and the shell completions all come from here.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use yescrypt_host::Fault;
use yescrypt_host::secrets::records::{parse_group, parse_shm_key};
use yescrypt_host::secrets::{FileKind, Name};
use yescrypt_host::size::Size;

use crate::host::removal::Removal;
use crate::host::rom::build::LANES;
use crate::ui::Steps;

/// The flag that every command which changes things has.
pub const STEPS_AS_JSON: &str = "steps_as_json";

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
    Status(Format),
    /// Protect every hash that is not portable now, with no passwords
    ///
    /// A $y$ hash gets the key. Any other is wrapped: it becomes the password of a new hash under
    /// the policy. This covers shadow, passwd, opasswd and their usual backups, and names other
    /// copies. Logins go on meanwhile; if it is interrupted, run it again. It exits 1 if a hash had
    /// to be left as it was.
    Protect(Protect),
    /// List each account's method, cost, ROM and key, with totals
    Audit {
        /// Only say what can still be guessed, and exit 1 if anything can
        #[arg(long)]
        check: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Put pam_yescrypt in pam_unix's place, and prove that a wrong password is refused
    Enable(Caution),
    /// Put pam_unix back, and prove that a wrong password is refused
    Disable(Caution),
    /// Create, load and remove ROMs
    #[command(subcommand)]
    Rom(RomCommand),
    /// Create, apply and remove site keys
    #[command(subcommand)]
    Key(KeyCommand),
    /// Write all recipes, seeds and keys to one secret file
    Export {
        /// The file to make [default: standard output]
        file: Option<PathBuf>,
        #[command(flatten)]
        caution: Caution,
    },
    /// Add the recipes, seeds and keys of an export to this host
    Import {
        /// The export [default: standard input]
        file: Option<PathBuf>,
        /// Put this before each name, where this host has others of the same names
        #[arg(long, value_name = "TEXT")]
        prefix: Option<String>,
        #[command(flatten)]
        dry_run: DryRun,
    },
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
        /// Replace this file in one step, as node_exporter's textfile folder needs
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
        force: bool,
        #[arg(long)]
        as_is: bool,
    },
    /// Print the manual page (`man`) or a shell's completions
    #[command(hide = true)]
    Generate { what: String },
}

#[derive(Subcommand)]
pub enum RomCommand {
    /// Build a new ROM, store its recipe, and leave it loaded
    Create(RomCreate),
    /// Unseal any sealed keys, and build each ROM from its recipe, or repair one that is loaded
    Load {
        /// The ROM [default: all]
        #[arg(value_parser = parsed::<Name>)]
        name: Option<Name>,
        #[command(flatten)]
        dry_run: DryRun,
    },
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
    Create {
        /// The key's name
        #[arg(value_parser = parsed::<Name>)]
        name: Name,
        /// Take the key from a file of 64 hex digits [default: random]
        #[arg(long, value_name = "FILE")]
        key_file: Option<PathBuf>,
        /// Succeed if a key has this name already
        #[arg(long, conflicts_with = "key_file")]
        if_missing: bool,
        /// Make it an application's key, which members of this group use through yescryptd
        #[arg(long, value_parser = group)]
        group: Option<String>,
        /// With --group: make no new hash with it until `key promote`
        #[arg(long, requires = "group")]
        standby: bool,
        #[command(flatten)]
        dry_run: DryRun,
    },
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

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Clone, Copy)]
pub struct DryRun {
    /// Say what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print the steps, and whether anything changed, as JSON
    #[arg(long = "json", id = STEPS_AS_JSON)]
    _json: bool,
}

#[derive(Args, Clone, Copy)]
pub struct Caution {
    #[command(flatten)]
    pub dry_run: DryRun,
    /// Go on in spite of a refusal, even if that locks someone out
    #[arg(long)]
    pub force: bool,
}

impl DryRun {
    pub fn steps(self) -> Steps {
        Steps { dry_run: self.dry_run, force: false }
    }
}

impl Caution {
    pub fn steps(self) -> Steps {
        Steps { force: self.force, ..self.dry_run.steps() }
    }
}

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
    /// The TPM, as systemd-creds names it [default: as now, or the only one]
    #[arg(long, value_name = "DEVICE", value_parser = one_word)]
    pub tpm2_device: Option<String>,
    /// Unseal only while these PCRs are as now, such as 7, or '' for none [default: as now]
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
    /// Its SysV key [default: 0x7965730a, or the next that is free]
    #[arg(long, value_name = "KEY", value_parser = shm_key)]
    pub shm_key: Option<u32>,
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

impl Remove {
    pub fn removal<'a>(&'a self, what: &'a str, kinds: &'a [FileKind]) -> Removal<'a> {
        Removal { what, kinds, name: &self.name, purge: self.purge, id: self.id.as_deref() }
    }
}

#[derive(Args)]
pub struct Restore {
    /// What to bring back
    #[arg(value_parser = parsed::<Name>)]
    pub name: Name,
    /// Of several under that name, the one with this id [default: the latest]
    #[arg(long)]
    pub id: Option<String>,
    #[command(flatten)]
    pub dry_run: DryRun,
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
    /// Convert the hashes in standard input to standard output, and change no file. From
    /// ldapsearch's output, make changes for `ldapmodify -c`
    #[arg(long, conflicts_with = STEPS_AS_JSON)]
    pub stdin: bool,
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

fn parsed<T: std::str::FromStr<Err = Fault>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|why: Fault| why.to_string())
}

/// It goes into a file of fields.
fn one_word(text: &str) -> Result<String, String> {
    let fits = |c: char| c.is_ascii_alphanumeric() || "/:=,+._-".contains(c);
    if text.chars().all(fits) { Ok(text.into()) } else { Err("it has a stray character".into()) }
}

fn group(text: &str) -> Result<String, String> {
    parse_group(text).map_err(|why| why.to_string())
}

fn key_to_apply(text: &str) -> Result<Name, String> {
    if text.eq_ignore_ascii_case("none") {
        return Err("Did you mean `--none`?".into());
    }
    parsed(text)
}

fn shm_key(text: &str) -> Result<u32, String> {
    parse_shm_key(text).map_err(|why| why.to_string())
}

fn size_or_none(text: &str) -> Result<Size, String> {
    parsed(if text.trim().eq_ignore_ascii_case("none") { "0" } else { text })
}

fn positive(text: &str) -> Result<f64, String> {
    let number = text.trim().parse().ok().filter(|number| (1e-9..=1e9).contains(number));
    number.ok_or("it must be a number above 0".into())
}

fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_ascii_lowercase();
    let seconds = match (text.strip_suffix("ms"), text.strip_suffix('s')) {
        (Some(milliseconds), _) => positive(milliseconds)? / 1e3,
        (None, Some(seconds)) => positive(seconds)?,
        (None, None) => return Err("give a unit, as in 100ms or 0.5s".into()),
    };
    if seconds <= 20.0 {
        Ok(Duration::from_secs_f64(seconds))
    } else {
        Err("the limit is 20s".into())
    }
}
