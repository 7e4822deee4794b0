//! The library against Openwall's code and RustCrypto's. Arguments choose among the parts
//! `one`, `many`, `kernels`, `rustcrypto` and `build`.

use std::hint::black_box;
use std::num::NonZero;

use openwall::Openwall;
use yescrypt_benches::{heading, in_turns, report, seconds};
use yescrypt_rom::*;

const MIB: u64 = 1 << 20;

/// Openwall's code on transparent huge pages, as ours is, so that only the code differs.
fn peer(params: Params) -> Result<Openwall, Error> {
    let scratch: &mut Memory = Box::leak(Box::new(Memory::new(params.memory() + 2 * MIB)?));
    Ok(Openwall::in_memory(scratch))
}

/// Times `count` hashes at a time.
fn compare(
    label: &str,
    kernel: Kernel,
    (params, rom): (Params, Option<Rom<'_>>),
    count: usize,
    target: Option<f64>,
) -> Result<(), Error> {
    let setting = Setting::new(params, &[7; 16])?;
    let text = setting.to_string();
    let (mut theirs, mut ours) = (peer(params)?, Hasher::with_kernel(kernel));
    // A new password each time, or the cache would already hold the ROM blocks that it reads.
    let passwords = |next: &mut u64| -> Vec<[u8; 8]> {
        *next += count as u64;
        (*next..).take(count).map(u64::to_le_bytes).collect()
    };
    let (mut low, mut high) = (0, 1 << 32);
    let mut run_theirs = || {
        let passwords = passwords(&mut low);
        let mut one =
            |password: &[u8; 8]| theirs.hash(password, &text, rom.map(|rom| rom.bytes()), None);
        seconds(|| assert!(passwords.iter().all(|password| one(password).is_some()))) / count as f64
    };
    let mut run_ours = || {
        let passwords = passwords(&mut high);
        let job = |password| Job { password, setting: &setting, rom, key: None };
        let jobs: Vec<Job<'_>> = passwords.iter().map(|password| job(&password[..])).collect();
        seconds(|| assert!(ours.hash_many(&jobs).iter().all(Result::is_ok))) / count as f64
    };
    let turns = (1600 * MIB / params.memory()) as usize / count;
    let times = in_turns(turns, &mut [&mut run_theirs, &mut run_ours]);
    report(label, &times[0], &times[1], target);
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
    for (part, title, count, target) in
        [("one", "One hash", 1, for_one), ("many", "Many hashes", 4, 1.4)]
    {
        if wanted(part) {
            heading(&format!("{title}, memory reused, against Openwall"));
            for (label, case) in &cases {
                compare(label, Kernel::best(), *case, count, Some(target))?;
            }
        }
    }
    if wanted("kernels") {
        heading("Each kernel at 2 MiB, against Openwall");
        for kernel in Kernel::available(6)? {
            compare(&format!("{}, one", kernel.name()), kernel, cases[0].1, 1, None)?;
            compare(&format!("{}, many", kernel.name()), kernel, cases[0].1, 4, None)?;
        }
    }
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
