//! SysV shared memory, and mapped files.

use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::{io, ptr, slice};

use super::checked;

/// The size of the huge pages that a ROM uses.
pub const HUGE_PAGE: usize = 2 << 20;
/// The size of the largest pages, and the span of a page table that processes can share.
pub const GIGABYTE: usize = 1 << 30;

/// What the kernel says about a segment.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    /// Its id, which unlike its key is not soon reused.
    pub id: i32,
    /// The uid that made it, which cannot be changed.
    pub creator: u32,
    pub owner: u32,
    pub mode: u32,
    pub size: u64,
    /// How many processes have it attached.
    pub attachments: u64,
}

impl Segment {
    pub fn find(key: u32) -> io::Result<Option<Self>> {
        // SAFETY: no pointers are involved.
        match checked(unsafe { libc::shmget(key as libc::key_t, 0, 0) }) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            id => Self::with_id(id?).map(Some),
        }
    }

    pub fn with_id(id: i32) -> io::Result<Self> {
        let mut status = MaybeUninit::<libc::shmid_ds>::zeroed();
        // SAFETY: the struct is writable, and all integers, so it is valid whatever is written.
        let status = unsafe {
            checked(libc::shmctl(id, libc::IPC_STAT, status.as_mut_ptr()))?;
            status.assume_init()
        };
        let libc::ipc_perm { cuid: creator, uid: owner, mode, .. } = status.shm_perm;
        let (size, attachments) = (status.shm_segsz as _, status.shm_nattch as _);
        Ok(Self { id, creator, owner, mode: mode as _, size, attachments })
    }

    pub fn attach_read_only(&self) -> io::Result<Mapping> {
        self.attach(libc::SHM_RDONLY)
    }

    /// Attaches the segment, and leaves it out of core dumps.
    pub fn attach(&self, flags: libc::c_int) -> io::Result<Mapping> {
        // From the kernel, because `size` is a public field that anyone could have changed.
        let length = Self::with_id(self.id)?.size as usize;
        // SAFETY: without SHM_REMAP, the kernel takes an address only if it is free.
        let attach = |at: *const libc::c_void| unsafe { libc::shmat(self.id, at, flags) };
        let mut start = attach(free_boundary(length));
        if start as isize == -1 {
            start = attach(ptr::null());
        }
        if start as isize == -1 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the advice changes no contents. A mapping on huge pages takes it only whole.
        let advise = |length| unsafe { libc::madvise(start, length, libc::MADV_DONTDUMP) } == 0;
        let _ = [1, HUGE_PAGE, GIGABYTE].iter().any(|&page| advise(length.next_multiple_of(page)));
        Ok(Mapping { id: self.id, start: start.cast(), length })
    }
}

/// A free address at a gigabyte's boundary, or null. Processes that attach huge pages there share
/// their page tables, so a new helper finds them filled in by `yescryptctl rom watch`.
fn free_boundary(length: usize) -> *const libc::c_void {
    let room = length.saturating_add(2 * GIGABYTE);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the kernel picks the address, and nothing uses the mapping before it goes.
    unsafe {
        let free = libc::mmap(ptr::null_mut(), room, libc::PROT_NONE, flags, -1, 0);
        if free == libc::MAP_FAILED {
            return ptr::null();
        }
        libc::munmap(free, room);
        ptr::without_provenance(free.addr().next_multiple_of(GIGABYTE))
    }
}

/// An attached segment.
pub struct Mapping {
    pub id: i32,
    pub(crate) start: *mut u8,
    length: usize,
}

// SAFETY: the mapping belongs to the process, not to a thread.
unsafe impl Send for Mapping {}
// SAFETY: a shared reference only reads.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `length` bytes stay attached until drop. Only root's loader writes a ROM. Readers
        // wait for the trailer, and a result that a later repair could have touched is not used.
        unsafe { slice::from_raw_parts(self.start, self.length) }
    }

    /// False while no huge page can be had for the last byte, which to read would raise SIGBUS.
    pub fn has_last_page(&self) -> bool {
        let last = self.start.wrapping_add((self.length - 1) & !0xffff);
        // SAFETY: the address is in the mapping, and the advice changes no contents.
        let read = checked(unsafe { libc::madvise(last.cast(), 1, libc::MADV_POPULATE_READ) });
        !read.is_err_and(|error| error.raw_os_error() == Some(libc::EFAULT))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the address that `shmat` gave, and no borrow outlives `self`.
        unsafe { libc::shmdt(self.start.cast()) };
    }
}

/// The start of a file, mapped read-only. Reading past the end of the file raises SIGBUS.
pub struct MappedFile(&'static [u8]);

impl MappedFile {
    pub fn new(file: &File, length: usize) -> io::Result<Self> {
        let fd = file.as_raw_fd();
        // SAFETY: the kernel picks the address, and `length` bytes stay mapped until drop.
        unsafe {
            match libc::mmap(ptr::null_mut(), length, libc::PROT_READ, libc::MAP_SHARED, fd, 0) {
                libc::MAP_FAILED => Err(io::Error::last_os_error()),
                start => Ok(Self(slice::from_raw_parts(start.cast(), length))),
            }
        }
    }

    pub fn bytes(&self) -> &[u8] {
        self.0
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no borrow outlives `self`.
        unsafe { libc::munmap(self.0.as_ptr().cast_mut().cast(), self.0.len()) };
    }
}
