//! The commands. `args` lists them.

mod args;
mod audit;
mod automatic;
mod bench;
mod explain;
mod export;
mod exposure;
mod hashing;
mod import;
mod key;
mod key_apply;
mod leave;
mod load;
mod manual;
mod merge;
mod metrics;
mod protect;
mod remove;
mod rom;
mod seal;
mod setup;
mod status;
mod switch;
mod table;
mod tune;
mod watch;

use std::process::ExitCode;

use clap::Parser;
use yescrypt_core::sys::process;
use yescrypt_core::{FaultKind, Result, log};

use crate::plan::Plan;
use crate::plan::executor::{Mode, execute};
use crate::store::Store;
use crate::store::removed::Item;
use crate::ui::note;
use args::{Command, KeyCommand, RomCommand, RomLoad};

/// sysexits.h calls it `EX_TEMPFAIL`.
const TRY_AGAIN: u8 = 75;

/// Runs the command line. The exit code is 0 for yes or done, 1 for no, and 2 for an error.
pub fn main() -> ExitCode {
    process::keep_secrets();
    log::open("yescryptctl");
    let command = args::Cli::parse().command;
    let is_boot = matches!(command, Command::Rom(RomCommand::Load(RomLoad { boot: true, .. })));
    match run(command) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(why) => {
            note!("yescryptctl: {why}");
            ExitCode::from(if is_boot && why.kind == FaultKind::Sealed { TRY_AGAIN } else { 2 })
        }
    }
}

/// Runs a command that changes this machine. Its survey and its steps share the store's lock.
fn change<Args>(
    mode: impl Into<Mode>,
    args: &Args,
    survey: impl for<'a> FnOnce(&'a Store, &'a Args) -> Result<Plan<'a>>,
) -> Result<bool> {
    let mode = mode.into();
    match &if mode.dry_run { Store::read_only() } else { Store::lock() } {
        Ok(store) => execute(mode, survey(store, args)),
        Err(why) => execute(mode, Err(why.clone())),
    }
}

/// Gives `false` for exit status 1.
fn run(command: Command) -> Result<bool> {
    match command {
        Command::Setup(args) => change(args.caution, &args, setup::plan),
        Command::Enable(caution) => change(caution, &(), switch::enable),
        Command::Disable { removing, caution } => change(caution, &removing, switch::disable),
        Command::Protect(args) if args.input.stdin => {
            execute(args.caution.into(), protect::plan_table(&args))
        }
        Command::Protect(args) if args.automatic => {
            automatic::until_quiet(|| change(args.caution, &(), protect::plan_automatic))
        }
        Command::Protect(args) => change(args.caution, &args, protect::plan),
        Command::Leave(args) => change(args.caution, &args, leave::plan),
        Command::Rom(command) => run_rom(command),
        Command::Key(command) => run_key(command),
        Command::Export(args) => change(args.caution, &args, export::plan),
        Command::Import(args) => match import::read_renamed(&args) {
            Ok(export) if args.check => execute(args.dry_run.into(), import::check(&export)),
            Ok(export) => change(args.dry_run, &export, import::import),
            Err(why) => execute(args.dry_run.into(), Err(why)),
        },
        Command::Seal(args) => change(args.caution, &args, seal::seal),
        Command::Unseal(dry_run) => change(dry_run, &(), seal::unseal),
        Command::Unlock { file, dry_run } => match import::read(file.as_deref()) {
            Ok(export) => change(dry_run, &export, load::unlock),
            Err(why) => execute(dry_run.into(), Err(why)),
        },

        Command::Status { log, format } => status::run(log, format),
        Command::Audit(args) if args.input.stdin => table::audit(&args),
        Command::Audit(args) if args.check => exposure::check(args.format),
        Command::Audit(args) => audit::run(args.format).map(yes),
        Command::Metrics { output } => metrics::run(output.as_deref()).map(yes),
        Command::Hash(args) => hashing::hash(&args).map(yes),
        Command::Verify(args) => hashing::verify(&args),
        Command::Explain { hash, format } => explain::run(&hashing::given(&hash)?, format).map(yes),
        Command::Tune(args) => tune::tune(&args).map(yes),
        Command::Bench(args) => bench::bench(&args).map(yes),
        Command::Prove { portable, as_is } => switch::prove(portable, as_is),
        Command::Generate { what } => manual::generate(&what).map(yes),
    }
}

fn run_rom(command: RomCommand) -> Result<bool> {
    match command {
        RomCommand::Create(args) => change(args.dry_run, &args, rom::create),
        // At boot nobody is watching, so a failure goes to the log too.
        RomCommand::Load(args) => {
            change(args.dry_run, &args, load::load).inspect_err(|why| log::error(why))
        }
        RomCommand::Unload { name, caution } => change(caution, &name, rom::unload),
        RomCommand::Remove(args) => {
            change(args.caution, &args, |store, args| remove::remove(store, Item::Rom, args))
        }
        RomCommand::Restore(args) => {
            change(args.dry_run, &args, |store, args| remove::restore(store, Item::Rom, args))
        }
        RomCommand::Check { name, format } => rom::check(name.as_ref(), format),
        RomCommand::List(format) => rom::list(format).map(yes),
        RomCommand::Watch => watch::run().map(yes),
    }
}

fn run_key(command: KeyCommand) -> Result<bool> {
    match command {
        KeyCommand::Create(args) => change(args.dry_run, &args, key::create),
        KeyCommand::Promote { name, dry_run } => change(dry_run, &name, key::promote),
        KeyCommand::Apply(args) if args.input.stdin => {
            execute(args.caution.into(), key_apply::plan_table(&args))
        }
        KeyCommand::Apply(args) => change(args.caution, &args.name, key_apply::plan),
        KeyCommand::Remove(args) => {
            change(args.caution, &args, |store, args| remove::remove(store, Item::Key, args))
        }
        KeyCommand::Restore(args) => {
            change(args.dry_run, &args, |store, args| remove::restore(store, Item::Key, args))
        }
        KeyCommand::List(format) => key::list(format).map(yes),
    }
}

/// The answer of a report that asks no question.
fn yes((): ()) -> bool {
    true
}
