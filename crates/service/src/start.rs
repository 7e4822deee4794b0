//! Starting the service: its sockets, its fence, and its threads.

use std::convert::Infallible;
use std::num::NonZero;
use std::process::Child;
use std::thread;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use yescrypt_core::sys::process;
use yescrypt_core::{Context, Result, extras, fault, log};
use yescrypt_rom::wipe_stack;

use crate::applications::worker::Applications;
use crate::connections::delayed::Delayed;
use crate::connections::listeners;
use crate::connections::table::Table;
use crate::logins::worker::Logins;
use crate::reports::log_limit;
use crate::reports::statistics::Statistics;
use crate::scheduling::memory::Memory;
use crate::seeds::fence;
use crate::seeds::opener::Opener;
use crate::server::{Server, TICK};
use crate::shared::Shared;

const LOOKUP_THREADS: usize = 8;
/// The most requests that may wait in one room of a queue. The queues have five rooms, idle
/// connections get four times as much, and so do delayed answers.
const MAX_ROOM: usize = 512;
/// The descriptors for each place in a room: thirteen sockets, and the rest for files.
const DESCRIPTORS_PER_PLACE: usize = 20;
/// With fewer descriptors the service would refuse, as overload, logins that the helper can serve.
const MIN_DESCRIPTORS: usize = 1000;
/// If no login's worker has come free for this long, the service exits, and systemd restarts it.
const STUCK: Duration = Duration::from_secs(60);

pub fn serve() -> Result<Infallible> {
    process::keep_secrets();
    if !nix::unistd::geteuid().is_root() {
        return Err(fault!(Refused, "this needs root: the module trusts no other server"));
    }
    let listeners = listeners::listen()?;
    log::open("yescryptd");
    log_limit::install();
    // The module works round a service that is gone, but not round one that has lost a thread.
    std::panic::set_hook(Box::new(|panic| stop(panic)));

    let workers = thread::available_parallelism().map_or(1, NonZero::get);
    let descriptors = raise_descriptor_limit();
    let room = (descriptors / DESCRIPTORS_PER_PLACE).clamp(1, MAX_ROOM);
    let connections = forever(Table::new(listeners, 4 * room).context("cannot wait for clients")?);
    let shared = forever(Shared {
        connections,
        delayed: Delayed::new(connections, 4 * room),
        memory: Memory::new(4 * workers + 16),
        statistics: Statistics::new(),
        workers,
    });
    let applications = forever(Applications::new(shared, room));
    let logins = forever(Logins::new(shared, applications, room));

    let started = check_descriptors(descriptors).and_then(|()| start(shared, logins, applications));
    let unfit = started.context("yescryptd stands aside").err();
    match &unfit {
        Some(why) => log::error(why),
        None => log::notice(format_args!("ready, with {workers} workers")),
    }
    Server { connections, logins, applications, unfit, unanswered: Vec::new() }.run()
}

fn forever<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

fn stop(why: impl std::fmt::Display) -> ! {
    log_limit::lift();
    log::error(format_args!("stopping: {why}"));
    std::process::exit(70)
}

/// Raises the limit on descriptors as far as it goes, and gives it.
fn raise_descriptor_limit() -> usize {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or_default();
    let limit = setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard);
    usize::try_from(limit).unwrap_or(usize::MAX)
}

fn check_descriptors(limit: usize) -> Result<()> {
    if limit < MIN_DESCRIPTORS {
        let fault = fault!(Refused, "it may open {limit} files, and needs {MIN_DESCRIPTORS}");
        return Err(fault.cure("raise its LimitNOFILE, and restart it"));
    }
    Ok(())
}

fn start(
    shared: &'static Shared,
    logins: &'static Logins,
    applications: &'static Applications,
) -> Result<()> {
    let (opener, opener_process) = Opener::start().context("cannot start a process")?;
    opener.try_clone()?.install();
    let opener = forever(opener);
    if let Err(why) = fence::raise() {
        log::error(format_args!("nothing keeps this service from reading the seeds: {why}"));
    }
    for _ in 0..shared.workers {
        spawn(move || logins.run_worker())?;
    }
    // One application may occupy a worker for each core, and as many again stay free for others.
    for _ in 0..2 * shared.workers {
        spawn(move || applications.run_worker(opener))?;
    }
    for _ in 0..LOOKUP_THREADS {
        spawn(move || logins.run_lookups())?;
    }
    spawn(move || shared.delayed.run())?;
    spawn(move || tidy_up(shared, logins, applications, opener_process))
}

fn spawn(run: impl FnOnce() + Send + 'static) -> Result<()> {
    let spawned = thread::Builder::new().spawn(run).context("cannot start a thread");
    spawned.map(drop).map_err(|why| why.cure("raise its TasksMax, and restart it"))
}

/// Does at each tick what no request sets off.
fn tidy_up(shared: &Shared, logins: &Logins, applications: &Applications, mut opener: Child) -> ! {
    loop {
        thread::sleep(TICK);
        if logins.sweep() > STUCK {
            stop("every worker is stuck, on an endless hash or a file system");
        }
        if !matches!(opener.try_wait(), Ok(None)) {
            stop("the process that opens its keys has ended");
        }
        applications.sweep();
        extras::release_unloaded();
        shared.memory.release_unused();
        log_limit::summarise();
        wipe_stack();
    }
}
