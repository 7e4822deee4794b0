//! Whether a wrong password takes the same time for every kind of account.

use std::sync::atomic::{AtomicU64, Ordering};

use system_tests::libpam::authenticate;
use system_tests::shell::*;
use yescrypt_benches::{in_turns, median, percentile, seconds};

use crate::calls::with_rom;

/// Prints the median ms of a wrong password for each user, and how far apart they are.
fn compare_refusals(label: &str, users: &[&str]) {
    // A new guess each time. A repeated one would find its ROM blocks in the cache.
    static GUESS: AtomicU64 = AtomicU64::new(0);
    let refusal = |user: &str| {
        let guess = GUESS.fetch_add(1, Ordering::Relaxed).to_string();
        seconds(|| assert_ne!(authenticate("ours-nullok", user, &guess), "SUCCESS"))
    };
    let mut all: Vec<_> = users.iter().map(|user| || refusal(user)).collect();
    let mut all: Vec<_> = all.iter_mut().map(|one| one as &mut dyn FnMut() -> f64).collect();
    let medians: Vec<f64> = in_turns(9, &mut all).iter().map(|times| median(times) * 1e3).collect();
    let spread = (percentile(&medians, 1.0) / percentile(&medians, 0.0) - 1.0) * 100.0;
    println!("  {label:<28} {medians:.1?}: {spread:.1}% apart (target: under 5%)");
}

pub fn run() {
    with_rom("2G", "16M");
    sh("yescryptctl key create main --if-missing");
    add_account("sha512", &hash("$6$saltsalt", PASSWORD));
    add_account("costly", &hash("$y$jBT$LdJMENpBABJJ3hIHjB1Bi.", PASSWORD));
    add_account(
        "wrapped",
        &sh(&format!(
            "echo '{}' | yescryptctl protect --stdin --key main 2>/dev/null",
            field("sha512")
        )),
    );
    let users = ["rom", "stock", "sha512", "costly", "wrapped", "locked", "nemo"];
    println!("\nRefusals: median ms for {users:?}");
    compare_refusals("through the helper", &users);
    let files = ["/etc/passwd", "/etc/shadow"].map(|path| (path, read(path)));
    let crowd =
        |rest: &str| (0..20_000).map(|at| format!("many{at}:x:{at}0:{rest}\n")).collect::<String>();
    write(files[0].0, files[0].1.clone() + &crowd("100::/:/bin/sh"));
    write(files[1].0, files[1].1.clone() + &crowd("0:99999:7:::"));
    let service = Background::service("");
    compare_refusals("yescryptd, 20,000 accounts", &users);
    drop(service);
    files.iter().for_each(|(path, text)| write(path, text));
    sh("yescryptctl rom unload --force");
    compare_refusals("the ROM is absent", &users);
    sh("userdel sha512; userdel costly; userdel wrapped");
}
