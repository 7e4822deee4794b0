//! Sites with very many accounts.

use std::time::Duration;

use system_tests::shell::*;
use yescrypt_benches::{heading, in_turns, median, report, seconds};
use yescrypt_rom::{Params, Setting, sha256};

use crate::calls::{call, login, with_rom};

/// More accounts in passwd, shadow and shadow-, until it is dropped.
struct Crowd([(&'static str, String); 2]);

impl Crowd {
    fn of(count: usize, hash: impl Fn(usize) -> String) -> Self {
        let files = ["/etc/passwd", "/etc/shadow"].map(|path| (path, read(path)));
        let (mut passwd, mut shadow) = (files[0].1.clone(), files[1].1.clone());
        for number in 1..=count {
            passwd += &format!("many{number}:x:{}:100::/:/bin/sh\n", 10_000 + number);
            shadow +=
                &format!("many{number}:{}:{}:0:99999:7:::\n", hash(number), 19_000 + number % 999);
        }
        write("/etc/passwd", passwd);
        write("/etc/shadow", &shadow);
        write("/etc/shadow-", &shadow);
        Self(files)
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        self.0.iter().for_each(|(path, text)| write(path, text));
        sh("cp /etc/shadow /etc/shadow-; yescryptctl key apply --none");
    }
}

/// The seconds that a command of the tool takes, and the most MiB that it holds beside the ROM.
fn watch(arguments: &str) -> (f64, u64) {
    let mut peak = 0;
    let time = seconds(|| {
        let mut run = Background::start(&format!("exec yescryptctl {arguments} > /dev/null 2>&1"));
        while let Ok(None) = run.0.try_wait() {
            let status = std::fs::read_to_string(run.proc("status")).unwrap_or_default();
            peak = peak.max(yescrypt_machine::field(&status, "RssAnon").unwrap_or(0));
            std::thread::sleep(Duration::from_millis(10));
        }
        // 1 is a finding, such as that pam_unix is still in use.
        assert!(run.0.wait().is_ok_and(|status| matches!(status.code(), Some(0 | 1))));
    });
    (time, peak >> 10)
}

fn commands(count: usize, turns: usize) {
    let all = [
        ("status", "status"),
        ("audit", "audit"),
        ("key apply", "key apply main --force"),
        ("status, under the key", "status"),
        ("audit, under the key", "audit"),
        ("audit --json, under the key", "audit --json"),
        ("key apply --none", "key apply --none"),
    ];
    let turns: Vec<_> = (0..turns).map(|_| all.map(|(_, arguments)| watch(arguments))).collect();
    println!("\n{count} accounts (target: 3 s and 200 MiB for a million)");
    for (index, (label, _)) in all.iter().enumerate() {
        let time = median(&turns.iter().map(|turn| turn[index].0).collect::<Vec<_>>());
        let peak = turns.iter().map(|turn| turn[index].1).max().unwrap_or(0);
        println!("  {label:<34} {time:>6.2} s {peak:>5} MiB");
    }
}

fn the_last_account(count: usize) {
    heading(&format!("The last of {count} accounts, against pam_unix"));
    let last = format!("many{count}");
    let change =
        |service: &str| call(service, &last, "chauthtok", &[PASSWORD, PASSWORD], "SUCCESS");
    let times = in_turns(
        7,
        &mut [
            &mut || login("unix-nullok", &last),
            &mut || login("ours-nullok", &last),
            &mut || change("unix"),
            &mut || change("ours"),
        ],
    );
    report("login", &times[0], &times[1], None);
    report("passwd, as root", &times[2], &times[3], None);
}

/// A `$y$j9T$` hash with a salt and digest of its own.
fn made_up(number: usize) -> String {
    let (params, bytes) = (Params::for_cost(5).expect("the usual"), sha256(&number.to_le_bytes()));
    let setting = |salt: &[u8]| Setting::new(params, salt).expect("it fits").to_string();
    setting(&bytes[16..]) + &setting(&bytes)["$y$j9T".len()..]
}

pub fn run() {
    write(CONF, "");
    sh("yescryptctl key create main --if-missing");
    let stock = field("stock");
    let crowd = Crowd::of(100_000, |at| if at == 100_000 { stock.clone() } else { made_up(at) });
    commands(100_000, 3);
    the_last_account(100_000);
    drop(crowd);
    let _crowd = Crowd::of(1_000_000, made_up);
    commands(1_000_000, 1);
}

/// Times a command that makes `count` hashes, against `bench` before and after it.
fn against_bench(what: &str, count: usize, arguments: &str, targets: (u32, u32)) {
    let bare = || -> f64 {
        let table = sh("yescryptctl bench --rom-size 2G --memory 2M --duration 5s 2>/dev/null");
        let row = table.split("in pairs").nth(1);
        row.and_then(|row| row.split_whitespace().next()?.parse().ok()).expect("a rate")
    };
    let before = bare();
    let (time, peak) = watch(arguments);
    let (rate, bare) = (count as f64 / time, (before + bare()) / 2.0);
    println!(
        "\nprotect, {count} {what} at 2 MiB with a 2 GiB ROM: {rate:.0}/s, {:.0}% of \
         bench's {bare:.0}/s (target: {}%), in {peak} MiB (target: {})",
        100.0 * rate / bare,
        targets.0,
        targets.1,
    );
}

pub fn protect() {
    const COUNT: usize = 100_000;
    with_rom("2G", "2M");
    append(CONF, "key = main");
    sh("yescryptctl key create main --if-missing");
    let _crowd = Crowd::of(COUNT, |number| format!("$6${number:016}${number:086}"));
    against_bench("accounts", COUNT, "protect --force", (80, 200));
    assert!(!read("/etc/shadow-").contains("$6$"));
}

/// A table of `YESCRYPT_ROWS` rows, or of a million, as statements for a database.
pub fn table() {
    let count = std::env::var("YESCRYPT_ROWS").map_or(1_000_000, |it| it.parse().expect("a count"));
    with_rom("2G", "2M");
    sh("yescryptctl key create shop --group users");
    let rows = (0..count).map(|id| format!("{id},$6${id:016}${id:086}\n"));
    write("/tmp/table", "id,password\n".to_owned() + &rows.collect::<String>());
    against_bench(
        "rows",
        count,
        "protect --stdin --sql postgres --table t < /tmp/table",
        (90, 100),
    );
}
