//! The commands. `args` lists them.

mod args;
mod audit;
mod backup;
mod bench;
mod explain;
mod group_key;
mod hashing;
mod key;
mod key_apply;
mod manual;
mod metrics;
mod protect;
mod rom;
mod seal;
mod setup;
mod status;
mod switch;
mod table;
mod tune;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};
use yescrypt_core::sys::process;
use yescrypt_core::{Result, log};

use crate::plan::Plan;
use crate::plan::executor::{Mode, execute};
use crate::store::Store;
use crate::ui::{journal, note};
use args::{Command, KeyCommand, RomCommand};

/// Runs the command line. The exit code is 0 for yes or done, 1 for no, and 2 for an error.
pub fn main() -> ExitCode {
    process::keep_secrets();
    log::open("yescryptctl");
    let matches = args::Cli::command().get_matches();
    let cli = args::Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let levels = std::iter::successors(Some(&matches), |level| Some(level.subcommand()?.1));
    if levels
        .into_iter()
        .any(|level| matches!(level.try_get_one(args::STEPS_AS_JSON), Ok(Some(true))))
    {
        journal::want_json();
    }
    let outcome = run(cli.command);
    match journal::finish(outcome.as_ref().err()).and(outcome) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(why) => {
            note!("yescryptctl: {why}");
            ExitCode::from(2)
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
    let store = Store::open_for(mode.dry_run)?;
    execute(mode, survey(&store, args))
}

fn run(command: Command) -> Result<bool> {
    match command {
        Command::Verify(args) => return hashing::verify(&args),
        Command::Protect(args) if args.input.stdin => {
            return execute(args.caution.into(), protect::plan_table(&args));
        }
        Command::Protect(args) => return change(args.caution, &args, protect::plan),
        Command::Audit(args) if args.input.stdin => return table::audit(&args),
        Command::Audit(args) if args.check => return audit::check(args.format),
        Command::Status { log, format } => return status::run(log, format),
        Command::Rom(RomCommand::Check { name, format }) => return rom::check(name, format),
        Command::Key(KeyCommand::Apply(args)) if args.input.stdin => {
            return execute(args.caution.into(), key_apply::plan_table(&args));
        }
        Command::Key(KeyCommand::Apply(args)) => {
            return change(args.caution, &args.name, key_apply::plan);
        }

        Command::Hash(args) => hashing::hash(&args),
        Command::Explain { hash, format } => explain::run(&hashing::given(&hash)?, format),
        Command::Rom(RomCommand::Create(args)) => rom::create(&args),
        Command::Rom(RomCommand::Load { name, dry_run }) => rom::load(name, dry_run.steps()),
        Command::Rom(RomCommand::Unload { name, caution }) => rom::unload(name, caution.steps()),
        Command::Rom(RomCommand::Watch) => rom::watch(),
        Command::Rom(RomCommand::List(format)) => rom::list(format),
        Command::Rom(RomCommand::Remove(args)) => rom::remove(&args),
        Command::Rom(RomCommand::Restore(args)) => rom::restore(&args),
        Command::Key(KeyCommand::Create { name, if_missing: true, group, .. })
            if key::exists(&name) =>
        {
            key::confirm(&name, group.as_deref())
        }
        Command::Key(KeyCommand::Create {
            name,
            key_file,
            group: Some(group),
            standby,
            dry_run,
            ..
        }) => group_key::create(&name, key_file.as_deref(), group, standby, dry_run.steps()),
        Command::Key(KeyCommand::Promote { name, dry_run }) => {
            return change(dry_run, &name, group_key::promote);
        }
        Command::Key(KeyCommand::Create { name, key_file, dry_run, .. }) => {
            key::create_command(&name, key_file.as_deref(), dry_run.steps())
        }
        Command::Key(KeyCommand::List(format)) => key::list(format),
        Command::Key(KeyCommand::Remove(args)) => key::remove(&args),
        Command::Key(KeyCommand::Restore(args)) => key::restore(&args),
        Command::Setup(args) => setup::run(&args),
        Command::Enable(caution) => return change(caution, &(), switch::enable),
        Command::Disable { removing, caution } => {
            return change(caution, &removing, switch::disable);
        }
        Command::Audit(args) => audit::run(args.format),
        Command::Export { file, caution } => backup::export(file.as_deref(), caution.steps()),
        Command::Import { file, prefix, dry_run } => {
            backup::import(file.as_deref(), prefix.as_deref().unwrap_or(""), dry_run.steps())
        }
        Command::Seal(args) => seal::seal(&args),
        Command::Unseal(dry_run) => seal::unseal(dry_run.steps()),
        Command::Unlock { file, dry_run } => seal::unlock(file.as_deref(), dry_run.steps()),
        Command::Metrics { output } => metrics::run(output.as_deref()),
        Command::Tune(args) => tune::tune(&args),
        Command::Bench(args) => bench::bench(&args),
        Command::Prove { portable, as_is } => return switch::prove(portable, as_is),
        Command::Generate { what } => manual::generate(&what),
    }
    .map(|()| true)
}
