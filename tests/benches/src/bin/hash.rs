//! The library against Openwall's code and RustCrypto's. Arguments choose among the parts
//! `one`, `many`, `kernels`, `rustcrypto` and `build`.

use std::hint::black_box;
use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering};

use openwall::Openwall;
use yescrypt_benches::{heading, in_turns, report, seconds};
use yescrypt_rom::*;

const MIB: u64 = 1 << 20;
const ROUNDS: usize = 40;

/// `count` hashes at a time, by Openwall's code and by one of our kernels.
struct Comparison<'a> {
    label: String,
    kernel: Kernel,
    case: (Params, Option<Rom<'a>>),
    count: usize,
    target: Option<f64>,
}

/// Eight new bytes each, or the cache would already hold the ROM blocks that a hash reads.
fn passwords(count: usize) -> Vec<[u8; 8]> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    (0..count).map(|_| NEXT.fetch_add(1, Ordering::Relaxed).to_le_bytes()).collect()
}

impl Comparison<'_> {
    /// The seconds that a hash takes in each turn, theirs and ours, for a moment.
    fn sample(&self, theirs: &mut Openwall, ours: &mut Hasher) -> Result<Vec<Vec<f64>>, Error> {
        let Self { kernel, case: (params, rom), count, .. } = *self;
        let setting = Setting::new(params, &[7; 16])?;
        let text = setting.to_string();
        ours.set_kernel(kernel);
        let mut run_theirs = || {
            let (passwords, rom) = (passwords(count), rom.map(|rom| rom.bytes()));
            let mut one = |password: &[u8; 8]| theirs.hash(password, &text, rom, None).is_some();
            seconds(|| assert!(passwords.iter().all(&mut one))) / count as f64
        };
        let mut run_ours = || {
            let passwords = passwords(count);
            let job = |password| Job { password, setting: &setting, rom, key: None };
            let jobs: Vec<Job<'_>> = passwords.iter().map(|password| job(&password[..])).collect();
            seconds(|| assert!(ours.hash_many(&jobs).iter().all(Result::is_ok))) / count as f64
        };
        let turns = (64 * MIB / params.memory()) as usize / count;
        Ok(in_turns(turns, &mut [&mut run_theirs, &mut run_ours]))
    }
}

/// Goes round all the tables many times, so that every row meets the same busy and quiet spells.
fn compare(tables: &[(String, Vec<Comparison<'_>>)]) -> Result<(), Error> {
    // Openwall's code gets transparent huge pages too, so that only the code differs.
    let scratch: &mut Memory = Box::leak(Box::new(Memory::new(18 * MIB)?));
    let (mut theirs, mut ours) = (Openwall::in_memory(scratch), Hasher::new());
    let all: Vec<_> = tables.iter().flat_map(|(_, rows)| rows).collect();
    let mut times = vec![[Vec::new(), Vec::new()]; all.len()];
    for _ in 0..ROUNDS {
        for (row, times) in all.iter().zip(&mut times) {
            let sample = row.sample(&mut theirs, &mut ours)?;
            times.iter_mut().zip(sample).for_each(|(all, more)| all.extend(more));
        }
    }
    let mut times = times.iter();
    for (title, rows) in tables {
        heading(title);
        for (row, [theirs, ours]) in rows.iter().zip(&mut times) {
            report(&row.label, theirs, ours, row.target);
        }
    }
    Ok(())
}

fn against_rustcrypto(ram: u64) -> Result<(), Error> {
    let params = Params::for_memory(ram * MIB)?;
    let same =
        rustcrypto::Params::new(rustcrypto::Mode::Rw, params.n(), params.r(), 1).expect("valid");
    let (mut a, mut b) = ([0; 32], [0; 32]);
    // It allocates for every hash, so here we do too.
    let mut theirs =
        || seconds(|| assert!(rustcrypto::yescrypt(b"pw", b"salt", &same, &mut a).is_ok()));
    let mut ours =
        || seconds(|| assert!(Hasher::new().kdf(b"pw", b"salt", &params, None, &mut b).is_ok()));
    let times = in_turns(31, &mut [&mut theirs, &mut ours]);
    assert_eq!(a, b);
    report(&format!("{ram} MiB"), &times[0], &times[1], None);
    Ok(())
}

fn building() -> Result<(), Error> {
    let shape = RomShape::fit(1024 * MIB)?;
    let memory = std::cell::RefCell::new(Memory::new(shape.bytes())?);
    let ours = |threads: usize| {
        let threads = NonZero::new(threads).expect("at least one");
        let memory = &mut memory.borrow_mut();
        seconds(|| {
            assert!(black_box(build_rom_on(threads, memory, b"seed", shape, 112, &|_| ())).is_ok())
        })
    };
    let mut theirs =
        || seconds(|| openwall::build_rom(&mut memory.borrow_mut(), b"seed", shape.r(), 112));
    let times = in_turns(7, &mut [&mut theirs, &mut || ours(1), &mut || ours(2)]);
    report("one core, against Openwall", &times[0], &times[1], Some(1.3));
    report("two cores, against our one", &times[1], &times[2], Some(1.8));
    Ok(())
}

fn main() -> Result<(), Error> {
    let parts: Vec<String> = std::env::args().skip(1).collect();
    let wanted = |part: &str| parts.is_empty() || parts.iter().any(|given| given == part);
    let shape = RomShape::fit(2048 * MIB)?;
    let mut memory = Memory::new(shape.bytes())?;
    build_rom(&mut memory, b"seed", shape, 112, &|_| ())?;
    let rom = Rom::new(&memory)?;
    let mut cases = Vec::new();
    for ram in [2, 16] {
        cases.push((format!("{ram} MiB"), (Params::for_memory(ram * MIB)?, None)));
        cases.push((
            format!("{ram} MiB, 2 GiB ROM"),
            (Params::for_rom(shape, ram * MIB)?, Some(rom)),
        ));
    }

    println!("Kernel: {}", Kernel::best().name());
    let is_amd = std::fs::read_to_string("/proc/cpuinfo").is_ok_and(|text| text.contains("AMD"));
    let for_one = if is_amd { 1.15 } else { 1.0 };
    let mut tables = Vec::new();
    for (part, title, count, target) in
        [("one", "One hash", 1, for_one), ("many", "Many hashes", 4, 1.4)]
    {
        let (kernel, target) = (Kernel::best(), Some(target));
        let row = |(label, case)| Comparison { label, kernel, case, count, target };
        if wanted(part) {
            let rows = cases.iter().cloned().map(row).collect();
            tables.push((format!("{title}, memory reused, against Openwall"), rows));
        }
    }
    if wanted("kernels") {
        let mut rows = Vec::new();
        for kernel in Kernel::available(6)? {
            for (how_many, count) in [("one", 1), ("many", 4)] {
                let label = format!("{}, {how_many}", kernel.name());
                rows.push(Comparison { label, kernel, case: cases[0].1, count, target: None });
            }
        }
        tables.push(("Each kernel at 2 MiB, against Openwall".into(), rows));
    }
    compare(&tables)?;
    if wanted("rustcrypto") {
        heading("One hash, memory new, against RustCrypto");
        [2, 16].into_iter().try_for_each(against_rustcrypto)?;
    }
    if wanted("build") {
        heading("Building a 1 GiB ROM on huge pages");
        building()?;
    }
    Ok(())
}
