//! A PAM host that follows a script from standard input, and reports what happens.
#![allow(unsafe_code, clippy::unwrap_used)]

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::thread;

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Gid, Uid, fork, setgroups, setresgid, setresuid};
use system_tests::libpam::{Answer, Transaction, unhex};

static OUT: OnceLock<File> = OnceLock::new();
static AT_EXIT: Mutex<&[&str]> = Mutex::new(&[]);
static QUIET: AtomicBool = AtomicBool::new(false);

fn report(line: &str) {
    if !QUIET.load(Ordering::Relaxed) || line.starts_with("code") && !line.ends_with("SUCCESS") {
        OUT.get()
            .unwrap()
            .write_all(format!("| {}\n", line.replace('\n', "\\n")).as_bytes())
            .unwrap();
    }
}

/// Calls the C library with integers, or with pointers to what outlives the call.
macro_rules! c {
    ($call:expr) => {
        // SAFETY: see above; and nothing in this program relies on the state that it changes.
        assert!(unsafe { $call } >= 0, "{}: {}", stringify!($call), std::io::Error::last_os_error())
    };
}

extern "C" fn do_nothing(_: libc::c_int) {}

extern "C" fn reap(_: libc::c_int) {
    // SAFETY: both calls are safe in a handler, and errno is put back.
    unsafe {
        let errno = *libc::__errno_location();
        while libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) > 0 {}
        *libc::__errno_location() = errno;
    }
}

extern "C" fn at_exit() {
    run(*AT_EXIT.lock().unwrap(), None);
}

/// Without SA_RESTART, so that system calls are interrupted.
fn handle(signal: Signal, handler: SigHandler) {
    // SAFETY: the handlers above are safe to run at any time.
    unsafe { sigaction(signal, &SigAction::new(handler, SaFlags::empty(), SigSet::empty())) }
        .unwrap();
}

/// All that a guest must leave as it found it.
fn state() -> String {
    // SAFETY: it takes nothing. The C library keeps a socket open once anyone has logged.
    unsafe { libc::closelog() };
    let status = fs::read_to_string("/proc/thread-self/status").unwrap();
    let keys = ["Threads", "SigBlk", "SigIgn", "SigCgt", "Uid", "Gid", "Umask"];
    let lines: Vec<&str> =
        status.lines().filter(|line| keys.iter().any(|key| line.starts_with(key))).collect();
    let children = waitpid(None, Some(nix::sys::wait::WaitPidFlag::WNOHANG));
    let descriptors = fs::read_dir("/proc/self/fd").unwrap().count();
    format!(
        "{lines:?} {descriptors} descriptors, children {children:?}, dumpable {:?}",
        nix::sys::prctl::get_dumpable()
    )
}

/// How often some bytes stand in our writable memory. They come inverted, so as not to find these.
fn occurrences(hex: &str) -> usize {
    let inverted: Vec<u8> = unhex(hex).collect();
    let memory = File::open("/proc/self/mem").unwrap();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let count = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let (start, end) =
            (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
        let mut bytes = vec![0; (end - start) as usize];
        memory.read_exact_at(&mut bytes, start).ok()?;
        Some(
            bytes
                .windows(inverted.len())
                .filter(|window| window.iter().zip(&inverted).all(|(a, b)| *a == !b))
                .count(),
        )
    };
    maps.lines().filter(|line| line.contains(" rw")).filter_map(count).sum()
}

fn change_host(words: &[&str]) {
    let number = |index: usize| words[index].parse::<u32>().unwrap();
    match words[0] {
        "gid" => {
            setresgid(Gid::from_raw(number(1)), Gid::from_raw(number(2)), Gid::from_raw(number(2)))
                .unwrap()
        }
        "groups" => {
            setgroups(&(1..words.len()).map(number).map(Gid::from_raw).collect::<Vec<_>>()).unwrap()
        }
        "uid" => {
            setresuid(Uid::from_raw(number(1)), Uid::from_raw(number(2)), Uid::from_raw(number(2)))
                .unwrap()
        }
        "user" => {
            let id = words[1];
            [&["groups"][..], &["gid", id, id], &["uid", id, id]].into_iter().for_each(change_host);
        }
        "no_new_privs" => nix::sys::prctl::set_no_new_privs().unwrap(),
        "limit" => {
            let known = [
                ("as", Resource::RLIMIT_AS),
                ("fsize", Resource::RLIMIT_FSIZE),
                ("nofile", Resource::RLIMIT_NOFILE),
            ];
            let (_, resource) = known.into_iter().find(|(name, _)| *name == words[1]).unwrap();
            setrlimit(resource, number(2).into(), number(3).into()).unwrap();
        }
        "umask" => c!(libc::umask(u32::from_str_radix(words[1], 8).unwrap()) as i32),
        "close" => c!(libc::close(number(1) as i32)),
        "dup" => c!(libc::dup2(1, number(1) as i32)),
        "locale" => c!(libc::setlocale(libc::LC_ALL, c"".as_ptr()) as isize - 1),
        "ignore_children" => handle(Signal::SIGCHLD, SigHandler::SigIgn),
        "reap_children" => handle(Signal::SIGCHLD, SigHandler::Handler(reap)),
        "block_signals" => SigSet::all().thread_block().unwrap(),
        "timer" => {
            handle(Signal::SIGALRM, SigHandler::Handler(do_nothing));
            let tick = libc::timeval { tv_sec: 0, tv_usec: 200 };
            let timer = libc::itimerval { it_interval: tick, it_value: tick };
            c!(libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &raw const timer, 0usize));
        }
        "quiet" => QUIET.store(words[1] == "on", Ordering::Relaxed),
        "state" => report(&format!("state: {}", state())),
        "search" => report(&format!("found: {}", occurrences(words[1]))),
        "read" => report(&fs::read_to_string(words[1]).unwrap()),
        "await" => {
            while !fs::exists(words[1]).unwrap() {
                thread::sleep(std::time::Duration::from_millis(50));
            }
        }
        "heap" => {
            // SAFETY: it only reads the allocator's counters.
            report(&format!("heap: {}", unsafe { libc::mallinfo2() }.uordblks));
        }
        other => panic!("no such step: {other}"),
    }
}

fn run(steps: &'static [&'static str], mut pam: Option<Transaction>) {
    let mut rest = steps;
    while let Some(step) = rest.split_off_first() {
        let words: Vec<&str> = step.split(' ').collect();
        let bytes = |word: &str| word.strip_prefix('=').map(|hex| unhex(hex).collect::<Vec<u8>>());
        match words[..] {
            ["start", service, user] => {
                pam = Some(Transaction::start(service, bytes(user).as_deref()))
            }
            ["end"] => pam = None,
            ["set", item, value] => pam.as_mut().unwrap().set(item, &bytes(value).unwrap()),
            ["answer", answer] => pam.as_mut().unwrap().talk().answers.push_back(match answer {
                "null" => Answer::Null,
                "nothing" => Answer::Nothing,
                "again" => Answer::Again,
                _ => Answer::Hex(answer[1..].into()),
            }),
            ["call", name, flags] => {
                let pam = pam.as_mut().unwrap();
                let code = pam.call(name, flags.parse().unwrap());
                pam.talk().heard.drain(..).for_each(|line| report(&line));
                pam.talk().answers.clear();
                report(&format!("code: {code}"));
            }
            // The steps up to `done` run in new threads: so many times, so many at once.
            ["threads", times, at_once] => {
                let body = rest
                    .split_off(..rest.iter().position(|step| *step == "done").unwrap())
                    .unwrap();
                for _ in 0..times.parse().unwrap() {
                    let threads: Vec<_> = (0..at_once.parse().unwrap())
                        .map(|_| thread::spawn(|| run(body, None)))
                        .collect();
                    threads.into_iter().for_each(|thread| thread.join().unwrap());
                }
                // The kernel still counts a thread for a moment after it is joined.
                system_tests::shell::wait_until("the threads have gone", || {
                    fs::read_dir("/proc/self/task").unwrap().count() == 1
                });
            }
            ["done"] => (),
            ["at_exit"] => {
                *AT_EXIT.lock().unwrap() = std::mem::take(&mut rest);
                c!(libc::atexit(at_exit));
            }
            ["fork"] => {
                // SAFETY: there is one thread.
                if let ForkResult::Parent { child } = unsafe { fork() }.unwrap() {
                    return assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
                }
            }
            _ => change_host(&words),
        }
    }
}

fn main() {
    // As in a C program.
    handle(Signal::SIGPIPE, SigHandler::SigDfl);
    // SAFETY: the new descriptor is ours alone. It is out of the way of scripts that close others.
    OUT.get_or_init(|| unsafe { File::from_raw_fd(libc::fcntl(1, libc::F_DUPFD_CLOEXEC, 100)) });
    let script = std::io::read_to_string(std::io::stdin()).unwrap().leak();
    run(script.lines().collect::<Vec<_>>().leak(), None);
}
