//! Starting the setuid helper from inside somebody else's process.
//!
//! `fork` would run the caller's handlers and copy its page tables, `posix_spawn` cannot set the
//! real uid, and `std::process` fails where SIGCHLD is ignored. So this is `vfork` by hand.
//!
//! A child that has executed a program always sends its parent SIGCHLD, and vsftpd then waits for
//! ever. So the helper's parent is a reaper, which executes nothing and ends with no signal. The
//! caller's `wait` does not see such a child, and unlike an orphan, no init has to reap it.

use std::ffi::{CString, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpid, getuid};

/// The length of the reaper's stack and of its child's, in words of 16 bytes.
const STACK: usize = 2048;
const AS_VFORK: c_int = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;

/// What the reaper and its child share with us.
struct Launch {
    arguments: [*const c_char; 2],
    socket: c_int,
    try_root: bool,
    caller: Pid,
    child_stack: *mut c_void,
    /// Its pid, or 0 if that would mean another process to the caller.
    helper: AtomicI32,
    failure: AtomicI32,
    /// A futex, cleared when the helper has started or failed to, or when the reaper dies.
    starting: AtomicI32,
}

/// A running helper, and its reaper.
pub struct Process {
    reaper: Option<Pid>,
    /// The reaper uses both, so they are freed only once it is gone.
    launch: ManuallyDrop<Box<Launch>>,
    stacks: ManuallyDrop<Vec<u128>>,
}

impl Process {
    /// Reaps the reaper if it has exited, as it does after the helper.
    pub fn is_running(&mut self) -> bool {
        let flags = WaitPidFlag::WNOHANG | WaitPidFlag::__WALL;
        self.reaper =
            self.reaper.filter(|&it| waitpid(it, Some(flags)) == Ok(WaitStatus::StillAlive));
        self.reaper.is_some()
    }

    /// Says whether we may: only root can kill a helper that has become root.
    pub fn kill(&self) -> bool {
        let helper = self.launch.helper.load(SeqCst);
        helper > 0 && kill(Pid::from_raw(helper), Signal::SIGKILL).is_ok()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.is_running()
            && let Some(reaper) = self.reaper
        {
            if kill(reaper, Signal::SIGKILL).is_err() {
                return;
            }
            while waitpid(reaper, Some(WaitPidFlag::__WALL)) == Err(Errno::EINTR) {}
        }
        // SAFETY: the reaper is gone, or this process is a fork in whose memory it never ran.
        unsafe {
            ManuallyDrop::drop(&mut self.launch);
            ManuallyDrop::drop(&mut self.stacks);
        }
    }
}

/// Runs `program` with no environment and with `socket`, which is above 2, as its only descriptors.
pub fn spawn(program: &str, socket: BorrowedFd<'_>) -> Result<Process, Errno> {
    let program = CString::new(program).or(Err(Errno::EINVAL))?;
    let mut stacks = Vec::<u128>::with_capacity(2 * STACK);
    let [child_stack, reaper_stack] =
        [STACK, 2 * STACK].map(|top| stacks.as_mut_ptr().wrapping_add(top).cast::<c_void>());
    let launch = Box::new(Launch {
        arguments: [program.as_ptr(), ptr::null()],
        socket: socket.as_raw_fd(),
        try_root: !getuid().is_root(),
        caller: getpid(),
        child_stack,
        helper: AtomicI32::new(0),
        failure: AtomicI32::new(0),
        starting: AtomicI32::new(1),
    });
    let (launch, stacks) = (ManuallyDrop::new(launch), ManuallyDrop::new(stacks));
    let mut process = Process { reaper: None, launch, stacks };
    let launch: &Launch = &process.launch;

    // The caller's handlers must not run in the reaper or its child. The helper sets its own mask.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    // The reaper shares the caller's descriptors, so it keeps none open that the caller closes.
    let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_CHILD_CLEARTID;
    let (shared, futex) = (ptr::from_ref(launch).cast_mut().cast(), launch.starting.as_ptr());
    let nothing = ptr::null_mut::<c_void>();
    // SAFETY: `process` keeps `launch` and the stacks until the reaper is gone. This thread sleeps
    // for as long as the other two use `program` or its errno. They make only system calls.
    let reaper = unsafe {
        let mut reaper =
            Errno::result(libc::clone(reap, reaper_stack, flags, shared, nothing, nothing, futex));
        // qemu-user has no such children, so there the helper is an ordinary one.
        if reaper == Err(Errno::EINVAL) {
            reaper = Errno::result(libc::clone(child, child_stack, AS_VFORK, shared));
            launch.helper.store(reaper.unwrap_or(0), SeqCst);
            launch.starting.store(0, SeqCst);
        }
        while reaper.is_ok() && launch.starting.load(SeqCst) != 0 {
            libc::syscall(libc::SYS_futex, futex, libc::FUTEX_WAIT, 1, nothing);
        }
        reaper
    };
    let _ = mask.thread_set_mask();

    let reaper = Pid::from_raw(reaper?);
    match launch.failure.load(SeqCst) {
        0 => process.reaper = Some(reaper),
        failure => {
            while waitpid(reaper, Some(WaitPidFlag::__WALL)) == Err(Errno::EINTR) {}
            return Err(Errno::from_raw(failure));
        }
    }
    Ok(process)
}

extern "C" fn reap(shared: *mut c_void) -> c_int {
    let nothing = ptr::null_mut::<c_void>();
    // SAFETY: `shared` is a `Launch` that outlives us, and the child's stack is not ours. Once the
    // caller is awake we make only calls that cannot fail, since errno is the caller's too.
    unsafe {
        let launch = &*shared.cast::<Launch>();
        // If the caller dies we must let go of its descriptors and memory.
        libc::syscall(libc::SYS_prctl, libc::PR_SET_PDEATHSIG, libc::SIGKILL, 0, 0, 0);
        // It is 0 if the caller starts its children in another PID namespace.
        let parent = libc::getppid();
        if parent != 0 && parent != launch.caller.as_raw() {
            launch.failure.store(libc::ESRCH, SeqCst);
            return 0;
        }
        // To be stopped along with the caller's group would send it SIGCHLD.
        libc::setsid();
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let helper = libc::clone(child, launch.child_stack, AS_VFORK, shared);
        if helper < 0 {
            launch.failure.store(Errno::last_raw(), SeqCst);
            return 0;
        }
        launch.helper.store(if parent == 0 { 0 } else { helper }, SeqCst);
        launch.starting.store(0, SeqCst);
        libc::syscall(libc::SYS_futex, launch.starting.as_ptr(), libc::FUTEX_WAKE, 1);
        libc::syscall(libc::SYS_wait4, helper, nothing, 0, nothing);
    }
    0
}

extern "C" fn child(shared: *mut c_void) -> c_int {
    // SAFETY: `shared` is a `Launch` that outlives us. Both arrays end in a null.
    unsafe {
        let launch = &*shared.cast::<Launch>();
        if launch.try_root {
            // The helper knows its caller by the real uid. This works in sudo and passwd, and
            // with CAP_SETUID. It is the raw call: glibc's would reach for the caller's threads.
            libc::syscall(libc::SYS_setresuid, 0, -1, -1);
        }
        if (0..3).all(|fd| libc::dup2(launch.socket, fd) == fd) {
            libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
            libc::execve(launch.arguments[0], launch.arguments.as_ptr(), [ptr::null()].as_ptr());
        }
        launch.failure.store(Errno::last_raw(), SeqCst);
        libc::_exit(127)
    }
}
