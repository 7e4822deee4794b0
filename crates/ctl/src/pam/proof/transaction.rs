//! The proof's calls into C: a PAM client that types one password at every prompt, and the system
//! calls that keep it out of files and logs.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::fs::File;
use std::ptr;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{self, ForkResult, Pid};
use yescrypt_core::{Context, Result};

const PROMPT_ECHO_OFF: c_int = 1;
const FAIL_DELAY: c_int = 10;
const BUF_ERR: c_int = 5;
const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
const CAP_AUDIT_WRITE: u32 = 29;

#[repr(C)]
struct Message {
    style: c_int,
    text: *const c_char,
}

#[repr(C)]
struct Response {
    text: *mut c_char,
    code: c_int,
}

#[repr(C)]
struct Conversation {
    function: unsafe extern "C" fn(
        c_int,
        *const *const Message,
        *mut *mut Response,
        *const c_char,
    ) -> c_int,
    password: *const c_char,
}

// By its run-time name, so that building the tool needs no PAM headers.
#[link(name = "libpam.so.0", modifiers = "+verbatim")]
unsafe extern "C" {
    fn pam_start(
        service: *const c_char,
        user: *const c_char,
        talk: &Conversation,
        pam: &mut *mut c_void,
    ) -> c_int;
    fn pam_set_item(pam: *mut c_void, item: c_int, value: *const c_void) -> c_int;
    fn pam_authenticate(pam: *mut c_void, flags: c_int) -> c_int;
    fn pam_acct_mgmt(pam: *mut c_void, flags: c_int) -> c_int;
    fn pam_chauthtok(pam: *mut c_void, flags: c_int) -> c_int;
    fn pam_strerror(pam: *mut c_void, code: c_int) -> *const c_char;
    fn pam_end(pam: *mut c_void, code: c_int) -> c_int;
}

unsafe extern "C" fn converse(
    count: c_int,
    messages: *const *const Message,
    out: *mut *mut Response,
    password: *const c_char,
) -> c_int {
    // SAFETY: libpam gives `count` messages and our own C string, and frees the replies.
    unsafe {
        let replies = libc::calloc(count as usize, size_of::<Response>()).cast::<Response>();
        if replies.is_null() {
            return BUF_ERR;
        }
        for i in (0..count as usize).filter(|&i| (**messages.add(i)).style == PROMPT_ECHO_OFF) {
            (*replies.add(i)).text = libc::strdup(password);
        }
        *out = replies;
    }
    0
}

extern "C" fn no_delay(_: c_int, _: c_uint, _: *mut c_void) {}

#[derive(Clone, Copy)]
pub enum Step {
    Authenticate,
    Account,
    Change,
}

/// Gives libpam's code.
fn run(service: &str, user: &str, step: Step, password: &str) -> c_int {
    let [service, user, typed] =
        [service, user, password].map(|text| CString::new(text).unwrap_or_default());
    let (talk, mut pam) =
        (Conversation { function: converse, password: typed.as_ptr() }, ptr::null_mut());
    // SAFETY: the strings and the conversation outlive the handle, which is used only if it was
    // made.
    unsafe {
        let mut code = pam_start(service.as_ptr(), user.as_ptr(), &talk, &mut pam);
        if code == 0 {
            pam_set_item(pam, FAIL_DELAY, no_delay as *const c_void);
            code = match step {
                Step::Authenticate => pam_authenticate(pam, 0),
                Step::Account => pam_acct_mgmt(pam, 0),
                Step::Change => pam_chauthtok(pam, 0),
            };
            pam_end(pam, code);
        }
        code
    }
}

fn message(code: c_int) -> String {
    // SAFETY: libpam's messages are static C strings, and it needs no handle for them.
    unsafe { CStr::from_ptr(pam_strerror(ptr::null_mut(), code)) }.to_string_lossy().into()
}

/// A process that is running transactions. A thread would not do, since some modules forbid it.
pub struct Trial(Pid);

impl Trial {
    /// Runs each step in its service with its password, until one fails.
    pub fn start(user: &str, steps: &[(&str, Step, &str)]) -> Result<Self> {
        // SAFETY: the proof's process has one thread.
        if let ForkResult::Parent { child } = unsafe { unistd::fork() }.context("cannot fork")? {
            return Ok(Self(child));
        }
        let _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
        // A module's children must not hold our parent's pipes open.
        if let Ok(nowhere) = File::options().write(true).open("/dev/null") {
            let _ = (unistd::dup2_stdout(&nowhere), unistd::dup2_stderr(&nowhere));
        }
        let mut codes = steps.iter().map(|&(service, step, typed)| run(service, user, step, typed));
        std::process::exit(codes.find(|&code| code != 0).unwrap_or(0))
    }

    /// The outcome, with libpam's message for a failure; or `None` if there is none in time.
    pub fn finish(self, deadline: Instant) -> Option<Result<(), String>> {
        loop {
            match waitpid(self.0, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::Exited(_, 0)) => return Some(Ok(())),
                Ok(WaitStatus::Exited(_, code)) => return Some(Err(message(code))),
                Ok(WaitStatus::StillAlive) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(2));
                }
                Ok(WaitStatus::StillAlive) => {
                    let _ = kill(self.0, Signal::SIGKILL);
                    return None;
                }
                _ => return Some(Err("a module crashed".into())),
            }
        }
    }
}

/// Makes every mount of this namespace read-only.
pub fn make_all_read_only() -> nix::Result<()> {
    // A `struct mount_attr`: what to set and to clear, the propagation, and a user namespace.
    let change: [u64; 4] = [libc::MOUNT_ATTR_RDONLY, 0, 0, 0];
    // SAFETY: the path is a C string, and the kernel reads only the given size of `change`.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            c"/".as_ptr(),
            libc::AT_RECURSIVE,
            change.as_ptr(),
            size_of_val(&change),
        )
    };
    Errno::result(result).map(drop)
}

/// Keeps this process's PAM modules out of the system log, and libpam out of the audit log.
pub fn silence() {
    // Effective, permitted and inheritable, for the low 32 capabilities and then for the high.
    let (mut header, mut sets) = ([CAPABILITY_VERSION_3, 0], [0u32; 6]);
    // SAFETY: the first call sets an integer. The arrays have the layout of version 3.
    unsafe {
        libc::setlogmask(1 << libc::LOG_EMERG);
        if libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()) == 0 {
            sets[..3].iter_mut().for_each(|set| *set &= !(1 << CAP_AUDIT_WRITE));
            libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr());
        }
    }
}
