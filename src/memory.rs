//! Anonymous memory for secrets.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::{ptr, slice};

use crate::error::Error;
use crate::wipe::wipe_ram;

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed memory on transparent huge pages, left out of core dumps and wiped on drop.
pub struct Memory {
    mapping: *mut libc::c_void,
    mapped: usize,
    start: *mut u8,
    length: usize,
    /// Every byte from here on is zero.
    used: usize,
}

// SAFETY: the mapping has one owner, as a `Box<[u8]>` has, and is reached only through it.
unsafe impl Send for Memory {}
// SAFETY: a shared reference only reads.
unsafe impl Sync for Memory {}

impl Memory {
    /// Maps `bytes`. Pages are supplied when they are first touched.
    pub fn new(bytes: u64) -> Result<Self, Error> {
        let refused = Error::OutOfMemory { bytes };
        let length = isize::try_from(bytes).or(Err(refused))? as usize;
        // A huge page needs an aligned span, and is worth having if it is at least half used.
        let huge = (length + HUGE_PAGE / 2) / HUGE_PAGE * HUGE_PAGE;
        let alignment = if huge > 0 { HUGE_PAGE } else { 1 };
        let mapped = length.max(huge) + alignment;

        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping, at an address that the kernel picks, overlaps nothing.
        let mapping = unsafe { libc::mmap(ptr::null_mut(), mapped, access, flags, -1, 0) };
        if mapping == libc::MAP_FAILED {
            return Err(refused);
        }
        let start: *mut u8 = mapping.map_addr(|at| at.next_multiple_of(alignment)).cast();
        // SAFETY: both ranges lie in the mapping, and no advice changes its contents.
        unsafe {
            libc::madvise(mapping, mapped, libc::MADV_DONTDUMP);
            // Or where huge pages are the default, a few bytes after the last could take another.
            libc::madvise(mapping, mapped, libc::MADV_NOHUGEPAGE);
            libc::madvise(start.cast(), huge, libc::MADV_HUGEPAGE);
        }
        Ok(Self { mapping, mapped, start, length, used: 0 })
    }

    /// Gets the first `length` bytes in one call, which without huge pages beats faulting by far.
    pub(crate) fn populate(&mut self, length: usize) {
        assert!(length <= self.length);
        // SAFETY: the range is ours and keeps its contents.
        unsafe { libc::madvise(self.start.cast(), length, libc::MADV_POPULATE_WRITE) };
    }

    /// The first `length` bytes, which the next [`Memory::wipe`] will cover.
    pub(crate) fn prefix(&mut self, length: usize) -> &mut [u8] {
        assert!(length <= self.length);
        self.used = self.used.max(length);
        // SAFETY: as in `deref`, and `&mut self` excludes other references.
        unsafe { slice::from_raw_parts_mut(self.start, length) }
    }

    /// Makes all of it zero again.
    pub(crate) fn wipe(&mut self) {
        wipe_ram(self.prefix(self.used));
        self.used = 0;
    }
}

impl Deref for Memory {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: `length` initialised bytes from `start` stay mapped until drop.
        unsafe { slice::from_raw_parts(self.start, self.length) }
    }
}

impl DerefMut for Memory {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.prefix(self.length)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.wipe();
        // SAFETY: this is the whole mapping, and no borrow of it outlives `self`.
        unsafe { libc::munmap(self.mapping, self.mapped) };
    }
}
