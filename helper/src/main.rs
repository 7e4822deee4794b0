//! The setuid program. It serves one request on the socket that is its standard input. A question
//! about an account's state may come first, so that a login with `nullok` starts one helper.
#![forbid(unsafe_code)]

use std::io::{self, IsTerminal, Write};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use yescrypt_core::accounts::caches::flush_name_caches;
use yescrypt_core::log;
use yescrypt_core::policy::Policy;
use yescrypt_core::requests::caller::{Caller, Role};
use yescrypt_core::requests::check::Check;
use yescrypt_core::requests::throttle::{PACE, Turn};
use yescrypt_core::requests::{Work, change, dispatch, earliest, log_refusal, rehash};
use yescrypt_core::sys::process;
use yescrypt_protocol::{Action, FOLLOW_UP, Frame, MAX_FRAME, Reply, Request};
use yescrypt_rom::{Memory, wipe_stack};

/// How long the first request may take to arrive.
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// How long we may go without a word to the caller, who has given up long before.
const SILENCE: Duration = Duration::from_secs(60);

fn main() -> ExitCode {
    std::panic::set_hook(Box::new(|_| ()));
    let caller = Caller::of_process();
    process::reset();
    process::die_after(SILENCE);

    let Some(socket) = process::take_socket().ok().filter(|_| std::env::args_os().len() <= 1)
    else {
        if io::stderr().is_terminal() {
            log::error("Only pam_yescrypt.so runs this; see yescrypt-helper(8).");
        }
        return ExitCode::from(2);
    };
    log::open("yescrypt-helper");
    let helper = Helper { caller, socket };
    let mut served = helper.serve(FIRST_REQUEST);
    if let Ok(true) = served {
        served = helper.serve(FOLLOW_UP);
    }
    wipe_stack();
    if let Err(error) = served {
        log::notice(format_args!("dropped a request: {error}; caller uid={}", helper.caller.uid));
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

struct Helper {
    caller: Caller,
    socket: UnixStream,
}

impl Helper {
    /// Serves a request, and says whether another may follow it.
    #[inline(never)]
    fn serve(&self, patience: Duration) -> io::Result<bool> {
        process::die_after(patience + SILENCE);
        // On a page of its own, so that a child process never gets a copy that nobody wipes.
        let mut frame = Frame::new(Memory::new(MAX_FRAME as u64).map_err(io::Error::other)?);
        if let Err(error) = frame.read_within(&self.socket, patience) {
            return if frame.bytes().is_empty() { Ok(false) } else { Err(error) };
        }
        process::die_after(SILENCE);
        let request = match Request::decode(frame.bytes()) {
            Ok(request) => request,
            Err(why) => return self.refuse(why.to_string()),
        };
        if !process::has_descriptors() {
            return self.refuse("too few descriptors; raise the caller's limit (ulimit -n)".into());
        }
        self.answer(&request)?;
        Ok(matches!(request.action, Action::State | Action::LocalState))
    }

    fn answer(&self, request: &Request<'_>) -> io::Result<()> {
        let (start, policy, user) = (Instant::now(), Policy::read(), request.user);
        let config = policy.config.clone();
        let role = match self.caller.role(&config, user) {
            Ok(role) => role,
            Err(fault) => return self.send(&fault.into()),
        };
        let send = |reply: &Reply| {
            std::thread::sleep(
                earliest(&config, role, request, reply).saturating_sub(start.elapsed()),
            );
            self.send(reply)
        };
        let turn = match (role, request.action) {
            (Role::Ordinary(uid), Action::Verify { .. }) => self.wait_for_turn(uid)?,
            _ => None,
        };
        let reply = match dispatch(&policy, role, request) {
            Work::Reply(reply) => reply,
            Work::Statistics => Reply::Denied,
            Work::Change(change) => change::perform(user, change, &|| _ = self.still_working()),
            Work::Check(check, Some(field)) if role == Role::Root => {
                let password = request.password();
                let no_rehash = |why: &_| log::notice(format_args!("no rehash this time: {why}"));
                if let Some(scheme) = rehash::wanted(&policy, user, &field, password)
                    && let Ok(reply) = check.run_in_child(password).inspect_err(no_rehash)
                {
                    // Before the rehash, so that nothing in it can fail the login.
                    send(&reply)?;
                    if let Reply::Match { .. } = reply {
                        rehash::perform(&policy, user, &field, password, &scheme);
                    }
                    return Ok(());
                }
                check_last(policy, &check, request)
            }
            Work::Check(check, _) => check_last(policy, &check, request),
        };
        if reply == Reply::Changed {
            flush_name_caches();
        }
        if let Some(turn) = turn
            && !matches!(reply, Reply::Mismatch | Reply::UnknownUser)
        {
            turn.refund();
        }
        // First, so that a caller who hangs up at the right moment is logged all the same.
        log_refusal(self.caller.uid, user, &reply);
        send(&reply)
    }

    fn wait_for_turn(&self, uid: u32) -> io::Result<Option<Turn>> {
        let (mut told, mut gone) = (Instant::now(), false);
        let turn = Turn::take(uid, || {
            if told.elapsed() > PACE {
                told = Instant::now();
                self.still_working().inspect_err(|_| gone = true)?;
            }
            Ok(())
        });
        match turn {
            Err(error) if gone => Err(error),
            // Without root we can reach nothing that the caller could not.
            Err(_) if !nix::unistd::geteuid().is_root() => Ok(None),
            Err(error) => {
                log::error(format!("cannot count guesses under /run, so each is delayed: {error}"));
                std::thread::sleep(PACE);
                Ok(None)
            }
            Ok(turn) => Ok(Some(turn)),
        }
    }

    fn send(&self, reply: &Reply) -> io::Result<()> {
        (&self.socket).write_all(&reply.encode())
    }

    fn still_working(&self) -> io::Result<()> {
        process::die_after(SILENCE);
        self.send(&Reply::Waiting)
    }

    fn refuse(&self, why: String) -> io::Result<bool> {
        self.send(&Reply::Unavailable(why.clone()))?;
        Err(io::Error::other(why))
    }
}

/// Checks a password in this very process, which can then do nothing but reply.
fn check_last(policy: Policy, check: &Check, request: &Request<'_>) -> Reply {
    drop(policy);
    match check.run_in_sandbox(request.password()) {
        (Reply::Match { .. } | Reply::Mismatch, Some(why)) if request.action == Action::Probe => {
            why.into()
        }
        (reply, _) => reply,
    }
}
