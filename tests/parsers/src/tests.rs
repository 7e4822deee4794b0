use yescrypt_core::policy::config::{Config, Rehash};
use yescrypt_core::size::Size;

use super::targets;

#[test]
fn damaged_inputs() {
    let rng = &mut fastrand::Rng::with_seed(9);
    for (name, check, seeds) in targets() {
        let mut accepted = 0;
        for round in 0..10_000 {
            let mut input = seeds[round % seeds.len()].clone();
            for _ in 0..rng.usize(1..=3) {
                let at = rng.usize(..input.len());
                let byte = if rng.bool() { rng.u8(..) } else { input[rng.usize(..input.len())] };
                match rng.u8(..4) {
                    0 => drop(input.remove(at)),
                    1 => input.insert(at, byte),
                    _ => input[at] = byte,
                }
            }
            accepted += usize::from(check(&input));
        }
        assert!((100..9900).contains(&accepted), "{name} accepted {accepted}, which tests little");
    }
}

/// `make fuzz` starts from these.
#[test]
fn the_seeds_are_accepted() {
    for (name, check, seeds) in targets() {
        assert!(check(&seeds[0]), "{name}");
        let Some(corpus) = std::env::var_os("YESCRYPT_CORPUS") else { continue };
        let folder = std::path::Path::new(&corpus).join(name);
        std::fs::create_dir_all(&folder).unwrap();
        seeds.iter().zip(0..).for_each(|(seed, number)| {
            std::fs::write(folder.join(format!("seed{number}")), seed).unwrap()
        });
    }
}

#[test]
fn sizes_as_people_write_them() {
    for text in [
        "4G",
        "4g",
        "4 GiB",
        "4GB",
        "4\tgib",
        "4096M",
        "4.0G",
        " 4194304 KiB ",
        "4294967296",
        "4\u{a0}GiB",
    ] {
        assert_eq!(text.parse(), Ok(Size(4 << 30)), "{text}");
    }
    for text in ["", "G", "-4G", "4X", "4 G B", "1,5G", "4e3", "99999999999T", "1.2.3G"] {
        assert!(text.parse::<Size>().is_err(), "{text}");
    }
    assert_eq!(
        [1472 << 10, 23 << 29, 512].map(|bytes| Size(bytes).to_string()),
        ["1.44 MiB", "11.5 GiB", "512 bytes"]
    );
}

#[test]
fn the_shipped_configuration_shows_the_defaults() {
    let shipped = include_str!("../../../conf/yescrypt.conf");
    assert_eq!(Config::parse(shipped.as_bytes()), Config::default());
    let settings = shipped.lines().filter_map(|line| {
        line.strip_prefix('#').filter(|rest| rest.starts_with(char::is_alphabetic))
    });
    let uncommented = Config::parse(settings.collect::<Vec<_>>().join("\n").as_bytes());
    let (memory, sources) = (Some(Size(16 << 20)), uncommented.sources.clone());
    assert_eq!(uncommented, Config { memory, sources, ..Config::default() });
}

#[test]
fn a_bad_line_spoils_no_other() {
    let config = Config::parse(b"rehash = yes\nmemory = much\nverify_groups shadow\nkey = Main\n");
    assert_eq!((config.rehash, config.key.unwrap().to_string()), (Rehash::Yes, "main".into()));
    assert!(
        config.verify_groups.is_empty()
            && config.faults.len() == 2
            && config.faults[0].cause.contains("line 2")
    );
}
