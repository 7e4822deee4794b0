//! The optional resident service. It only reads: changes and rehashes go to the setuid helper.
//!
//! The [`acceptor`] reads requests. They wait in a fair [`queue`] for one [`worker`] on each core,
//! which borrows its RAM from a bounded [`pool`]. Names that are not [`local`] are looked up by
//! other threads, and refusals wait out their time in [`delay`].
//!
//! Applications' calls come through the [`reader`] to the same queue, and [`rights`] judges them.
#![allow(missing_docs, reason = "only this project uses it, and most names say it all")]

mod acceptor;
mod calls;
mod client;
mod delay;
mod fairness;
pub mod limits;
mod local;
mod pool;
mod queue;
mod reader;
mod rights;
mod shared;
mod snapshot;
#[allow(unsafe_code)]
mod socket;
mod statistics;
mod task;
mod varlink;
mod worker;

use std::io::Write;
use std::num::NonZero;
use std::process::ExitCode;
use std::thread;

use yescrypt_core::sys::process;
use yescrypt_core::{Context, Result, fault, log};

use delay::Delay;
use local::LocalNames;
use pool::Pool;
use queue::Queue;
use shared::Service;
use snapshot::LatestSnapshot;
use statistics::Statistics;
use varlink::idle::Idle;
/// The parser and its answers, for their tests.
pub use varlink::{answer, question};
pub use yescrypt_hashes::label::without_label as without_scheme;

const USAGE: &str = "Usage: yescryptd\n\
    Checks passwords for pam_yescrypt.so and for applications, in the foreground, until it is \
    killed. See yescryptd(8).";

const LOOKUP_THREADS: usize = 8;

pub fn main() -> ExitCode {
    let (text, code) = match std::env::args_os().nth(1) {
        Some(flag) if flag == "--help" || flag == "-h" => (USAGE.into(), 0),
        Some(flag) if flag == "--version" => {
            (format!("yescryptd {}", env!("CARGO_PKG_VERSION")), 0)
        }
        Some(_) => (USAGE.into(), 2),
        None => (serve().map_or_else(|why| format!("yescryptd: {why}"), |never| match never {}), 1),
    };
    let _ = if code == 0 {
        writeln!(std::io::stdout(), "{text}")
    } else {
        writeln!(std::io::stderr(), "{text}")
    };
    ExitCode::from(code)
}

fn serve() -> Result<std::convert::Infallible> {
    process::keep_secrets();
    if !nix::unistd::geteuid().is_root() {
        return Err(fault!(Refused, "this needs root: the module trusts no other server"));
    }
    let socket::Listeners { logins, applications } = socket::listen()?;
    log::open("yescryptd");
    // Better no service, which the module works round, than one that is short of a thread.
    std::panic::set_hook(Box::new(|panic| {
        log::error(format_args!("stopping: {panic}"));
        std::process::exit(70)
    }));

    let workers = thread::available_parallelism().map_or(1, NonZero::get);
    let connections = socket::connections_allowed();
    let service: &Service = Box::leak(Box::new(Service {
        queue: Queue::new(connections),
        lookups: Queue::new(connections),
        local: LocalNames::default(),
        delay: Delay::new(2 * connections),
        idle: Idle::new(connections).context("cannot wait for applications")?,
        latest: LatestSnapshot::default(),
        pool: Pool::new(),
        statistics: Statistics::new(),
        workers,
    }));
    for _ in 0..workers {
        thread::Builder::new().spawn(|| worker::run(service)).context("cannot start a worker")?;
    }
    for _ in 0..LOOKUP_THREADS {
        let thread = thread::Builder::new().spawn(|| worker::run_lookups(service));
        thread.context("cannot start a thread")?;
    }
    thread::Builder::new().spawn(|| service.delay.run()).context("cannot start a thread")?;
    if let Some(listener) = applications {
        let read = move || {
            let Err(why) = reader::run(service, &listener);
            panic!("{why}")
        };
        thread::Builder::new().spawn(read).context("cannot start a thread")?;
    }
    log::notice(format_args!("ready, with {workers} workers"));
    acceptor::run(service, &logins)
}
