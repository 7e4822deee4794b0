//! Shedding what a process inherits from its caller.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::socket::{SockType, getsockopt, sockopt};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{self, Uid, alarm};

/// Enough descriptors for NSS modules, which take running out for "no such user".
const DESCRIPTORS: libc::rlim_t = 64;

/// Keeps this process's secrets out of core dumps, tracers and freed memory.
pub fn keep_secrets() {
    let _ = nix::sys::prctl::set_dumpable(false);
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    // The C library reads shadow into buffers of its own; have it overwrite them when it frees.
    #[cfg(target_env = "gnu")]
    // SAFETY: it sets an integer in the allocator.
    unsafe {
        libc::mallopt(libc::M_PERTURB, 0xff)
    };
}

/// Resets everything that a setuid program's caller controls, descriptors aside.
///
/// It must run before any thread starts. From here on a caller who is not root cannot signal us.
pub fn reset() {
    keep_secrets();
    // SAFETY: there is one thread, and nothing borrows from the environment.
    unsafe { libc::clearenv() };
    let root = Uid::from_raw(0);
    if !unistd::getuid().is_root() || !unistd::geteuid().is_root() {
        let _ = unistd::setresuid(root, root, root);
        // A change of ids makes a process dumpable again, if a sysctl says so.
        keep_secrets();
    }
    let _ = unistd::setsid();
    let _ = unistd::chdir("/");
    umask(Mode::from_bits_truncate(0o077));

    // Only our own alarm gets through. Ignoring it first discards one that is pending.
    alarm::cancel();
    // SAFETY: no handler function is installed.
    unsafe {
        let _ = signal(Signal::SIGALRM, SigHandler::SigIgn);
        let _ = signal(Signal::SIGALRM, SigHandler::SigDfl);
        let _ = signal(Signal::SIGCHLD, SigHandler::SigDfl);
    }
    let mut blocked = SigSet::all();
    blocked.remove(Signal::SIGALRM);
    let _ = blocked.thread_set_mask();

    use Resource::*;
    for resource in [RLIMIT_AS, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_CPU] {
        raise(resource, RLIM_INFINITY);
    }
    raise(RLIMIT_STACK, 8 << 20);
    raise(RLIMIT_NOFILE, DESCRIPTORS);
}

/// Raises a limit to `wanted`, or without the capability for that, as far as it goes.
fn raise(resource: Resource, wanted: libc::rlim_t) {
    if let Ok((soft, hard)) = getrlimit(resource)
        && soft < wanted
        && setrlimit(resource, wanted, hard.max(wanted)).is_err()
    {
        let _ = setrlimit(resource, hard, hard);
    }
}

/// Whether the limit on descriptors leaves room to work.
pub fn has_descriptors() -> bool {
    getrlimit(Resource::RLIMIT_NOFILE).is_ok_and(|(soft, _)| soft >= DESCRIPTORS / 4)
}

/// Kills the process if it is still running after `time`, unless this is called again.
pub fn die_after(time: Duration) {
    alarm::set(time.as_secs() as u32);
}

/// Closes every inherited descriptor, and gives standard input if it is a Unix stream socket.
///
/// It must run before anything is opened. What a library prints afterwards goes nowhere.
pub fn take_socket() -> io::Result<UnixStream> {
    // SAFETY: nothing in this process owns a descriptor above 2 yet.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // Root's writes to another kind of socket, netlink say, could carry root's authority.
    socket.local_addr()?;
    if getsockopt(&socket, sockopt::SockType)? != SockType::Stream {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    socket.set_nonblocking(false)?;

    // A chroot may lack /dev/null. Writing to a folder fails just as harmlessly.
    let nowhere =
        File::options().read(true).write(true).open("/dev/null").or_else(|_| File::open("/"));
    if let Ok(nowhere) = nowhere.map(OwnedFd::from) {
        unistd::dup2_stdin(&nowhere)?;
        unistd::dup2_stdout(&nowhere)?;
        unistd::dup2_stderr(&nowhere)?;
    }
    Ok(socket)
}
