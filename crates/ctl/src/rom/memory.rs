//! Finding memory for a ROM: whether there is room, and huge pages.

use std::path::{Path, PathBuf};
use std::{fs, io};

use yescrypt_core::size::Size;
use yescrypt_core::sys::shm::{GIGABYTE, HUGE_PAGE};
use yescrypt_core::{Result, fault};
use yescrypt_machine::number;

use super::segment::{Pages, Unfinished};
use crate::plan::Plan;

/// What must be left for logins, and for building.
const MACHINE_SPARE: u64 = 256 << 20;
const CGROUP_SPARE: u64 = 32 << 20;

const POOL: &str = "/sys/kernel/mm/hugepages/hugepages-2048kB";
const GIGANTIC_POOL: &str = "/sys/kernel/mm/hugepages/hugepages-1048576kB";

pub const SMALL_PAGES_COST: &str = "each login takes about twice as long unless yescryptd runs";

/// Refuses a ROM that the machine or this process's cgroup cannot hold with some to spare.
pub fn check_room(what: &str, bytes: u64) -> Result<()> {
    if fits_gigantic_pages(bytes) {
        return Ok(());
    }
    check(what, bytes, MACHINE_SPARE, CGROUP_SPARE, idle_pages(POOL))
}

/// As [`check_room`], for ordinary memory, which cannot use reserved huge pages.
pub fn check_plain_room(what: &str, bytes: u64) -> Result<()> {
    check(what, bytes, MACHINE_SPARE, CGROUP_SPARE, 0)
}

/// Refuses only what cannot fit at all, for a ROM that logins already depend on.
pub fn check_bare_room(what: &str, bytes: u64) -> Result<()> {
    if fits_gigantic_pages(bytes) { Ok(()) } else { check(what, bytes, 0, 0, idle_pages(POOL)) }
}

fn idle_pages(pool: &str) -> u64 {
    let count = |file: &str| number(&Path::new(pool).join(file)).unwrap_or(0);
    count("free_hugepages").saturating_sub(count("resv_hugepages"))
}

/// Whether enough 1 GiB pages are idle. A small ROM would waste most of one.
fn fits_gigantic_pages(bytes: u64) -> bool {
    let page = GIGABYTE as u64;
    bytes > page / 2 && bytes.div_ceil(page) <= idle_pages(GIGANTIC_POOL)
}

/// Whether pages of 1 GiB are reserved, and too few of them are idle.
pub fn lacks_gigantic_pages(bytes: u64) -> bool {
    let reserved = number(&Path::new(GIGANTIC_POOL).join("nr_hugepages"));
    reserved.is_some_and(|count| count > 0) && !fits_gigantic_pages(bytes)
}

fn check(what: &str, bytes: u64, machine_spare: u64, cgroup_spare: u64, idle: u64) -> Result<()> {
    let idle_huge = idle * HUGE_PAGE as u64;
    let machine =
        yescrypt_machine::available().map(|free| free.saturating_sub(machine_spare) + idle_huge);
    let cgroup = yescrypt_machine::cgroup_room().map(|room| room.saturating_sub(cgroup_spare));
    for (room, whose, cure) in
        [(machine, "this machine", "free memory"), (cgroup, "this cgroup", "raise its limit")]
    {
        if let Some(room) = room.filter(|&room| room < bytes) {
            let (bytes, room) = (Size(bytes), Size(room));
            return Err(fault!(Refused, "{what} needs {bytes}, and {whose} can spare {room}")
                .cure(format_args!("{cure}, or ask for less")));
        }
    }
    Ok(())
}

/// Lets the kernel add huge pages beyond its pool, until dropped.
///
/// Such surplus pages go back to the system when their segment goes, however that happens, so
/// there is no pool size to remember and restore.
struct Allowance {
    control: PathBuf,
    before: u64,
}

impl Allowance {
    fn raise(pages: u64) -> Option<Self> {
        let in_use = number(&Path::new(POOL).join("surplus_hugepages"));
        let in_use = in_use.or_else(|| {
            yescrypt_machine::field(&fs::read_to_string("/proc/meminfo").ok()?, "HugePages_Surp")
        })?;
        let controls = [Path::new(POOL), Path::new("/proc/sys/vm")]
            .map(|folder| folder.join("nr_overcommit_hugepages"));
        controls.into_iter().find_map(|control| {
            let before = number(&control)?;
            fs::write(&control, before.max(in_use + pages).to_string()).ok()?;
            Some(Self { control, before })
        })
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        let _ = fs::write(&self.control, self.before.to_string());
    }
}

/// A segment for a ROM: on the largest pages that can be had. Small ones are locked.
pub fn allocate(key: Option<u32>, bytes: u64, notes: &mut Plan<'_>) -> Result<Unfinished> {
    let size = usize::try_from(bytes).or(Err(fault!(
        Refused,
        "{} is too large for this processor",
        Size(bytes)
    )))?;
    if fits_gigantic_pages(bytes) {
        match Unfinished::create(key, size, Pages::Gigantic) {
            Ok(segment) => return Ok(segment),
            Err(why) => {
                notes.say(format_args!("The ROM is not on pages of 1 GiB ({}).", reason(&why)));
                // The room was checked against those pages.
                check("the ROM", bytes, 0, 0, idle_pages(POOL))?;
            }
        }
    }
    let allowance = Allowance::raise(size.div_ceil(HUGE_PAGE) as u64);
    let huge = Unfinished::create(key, size, Pages::Huge);
    drop(allowance);
    huge.or_else(|why| {
        let cure = "free memory, or raise the sysctls kernel.shmmax and kernel.shmall";
        let small = Unfinished::create(key, size, Pages::Small).map_err(|error| {
            fault!(System, "cannot get a shared segment of {}: {error}", Size(bytes))
                .cure(format_args!("{cure}"))
        })?;
        notes.say(format_args!(
            "The ROM works on small pages, where {SMALL_PAGES_COST}.\nThe next boot usually gives \
             it huge pages (at present, {}).",
            reason(&why)
        ));
        lock(&small, notes).map(|()| small)
    })
}

/// Why large pages could not be had.
fn reason(error: &io::Error) -> String {
    match error.raw_os_error() {
        Some(libc::ENOMEM | libc::EFAULT | libc::EPERM) => "too few are free or allowed".into(),
        _ => error.to_string(),
    }
}

/// Containers often may not lock memory. Where there is no swap, that costs nothing.
fn lock(segment: &Unfinished, notes: &mut Plan<'_>) -> Result<()> {
    let Err(error) = segment.lock() else { return Ok(()) };
    let why = fault!(System, "cannot lock the ROM in memory: {error}")
        .cure("that needs CAP_IPC_LOCK or a higher `ulimit -l`");
    let memory = fs::read_to_string("/proc/meminfo").unwrap_or_default();
    if yescrypt_machine::field(&memory, "SwapTotal") != Some(0) {
        return Err(why);
    }
    notes.warn(format_args!("{why}. This machine has no swap; do not add any"));
    Ok(())
}

/// The kind of pages under an attached ROM.
pub fn pages_under(rom: &[u8]) -> Pages {
    let maps = fs::read_to_string("/proc/self/smaps").unwrap_or_default();
    let ours = maps.find(&format!("\n{:x}-", rom.as_ptr().addr())).map_or("", |at| &maps[at..]);
    match yescrypt_machine::field(ours, "KernelPageSize") {
        Some(0x10_0000..) => Pages::Gigantic,
        Some(2048..) => Pages::Huge,
        _ => Pages::Small,
    }
}
