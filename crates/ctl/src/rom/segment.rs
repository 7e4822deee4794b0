//! Creating, filling and removing a ROM's SysV segment.
#![allow(unsafe_code)]

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};
use std::{io, ptr, slice};

use nix::sys::signal::{SigHandler, Signal, raise, signal};
use yescrypt_core::secrets::pages::PAGE;
use yescrypt_core::sys::checked;
use yescrypt_core::sys::shm::{GIGABYTE, HUGE_PAGE, Mapping, Segment};

use super::nodes::Nodes;
use super::shm_keys;
use crate::system::parallel;

/// The segment that a signal should remove, or −1.
static UNFINISHED: AtomicI32 = AtomicI32::new(-1);

#[derive(Clone, Copy, PartialEq)]
pub enum Pages {
    /// Of 1 GiB, which only an administrator reserves.
    Gigantic,
    Huge,
    Small,
}

impl Pages {
    /// A mapping's length is a multiple of this.
    fn unit(self) -> usize {
        match self {
            Self::Gigantic => GIGABYTE,
            Self::Huge => HUGE_PAGE,
            Self::Small => 1,
        }
    }

    fn flags(self, interleaved: bool) -> libc::c_int {
        let huge = libc::SHM_HUGETLB | (self.unit().ilog2() as libc::c_int) << 26;
        match self {
            Self::Small => 0,
            // A reservation would take new pages at once, and all from this processor's node.
            // Elsewhere, going without one gains no time that can be measured.
            Self::Huge if interleaved => huge | libc::SHM_NORESERVE,
            Self::Huge | Self::Gigantic => huge,
        }
    }
}

fn control(id: i32, command: libc::c_int) -> io::Result<()> {
    // SAFETY: the commands used here take no buffer.
    checked(unsafe { libc::shmctl(id, command, ptr::null_mut()) }).map(drop)
}

/// Removes a segment. Processes that have it attached keep it until they let go.
pub fn remove(id: i32) -> io::Result<()> {
    control(id, libc::IPC_RMID)
}

/// Removes whatever has this key, and says whether anything did.
pub fn remove_key(key: u32) -> io::Result<bool> {
    // SAFETY: no pointers are involved.
    let removed = checked(unsafe { libc::shmget(key as libc::key_t, 0, 0) }).and_then(remove);
    match removed {
        Ok(()) => Ok(true),
        Err(error) if means_gone(&error) => Ok(false),
        Err(error) => Err(error),
    }
}

fn means_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINVAL | libc::EIDRM))
}

/// Makes a segment under `key`, in place of any that has it, and attaches it for writing.
fn attach_new(key: u32, size: usize, flags: libc::c_int) -> io::Result<Mapping> {
    let start = Instant::now();
    loop {
        let may_retry = start.elapsed() < Duration::from_secs(20);
        // SAFETY: no pointers are involved.
        let id = match checked(unsafe { libc::shmget(key as libc::key_t, size, flags) }) {
            Ok(id) => id,
            Err(error) if may_retry && error.kind() == io::ErrorKind::AlreadyExists => {
                remove_key(key)?;
                continue;
            }
            Err(error) => return Err(error),
        };
        UNFINISHED.store(id, Ordering::Relaxed);
        let error = match Segment::with_id(id).and_then(|segment| segment.attach(0)) {
            Ok(mapping) => return Ok(mapping),
            Err(error) => error,
        };
        // With kernel.shm_rmid_forced, it goes as soon as a login that got there first lets go.
        let was_gone = remove(id).is_err_and(|error| means_gone(&error));
        if !(was_gone && may_retry) {
            return Err(error);
        }
    }
}

fn remove_when_interrupted() {
    for which in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM] {
        // SAFETY: the handler makes only system calls.
        unsafe {
            // What nohup ignores stays ignored.
            if matches!(signal(which, SigHandler::SigIgn), Ok(SigHandler::SigIgn)) {
                continue;
            }
            let _ = signal(which, SigHandler::Handler(interrupted));
        }
    }
}

extern "C" fn interrupted(number: libc::c_int) {
    let _ = remove(UNFINISHED.load(Ordering::Relaxed));
    if let Ok(which) = Signal::try_from(number) {
        // SAFETY: it restores the default action, which is safe in a handler.
        let _ = unsafe { signal(which, SigHandler::SigDfl) };
        let _ = raise(which);
    }
}

/// Copies over a loaded ROM the pages in which `good` differs.
pub fn mend(segment: &Segment, good: &[u8]) -> io::Result<()> {
    let mapping = segment.attach(0)?;
    // SAFETY: the whole mapping is writable, and nothing else here borrows it.
    let live = unsafe { slice::from_raw_parts_mut(mapping.start(), mapping.bytes().len()) };
    for (live, good) in live.chunks_mut(PAGE).zip(good.chunks(PAGE)) {
        if live != good {
            live.copy_from_slice(good);
        }
    }
    Ok(())
}

/// A new segment, attached for writing. It is removed unless [`Self::keep`] is called.
pub struct Unfinished {
    mapping: Mapping,
    size: usize,
}

impl Unfinished {
    /// Takes the key from whatever has it. With no key, the segment goes when we do.
    pub fn create(wanted: Option<u32>, size: usize, pages: Pages) -> io::Result<Self> {
        let nodes = Nodes::for_rom();
        let flags = libc::IPC_CREAT | libc::IPC_EXCL | 0o600 | pages.flags(nodes.is_some());
        remove_when_interrupted();
        let mapping = attach_new(wanted.unwrap_or(libc::IPC_PRIVATE as u32), size, flags)?;
        let (id, unfinished) = (mapping.id, Self { mapping, size });
        match wanted {
            Some(_) => shm_keys::note_unfinished(id),
            None => remove(id)?,
        }
        let length = size.next_multiple_of(pages.unit());
        nodes.inspect(|nodes| nodes.interleave(unfinished.mapping.start(), length));
        if pages != Pages::Small {
            unfinished.probe_huge_pages(length, pages.unit())?;
        }
        Ok(unfinished)
    }

    /// Keeps small pages out of swap. Huge ones never go there.
    pub fn lock(&self) -> io::Result<()> {
        control(self.mapping.id, libc::SHM_LOCK)
    }

    /// Under a hugetlb cgroup limit the segment is granted, and touching it raises SIGBUS. This
    /// touches it in a way that gives an error instead, and has all cores clear the pages.
    fn probe_huge_pages(&self, length: usize, page: usize) -> io::Result<()> {
        let starts: Vec<usize> = (0..length).step_by(page).collect();
        let base = self.mapping.start().addr();
        let failure = OnceLock::new();
        let touch = |(): &mut (), starts: &[usize]| -> Vec<()> {
            let (start, length) =
                (ptr::without_provenance_mut(base + starts[0]), starts.len() * page);
            // SAFETY: the range is in our mapping, and the advice changes no contents.
            let populate = || unsafe { libc::madvise(start, length, libc::MADV_POPULATE_WRITE) };
            if failure.get().is_none()
                && let Err(error) = checked(populate())
            {
                let _ = failure.set(error);
            }
            Vec::new()
        };
        // A few pages at a time, because no thread can start during such a call.
        parallel::until(None, &starts, (32 << 20) / page + 1, touch);
        failure.into_inner().map_or(Ok(()), Err)
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: `size` bytes are attached for writing, and `&mut self` excludes our other
        // borrows. Other processes only read.
        unsafe { slice::from_raw_parts_mut(self.mapping.start(), self.size) }
    }

    pub fn keep(self) {
        shm_keys::note_finished();
        UNFINISHED.store(-1, Ordering::Relaxed);
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if UNFINISHED.swap(-1, Ordering::Relaxed) == self.mapping.id {
            let _ = remove(self.mapping.id);
        }
    }
}
