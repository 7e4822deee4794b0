//! What a hash leaves behind in this process.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use yescrypt_rom::*;

/// Reads the mapping that holds `address`, or with `None` each one that is left out of dumps.
fn mappings(address: Option<usize>) -> Vec<Vec<u8>> {
    let memory = File::open("/proc/self/mem").unwrap();
    let (mut found, mut range) = (Vec::new(), 0..0);
    for line in fs::read_to_string("/proc/self/smaps").unwrap().lines() {
        let hex = |text| usize::from_str_radix(text, 16).ok();
        let bounds = line.split(' ').next().and_then(|first| first.split_once('-'));
        if let Some((Some(start), Some(end))) = bounds.map(|(a, b)| (hex(a), hex(b))) {
            range = start..end;
        } else if line.starts_with("VmFlags:")
            && address
                .map_or(line.contains(" dd") && line.contains(" wr"), |at| range.contains(&at))
        {
            let mut bytes = vec![0; range.len()];
            memory.read_exact_at(&mut bytes, range.start as u64).unwrap();
            found.push(bytes);
        }
    }
    found
}

/// Runs the named test again in a process of its own, where no other test is hashing.
fn alone(name: &str) -> bool {
    if std::env::var_os("ALONE").is_some() {
        return true;
    }
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    let output = again.args(["--exact", name]).env("ALONE", "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}");
    false
}

#[test]
fn kept_ram_is_all_zero_after_a_hash() {
    if !alone("wiping::kept_ram_is_all_zero_after_a_hash") {
        return;
    }
    let mut hasher = Hasher::new();
    hasher.kdf(b"pw", b"salt", &Params::for_cost(2).unwrap(), None, &mut [0; 32]).unwrap();
    let kept = mappings(None).concat();
    assert!(kept.len() as u64 >= hasher.held_bytes() && hasher.held_bytes() == 2 << 20);
    assert!(kept.iter().all(|&byte| byte == 0));

    // A batch is wiped once, and its last hash is not its largest.
    let settings =
        [3, 3, 1].map(|cost| Setting::new(Params::for_cost(cost).unwrap(), b"s").unwrap());
    let jobs =
        settings.each_ref().map(|setting| Job { password: b"pw", setting, rom: None, key: None });
    assert!(hasher.hash_many(&jobs).iter().all(Result::is_ok));
    let kept = mappings(None).concat();
    assert!(kept.len() >= 8 << 20 && kept.iter().all(|&byte| byte == 0));
}

#[test]
fn a_hasher_that_wipes_later_keeps_only_its_last_hash() {
    if !alone("wiping::a_hasher_that_wipes_later_keeps_only_its_last_hash") {
        return;
    }
    let dirty = || mappings(None).concat().iter().filter(|&&byte| byte != 0).count();
    let mut hasher = Hasher::wiping_later();
    for (cost, mib) in [(3, 4), (3, 4), (1, 1)] {
        let setting = Setting::new(Params::for_cost(cost).unwrap(), b"s").unwrap();
        let expected = Hasher::new().hash(b"pw", &setting, None, None).unwrap();
        assert!(hasher.verify(b"pw", &expected, None, None).unwrap());
        assert!((mib << 19..=mib << 20).contains(&dirty()));
    }
    hasher.wipe();
    assert_eq!(dirty(), 0);
}

#[test]
fn the_stack_holds_no_password_or_key_after_a_hash() {
    let rng = &mut fastrand::Rng::with_seed(8);
    let secret: Vec<u8> = (0..32).map(|_| rng.u8(..)).collect();
    let key = Key::new(secret.first_chunk().unwrap()).unwrap();
    // Classic scrypt hands HMAC the password itself, which HMAC pads with 0x36 and 0x5c.
    for mode in [Mode::Classic, Mode::ReadWrite] {
        let setting = Setting::new(Params::new(mode, 16, 2, 1, 0).unwrap(), b"salt").unwrap();
        Hasher::new().hash(&secret, &setting, None, Some(&key)).unwrap();
        let stack = mappings(Some((&raw const setting).addr())).concat();
        for pad in [0, 0x36, 0x5c] {
            let same = |window: &[u8]| window.iter().zip(&secret).all(|(a, b)| a ^ pad == *b);
            assert!(!stack.windows(16).any(same), "{mode:?}, padded with {pad:#x}");
        }
    }
}

#[test]
fn the_stack_holds_no_key_after_a_salt_or_digest_is_ciphered() {
    let rng = &mut fastrand::Rng::with_seed(9);
    let secret: Vec<u8> = (0..32).map(|_| rng.u8(..)).collect();
    let key = Key::new(secret.first_chunk().unwrap()).unwrap();
    let params = Params::new(Mode::ReadWrite, 16, 2, 1, 0).unwrap();
    let setting = Setting::marked(params, &[7; 16], None, Some(&key)).unwrap();
    let hash = Hasher::new().hash(b"pw", &setting, None, Some(&key)).unwrap();
    let plain = hash.rekey(Some(&key), None).unwrap();
    let uses: [&dyn Fn() -> bool; 4] = [
        &|| Setting::marked(params, &[7; 16], None, Some(&key)).is_ok(),
        &|| setting.decrypted(&key).is_ok(),
        &|| hash.rekey(Some(&key), None).is_ok(),
        &|| plain.rekey(None, Some(&key)).is_ok(),
    ];
    for (place, using) in uses.into_iter().enumerate() {
        assert!(far_down(using));
        let stack = mappings(Some((&raw const setting).addr())).concat();
        assert!(!stack.windows(16).any(|window| window == &secret[..16]), "use {place}");
    }
}

/// Runs `work` so deep in the stack that what follows does not overwrite what it left.
#[inline(never)]
fn far_down(work: &dyn Fn() -> bool) -> bool {
    let padding = std::hint::black_box([0u8; 64 << 10]);
    work() && std::hint::black_box(&padding)[0] == 0
}
