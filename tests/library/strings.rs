//! Parameters, shapes and their text.

use yescrypt_rom::*;

use crate::random_bytes;

#[test]
fn settings_round_trip() {
    let rng = &mut fastrand::Rng::with_seed(6);
    let mut wide = |bits: u32| rng.u32(1..1 << bits) >> rng.u32(0..bits) | 1;
    let numbers: Vec<_> = (0..3000).map(|_| [wide(30), wide(12), wide(30)]).collect();
    for [r, p, t] in numbers {
        let Ok(params) = Params::new(Mode::ReadWrite, 1 << 31, r, p, t - 1) else { continue };
        let params = params.with_rom(1 << rng.u32(0..32)).unwrap_or(params);
        let setting = Setting::new(params, &random_bytes(rng, 0..=64)).unwrap();
        assert_eq!(setting.to_string().parse(), Ok(setting));
    }
}

#[test]
fn malformed_strings_are_refused() {
    let good = "$y$j1/$V.$0TdsabNXLzxpO2Zr3hSsKqjwpRKVcAq3tBmFlhNF6s6";
    assert!(good.parse::<Hash>().is_ok());
    for (from, to) in [
        ("$y$", "$7$"),
        ("j1/", "i1/"),    // unknown flavour
        ("j1/", "j./"),    // N = 2
        ("j1/", "jT/"),    // N = 2^32
        ("j1/", "j1"),     // no r
        ("j1/", "j1/1."),  // the withdrawn upgrade count
        ("j1/", "j1/D"),   // an unknown bit in the mask
        ("j1/", "j1//.."), // left over
        ("j1/", "j1/.z"),  // a number cut short
        ("j1/", ".1//."),  // classic with t
        ("j1/", "/1/5."),  // WORM with a ROM
        ("V.", "Vz"),      // spare bits
        ("V.", "V"),
        ("V.", "é"),
        ("V.", &".".repeat(88)),
        ("6s6", "6s"),
        ("6s6", "6sz"),
        ("6s6", "6s6$"),
        ("6s6", "6s6\n"),
    ] {
        assert!(good.replace(from, to).parse::<Hash>().is_err(), "{to}");
    }
}

#[test]
fn costs_are_libxcrypts() {
    let text = |cost| Setting::new(Params::for_cost(cost).unwrap(), b"").unwrap().to_string();
    assert_eq!(
        [1, 2, 3, 5, 7, 11].map(text),
        ["j75", "j85", "j7T", "j9T", "jBT", "jFT"].map(|p| format!("$y${p}$"))
    );
    assert!(Params::for_cost(0).is_err() && Params::for_cost(12).is_err());
    assert_eq!(Params::for_memory(24 << 20).unwrap().memory(), 24 << 20);
}

#[test]
fn sizes_become_initroms_shapes_and_never_grow() {
    let shape = RomShape::fit(368 << 30).unwrap();
    assert_eq!((shape.r(), shape.nrom()), (23, 1 << 27));
    assert_eq!(Params::for_rom(shape, 1 << 20).unwrap().n(), 512);
    assert_eq!(
        [1 << 30, 10 << 30, 9 << 30].map(|size| RomShape::fit(size).unwrap().r()),
        [16, 10, 9]
    );
    let rng = &mut fastrand::Rng::with_seed(7);
    for _ in 0..2000 {
        let size = rng.u64(4096..1 << 40) >> rng.u32(0..20) | 4096;
        let shape = RomShape::fit(size).unwrap();
        assert!(
            (9..=32).contains(&shape.r())
                && shape.bytes() <= size
                && shape.bytes() > size / 17 * 16 - 128
        );
        assert!(Params::for_memory(size).unwrap().memory() <= size);
    }
}

#[test]
fn only_salts_of_16_to_55_bytes_go_under_a_key() {
    let key = Key::new(&[9; 32]).unwrap();
    let params = Params::for_memory(4096).unwrap();
    for length in 0..=64 {
        let setting = Setting::new(params, &vec![7; length]).unwrap();
        let hash = Hasher::new().hash(b"pw", &setting, None, None).unwrap();
        match hash.rekey(None, Some(&key)) {
            Ok(keyed) => {
                assert!((16..=55).contains(&length));
                assert_eq!(Hasher::new().verify(b"pw", &keyed, None, Some(&key)), Ok(true));
            }
            Err(error) => assert!(error == Error::SaltUnfitForKey && !(16..=55).contains(&length)),
        }
    }
}

#[test]
fn a_mark_counts_only_in_its_place() {
    let parse = |text: &str| text.parse::<Setting>().unwrap();
    assert_eq!(parse("$y$j1/$KEY.sbYNp3FxA/eUDlA6T.").key_id(), None);
    assert_eq!(parse("$y$j1/$ROM.U5HYmbUG.2U.1EE/4Q.07ck0AoU1D.").rom_id(None), None);
    let id = parse("$y$j1/52$ROM.U5HYmbUG.2U.1EE/4Q.07ck0AoU1D.").rom_id(None);
    assert_eq!(id.map(|id| id.to_string()).as_deref(), Some("U5HYmbUG"));
}

#[test]
fn the_noted_reads_are_just_those_that_matter() {
    use yescrypt_rom::{Memory, Params, Rom, RomReads, RomShape, Setting, build_rom};
    let shape = RomShape::fit(4 << 20).unwrap();
    let mut memory = Memory::new(shape.bytes()).unwrap();
    build_rom(&mut memory, b"seed", shape, 4, &|_| ()).unwrap();
    // With a prehash, with extra time, and with several lanes.
    let lanes = Params::new(yescrypt_rom::Mode::ReadWrite, 256, shape.r(), 3, 1).unwrap();
    for params in [
        Params::for_rom(shape, 16 << 20).unwrap(),
        Params::for_rom(shape, 64 << 10).unwrap().with_time(3).unwrap(),
        lanes.with_rom(shape.nrom()).unwrap(),
    ] {
        let (setting, reads) = (Setting::new(params, b"salt").unwrap(), RomReads::new(params));
        let hash =
            |rom| yescrypt_rom::Hasher::new().hash(b"pw", &setting, Some(rom), None).unwrap();
        let whole = hash(Rom::new(&memory).unwrap().noting(&reads));
        let mut only_read = vec![0; memory.len()];
        for range in reads.ranges() {
            assert_eq!(range.len(), 128 * shape.r() as usize);
            only_read[range.clone()].copy_from_slice(&memory[range]);
        }
        let rest =
            yescrypt_rom::Hasher::new().hash(b"pw", &setting, Rom::new(&only_read).ok(), None);
        assert!(rest.unwrap().matches(&whole));
    }
}
