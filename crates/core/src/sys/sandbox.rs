//! What a process gives up before it checks a password.
//!
//! The helper keeps uid 0, which no ordinary user can signal or trace. `nobody` may be its caller.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Gid, fork, setgroups, setresgid};

use super::checked;
use super::process::die_after;

/// Runs `work` in a child for at most `limit`, so that this process can write afterwards.
/// Gives the bytes that the child sent, which must be few. The process must have one thread.
pub fn in_child(limit: Duration, work: impl FnOnce() -> Vec<u8>) -> io::Result<Vec<u8>> {
    let (mut ours, mut theirs) = UnixStream::pair()?;
    // SAFETY: with one thread, no lock is held by a thread that the child lacks.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        let mut result = Vec::new();
        drop(theirs);
        waitpid(child, None)?;
        return ours.read_to_end(&mut result).map(|_| result);
    }
    die_after(limit);
    let _ = theirs.write_all(&work());
    yescrypt_rom::wipe_stack();
    // SAFETY: it takes no pointer. The parent's clean-ups must not run here.
    unsafe { libc::_exit(0) }
}

/// Drops groups and capabilities, and allows only the system calls that hashing and replying need,
/// and those in `also`.
pub fn enter(also: &[libc::c_long]) -> io::Result<()> {
    // A calling service's own filter may kill us for these calls, so make none that is needless.
    let mut held = [0; 6];
    if !capabilities(libc::SYS_capget, &mut held) || held != [0; 6] {
        let root = Gid::from_raw(0);
        let _ = setgroups(&[]);
        let _ = setresgid(root, root, root);
        capabilities(libc::SYS_capset, &mut [0; 6]);
    }
    let _ = nix::sys::prctl::set_no_new_privs();
    // A change of ids sets this flag again from a sysctl.
    let _ = nix::sys::prctl::set_dumpable(false);
    let program = filter(also).ok_or_else(|| io::Error::other("this processor has no filter"))?;
    let filter = program.as_ptr().cast_mut().cast();
    let program = libc::sock_fprog { len: program.len() as u16, filter };
    // SAFETY: the kernel copies `len` instructions, which have its own layout. This is prctl and
    // not seccomp(2), for which systemd's @system-service would kill us.
    checked(unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) })
        .map(drop)
}

/// `capget` or `capset`, on the low and high words of the three sets.
fn capabilities(call: libc::c_long, sets: &mut [u32; 6]) -> bool {
    const VERSION_3: u32 = 0x2008_0522;
    let mut header = [VERSION_3, 0];
    // SAFETY: both arrays have the layout and size that version 3 asks for.
    unsafe { libc::syscall(call, header.as_mut_ptr(), sets.as_mut_ptr()) == 0 }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64")))]
fn filter(_also: &[libc::c_long]) -> Option<Vec<libc::sock_filter>> {
    None
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64"))]
fn filter(also: &[libc::c_long]) -> Option<seccompiler::BpfProgram> {
    use libc::*;
    use seccompiler::{SeccompAction, SeccompCondition, SeccompFilter, SeccompRule};
    use seccompiler::{SeccompCmpArgLen::Qword, SeccompCmpOp::MaskedEq};

    let only_with_zero = |argument: u8, bits: u64| {
        let zero = SeccompCondition::new(argument, Qword, MaskedEq(bits), 0);
        Some(vec![SeccompRule::new(vec![zero.ok()?]).ok()?])
    };
    let always = [
        SYS_brk,
        SYS_clock_gettime,
        SYS_clock_nanosleep,
        SYS_close,
        SYS_exit_group,
        SYS_flock,
        SYS_futex,
        SYS_madvise,
        SYS_mremap,
        SYS_munmap,
        SYS_restart_syscall,
        SYS_shmdt,
        SYS_sigaltstack,
        SYS_write,
    ];
    let rules = always.iter().chain(also).map(|&call| (call, Vec::new())).chain([
        // No new code, no new address to send to, and no file by its name.
        (SYS_mmap, only_with_zero(2, PROT_EXEC as u64)?),
        (SYS_sendto, only_with_zero(4, u64::MAX)?),
        (SYS_utimensat, only_with_zero(1, u64::MAX)?),
    ]);
    // An error and not death, so that a later libcrypt that tries something new still works.
    let refuse = SeccompAction::Errno(EPERM as u32);
    let architecture = std::env::consts::ARCH.try_into().ok()?;
    let filter = SeccompFilter::new(rules.collect(), refuse, SeccompAction::Allow, architecture);
    filter.ok()?.try_into().ok()
}
