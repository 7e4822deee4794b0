//! What every part uses.

use system_tests::libpam::{Answer, Transaction, hex};
use system_tests::shell::*;
use yescrypt_benches::seconds;
use yescrypt_core::sys;

pub const STOCK: &str = "$y$j9T$LdJMENpBABJJ3hIHjB1Bi.";

/// The seconds of one call in a new transaction, which must end in `code`.
pub fn call(service: &str, user: &str, name: &str, typed: &[&str], code: &str) -> f64 {
    let mut transaction = Transaction::start(service, Some(user.as_bytes()));
    transaction.talk().answers.extend(typed.iter().map(|answer| Answer::Hex(hex(answer))));
    seconds(|| assert_eq!(transaction.call(name, 0), code))
}

pub fn login(service: &str, user: &str) -> f64 {
    call(service, user, "authenticate", &[PASSWORD], "SUCCESS")
}

pub fn bare_crypt() -> f64 {
    seconds(|| assert!(sys::crypt::hash(PASSWORD.as_bytes(), STOCK.as_bytes()).is_some()))
}

/// Runs `work` with transparent huge pages, and then without them here and in the helper.
pub fn with_and_without_huge_pages(mut work: impl FnMut(&str, bool)) {
    for (off, label) in [(false, ""), (true, ", THP off")] {
        nix::sys::prctl::set_thp_disable(off).expect("Linux 3.15");
        work(label, !off);
    }
    nix::sys::prctl::set_thp_disable(false).expect("Linux 3.15");
}

/// Makes ROM `main` and the user `rom` anew, and gives the seconds that making the ROM took.
pub fn with_rom(size: &str, memory: &str) -> f64 {
    attempt("yescryptctl rom remove main --purge --force; userdel -r rom");
    let time = seconds(|| drop(sh(&format!("yescryptctl rom create main --size {size}"))));
    write(CONF, format!("rom = main\nmemory = {memory}\n"));
    add_user("rom");
    time
}

/// Starts `rom watch`, and waits until it has touched each huge page of the ROM.
pub fn watcher(gigabytes: u64) -> Background {
    let watcher = Background::start("exec yescryptctl rom watch");
    wait_until("the watcher holds the ROM", || {
        let status = read(&watcher.proc("status"));
        yescrypt_machine::field(&status, "HugetlbPages") == Some(gigabytes << 20)
    });
    watcher
}
