//! Seeded random cases: every kernel, alone and interleaved, against the plain implementation.

use std::num::NonZero;

use yescrypt_rom::*;

use crate::{built, kernels, random_bytes, random_case};

#[test]
fn every_kernel_agrees_with_the_plain_path() {
    let rng = &mut fastrand::Rng::with_seed(1);
    let mut hashers: Vec<_> = kernels().into_iter().map(Hasher::with_kernel).collect();
    for _ in 0..150 {
        let (params, memory) = random_case(rng);
        let rom = memory.as_deref().map(|bytes| Rom::new(bytes).unwrap());
        let (salt, length) = (random_bytes(rng, 0..=80), rng.usize(1..=100));
        let passwords = [(); 3].map(|()| random_bytes(rng, 0..=130));
        let table = memory.as_deref().unwrap_or_default();
        let expected = passwords.each_ref().map(|p| plain::kdf(p, &salt, &params, table, length));
        for hasher in &mut hashers {
            // Three: a pair in step, and one alone.
            let mut outs = [(); 3].map(|()| vec![0; length]);
            let each = passwords.iter().zip(&mut outs);
            let mut all: Vec<_> = each
                .map(|(password, out)| Derivation { password, salt: &salt, rom, out })
                .collect();
            hasher.kdf_many(&params, &mut all).unwrap();
            assert_eq!(outs, expected, "{params:?}");
        }
    }
}

#[test]
fn this_processors_vector_kernel_is_among_those_tested() {
    let vector = match std::env::consts::ARCH {
        "aarch64" => "neon",
        "x86_64" => "sse2",
        _ => "portable",
    };
    let names: Vec<_> = kernels().iter().map(Kernel::name).collect();
    assert!(names.contains(&vector) && names.ends_with(&["portable"]), "{names:?}");
}

#[test]
fn a_rom_is_the_plain_one_on_any_number_of_threads() {
    let rng = &mut fastrand::Rng::with_seed(2);
    for threads in 1..=12 {
        let shape = RomShape::new(rng.u32(1..=5), 1 << rng.u32(5..=8)).unwrap();
        let (seed, lanes) = (random_bytes(rng, 0..=70), rng.u32(1..=shape.nrom() as u32 / 8));
        let mut memory = vec![0xa5; shape.bytes() as usize];
        build_rom_on(NonZero::new(threads).unwrap(), &mut memory, &seed, shape, lanes, &|_| ())
            .unwrap();
        assert!(Some(memory) == plain::rom(&seed, shape, lanes), "{shape:?} in {lanes} lanes");
    }
}

#[test]
fn an_interrupted_build_over_an_old_rom_is_no_rom() {
    let shape = RomShape::new(2, 64).unwrap();
    let mut memory = built(b"old", shape, 2);
    let build = || build_rom(&mut memory, b"new", shape, 2, &|_| panic!("interrupted"));
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(build)).is_err());
    assert_eq!(Rom::new(&memory).err(), Some(Error::NotARom));
}

#[test]
fn one_bad_job_does_not_spoil_its_neighbours() {
    let params = Params::for_memory(64 << 10).unwrap();
    let key = Key::new(&[3; 32]).unwrap();
    let bare = Setting::new(params, b"salt").unwrap();
    let keyed = Setting::marked(params, &[1; 16], None, Some(&key)).unwrap();
    let other = Setting::new(params.with_time(1).unwrap(), b"salt").unwrap();
    let jobs = [(&bare, None), (&keyed, None), (&other, None), (&keyed, Some(&key)), (&bare, None)]
        .map(|(setting, key)| Job { password: b"pw", setting, rom: None, key });
    let results = Hasher::new().hash_many(&jobs);
    assert_eq!(results.len(), jobs.len());
    assert_eq!(results[1].as_ref().err(), Some(&Error::WrongKey));
    for i in [0, 2, 3, 4] {
        let alone = Hasher::new().hash(b"pw", jobs[i].setting, None, jobs[i].key).unwrap();
        assert!(results[i].as_ref().unwrap().matches(&alone));
    }
}

#[test]
fn a_wrong_rom_or_key_is_an_error_and_no_mismatch() {
    let shape = RomShape::new(2, 32).unwrap();
    let (ours, theirs) = (built(b"ours", shape, 1), built(b"theirs", shape, 1));
    let (ours, theirs) = (Rom::new(&ours).unwrap(), Rom::new(&theirs).unwrap());
    let (key, other) = (Key::new(&[1; 32]).unwrap(), Key::new(&[2; 32]).unwrap());
    let params = Params::for_rom(shape, 4096).unwrap();
    let setting = Setting::marked(params, &[0; 16], Some(ours.digest().id()), Some(&key)).unwrap();
    let mut hasher = Hasher::new();
    let hash = hasher.hash(b"pw", &setting, Some(ours), Some(&key)).unwrap();
    assert_eq!(hasher.verify(b"pw", &hash, Some(theirs), Some(&key)), Err(Error::WrongRom));
    assert_eq!(hasher.verify(b"pw", &hash, Some(ours), Some(&other)), Err(Error::WrongKey));
    assert_eq!(hasher.verify(b"pw", &hash, Some(ours), None), Err(Error::WrongKey));
}

#[test]
fn memory_that_cannot_be_had_is_an_error() {
    let setting =
        Setting::new(Params::new(Mode::ReadWrite, 1 << 31, 1 << 20, 1, 0).unwrap(), b"").unwrap();
    let result = Hasher::new().hash(b"", &setting, None, None);
    assert_eq!(result.err(), Some(Error::OutOfMemory { bytes: 1 << 58 }));
}

#[test]
fn fewer_rounds_never_give_a_stored_hash() {
    let setting = Setting::new(Params::for_cost(1).unwrap(), b"").unwrap();
    let mut hasher = Hasher::with_kernel(Kernel::available(4).unwrap()[0]);
    assert!(matches!(hasher.hash(b"", &setting, None, None), Err(Error::Params(_))));
}
