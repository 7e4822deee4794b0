//! Whole logins through real PAM, on a throw-away Debian 12 host. Arguments choose among the parts
//! `helper`, `roms`, `timing`, `service`, `release`, `protect` and `scale`.

use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use openwall::Openwall;
use system_tests::libpam::{Answer, Transaction, authenticate, hex};
use system_tests::shell::*;
use system_tests::{host, log, raw};
use yescrypt_benches::{heading, in_turns, median, percentile, report, seconds};
use yescrypt_host::secrets::Secrets;
use yescrypt_host::secrets::rom::Attached;
use yescrypt_host::sys;

const STOCK: &str = "$y$j9T$LdJMENpBABJJ3hIHjB1Bi.";

/// The seconds of one call in a new transaction, which must end in `code`.
fn call(service: &str, user: &str, name: &str, typed: &[&str], code: &str) -> f64 {
    let mut transaction = Transaction::start(service, Some(user.as_bytes()));
    transaction.talk().answers.extend(typed.iter().map(|answer| Answer::Hex(hex(answer))));
    seconds(|| assert_eq!(transaction.call(name, 0), code))
}

fn login(service: &str, user: &str) -> f64 {
    call(service, user, "authenticate", &[PASSWORD], "SUCCESS")
}

fn bare_crypt() -> f64 {
    seconds(|| assert!(sys::crypt::hash(PASSWORD.as_bytes(), STOCK.as_bytes()).is_some()))
}

/// Runs `work` with transparent huge pages, and then without them here and in the helper.
fn with_and_without_huge_pages(mut work: impl FnMut(&str, bool)) {
    for (off, label) in [(false, ""), (true, ", THP off")] {
        nix::sys::prctl::set_thp_disable(off).expect("Linux 3.15");
        work(label, !off);
    }
    nix::sys::prctl::set_thp_disable(false).expect("Linux 3.15");
}

fn helper() {
    heading("pam_authenticate through the helper, $y$j9T$");
    with_and_without_huge_pages(|label, judged| {
        let target = |ratio: f64| judged.then_some(ratio);
        let mut logins = ["unix-nullok", "ours-nullok", "unix", "ours"]
            .map(|service| move || login(service, "stock"));
        let [a, b, c, d] = &mut logins;
        let times = in_turns(100, &mut [a, b, c, d, &mut bare_crypt]);
        report(
            &format!("against pam_unix, Debian's arguments{label}"),
            &times[0],
            &times[1],
            target(3.0),
        );
        report(
            &format!("against pam_unix, no arguments{label}"),
            &times[2],
            &times[3],
            target(3.0),
        );
        report(&format!("against one crypt(){label}"), &times[4], &times[1], target(1.6));
    });

    let trace = "exec strace -o /tmp/trace -e exit_group -e inject=exit_group:delay_enter=2s";
    let helper = raw::Helper::start(trace).send(&raw::verify("stock", PASSWORD));
    wait_until("it is about to exit", || attempt("grep exit_group /tmp/trace").0 == 0);
    let status = sh(&format!("cat /proc/$(pgrep -P {})/status", helper.child.id()));
    let peak = yescrypt_machine::field(&status, "VmHWM").unwrap_or(0) as f64 / 1024.0;
    println!("  The helper's peak memory: {peak:.1} MiB for a hash of 16 MiB (target: at most 20)");
    helper.finish();
}

/// Makes ROM `main` and the user `rom` anew, and gives the seconds that loading it takes.
fn with_rom(size: &str, memory: &str) -> f64 {
    attempt("yescryptctl rom remove main --purge --force; userdel -r rom");
    sh(&format!("yescryptctl rom create main --size {size}; yescryptctl rom unload --force"));
    let time = seconds(|| drop(sh("yescryptctl rom load")));
    write(CONF, format!("rom = main\nmemory = {memory}\n"));
    add_user("rom");
    time
}

fn roms() {
    heading("The same with a ROM, against one crypt() with none");
    for size in ["1G", "2G", "4G", "8G", "10G"] {
        let load = with_rom(size, "16M");
        let facts =
            sh("yescryptctl rom list | grep -o '[a-z]* pages'; yescryptctl audit | awk '$1 \
             == \"rom\" { print $3 }'")
            .replace('\n', ", RAM ");
        with_and_without_huge_pages(|label, judged| {
            let times = in_turns(60, &mut [&mut bare_crypt, &mut || login("ours-nullok", "rom")]);
            let work = if judged {
                format!("{size}, loaded in {load:.1} s, {facts}")
            } else {
                format!("{size}{label}")
            };
            report(&work, &times[0], &times[1], (judged && size == "4G").then_some(1.0));
        });
    }
    sh("mount -o remount,bind,ro /sys; mount -o remount,bind,ro /proc/sys/vm");
    let load = with_rom("4G", "16M");
    sh("mount -o remount,bind,rw /sys; mount -o remount,bind,rw /proc/sys/vm");
    let times = in_turns(60, &mut [&mut bare_crypt, &mut || login("ours-nullok", "rom")]);
    report(&format!("4G, loaded in {load:.1} s, small pages"), &times[0], &times[1], None);
}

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

fn timing() {
    with_rom("2G", "16M");
    add_account("sha512", &hash("$6$saltsalt", PASSWORD));
    add_account("costly", &hash("$y$jBT$LdJMENpBABJJ3hIHjB1Bi.", PASSWORD));
    add_account(
        "wrapped",
        &sh(&format!("echo '{}' | yescryptctl protect --stdin 2>/dev/null", field("sha512"))),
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

/// A rate, and the seconds of each piece of work.
type Load = (f64, Vec<f64>);

/// Runs `threads` copies of some work for two seconds.
fn under_load<Work: FnMut(u64)>(threads: usize, make: impl Fn() -> Work + Sync) -> Load {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let start = Instant::now();
    let each = || {
        let (mut work, mut times) = (make(), Vec::new());
        while start.elapsed() < Duration::from_secs(2) {
            times.push(seconds(|| work(NEXT.fetch_add(1, Ordering::Relaxed))));
        }
        times
    };
    let times: Vec<f64> = thread::scope(|scope| {
        let all: Vec<_> = (0..threads).map(|_| scope.spawn(each)).collect();
        all.into_iter().flat_map(|thread| thread.join().expect("no wrong verdict")).collect()
    });
    (times.len() as f64 / start.elapsed().as_secs_f64(), times)
}

fn service() {
    const USERS: u64 = 64;
    let cores = thread::available_parallelism().map_or(1, usize::from);
    with_rom("2G", "2M");
    // Enough accounts that the ROM blocks of one login have left the cache by its next.
    (0..USERS).for_each(|number| _ = add_user(&format!("user{number}")));
    add_account("small", &hash("$y$j85$LdJMENpBABJJ3hIHjB1Bi.", PASSWORD));
    let secrets = Secrets::read();
    let recipe = secrets.recipe_files.keys().find_map(|name| secrets.recipe(name).ok());
    let attached = recipe.and_then(|recipe| Attached::new(recipe).ok());
    let (rom, setting) =
        (attached.as_ref().and_then(Attached::rom).map(|rom| rom.bytes()), field("rom"));

    let bare = || {
        under_load(cores, || {
            let scratch: &mut yescrypt_rom::Memory =
                Box::leak(Box::new(yescrypt_rom::Memory::new(4 << 20).expect("4 MiB")));
            let (mut peer, setting) = (Openwall::in_memory(scratch), &setting);
            move |number: u64| {
                assert!(peer.hash(&number.to_le_bytes(), setting, rom, None).is_some())
            }
        })
    };
    let ours = || {
        under_load(4 * cores, || {
            |number: u64| {
                assert_eq!(
                    authenticate("ours", &format!("user{}", number % USERS), PASSWORD),
                    "SUCCESS"
                );
            }
        })
    };
    let unix = || {
        under_load(4 * cores, || |_| assert_eq!(authenticate("unix", "small", PASSWORD), "SUCCESS"))
    };
    let served = || {
        let _service = Background::service("");
        ours()
    };
    let contenders: [(&str, &dyn Fn() -> Load); 4] = [
        ("Openwall's bare loop", &bare),
        ("through yescryptd (target: 1.0x)", &served),
        ("through the helper", &ours),
        ("pam_unix, no ROM", &unix),
    ];

    println!(
        "\nWhole transactions at 2 MiB with a 2 GiB ROM, {} clients on {cores} cores",
        4 * cores
    );
    let turns: Vec<_> = (0..7).map(|_| contenders.map(|(_, run)| run())).collect();
    for (index, (label, _)) in contenders.iter().enumerate() {
        let over_turns = |value: &dyn Fn(&[Load; 4]) -> f64| {
            median(&turns.iter().map(value).collect::<Vec<_>>())
        };
        let (rate, ratio) =
            (over_turns(&|turn| turn[index].0), over_turns(&|turn| turn[index].0 / turn[0].0));
        let [p50, p99] = [0.5, 0.99]
            .map(|fraction| over_turns(&|turn| percentile(&turn[index].1, fraction)) * 1e3);
        println!(
            "  {label:<34} {rate:>6.0}/s {ratio:>5.2}x   p50 {p50:>5.1} ms   p99 {p99:>5.1} ms"
        );
    }
}

fn scale() {
    write(CONF, "");
    sh("yescryptctl key create main --if-missing");
    let (passwd, shadow, stock) = (read("/etc/passwd"), read("/etc/shadow"), field("stock"));
    for count in [10_000, 100_000] {
        let lines = |line: &dyn Fn(u32) -> String| (1..=count).map(line).collect::<String>();
        write(
            "/etc/passwd",
            passwd.clone()
                + &lines(&|number| format!("many{number}:x:{}:100::/:/bin/sh\n", 10_000 + number)),
        );
        write(
            "/etc/shadow",
            shadow.clone() + &lines(&|number| format!("many{number}:{stock}:20000:0:99999:7:::\n")),
        );
        sh("cp /etc/shadow /etc/shadow-");
        let tool = |arguments: &'static str| {
            move || seconds(|| drop(sh(&format!("yescryptctl {arguments} > /dev/null"))))
        };
        let times = in_turns(
            5,
            &mut [
                &mut tool("audit"),
                &mut tool("key apply main --force"),
                &mut tool("audit --json"),
                &mut tool("key apply --none"),
            ],
        );
        let [audit, apply, json, none] = [0, 1, 2, 3].map(|index| median(&times[index]));
        heading(&format!("{count} accounts, the last of them, against pam_unix"));
        let last = format!("many{count}");
        let change =
            |service: &str| call(service, &last, "chauthtok", &[PASSWORD, PASSWORD], "SUCCESS");
        let times = in_turns(
            11,
            &mut [
                &mut || login("unix-nullok", &last),
                &mut || login("ours-nullok", &last),
                &mut || change("unix"),
                &mut || change("ours"),
            ],
        );
        report("login", &times[0], &times[1], None);
        report("passwd, as root", &times[2], &times[3], None);
        println!(
            "  audit {audit:.2} s, as JSON {json:.2} s; key apply {apply:.2} s, --none {none:.2} \
             s (target: 2 s)"
        );
    }
}

/// This build against the first release's helper, which also shows what noting ROM reads costs.
fn release() {
    let (ours, theirs) = ("/usr/libexec/ours", "/opt/tests/first-release-helper");
    heading("A login through the helper, against the first release's");
    sh(&format!("cp -p {HELPER} {ours}; chmod 4755 {theirs}"));
    with_rom("2G", "16M");
    for user in ["stock", "rom"] {
        let through = |helper: &'static str| {
            move || {
                std::fs::remove_file(HELPER)
                    .and_then(|()| symlink(helper, HELPER))
                    .expect("root may");
                login("ours-nullok", user)
            }
        };
        let times = in_turns(300, &mut [&mut through(theirs), &mut through(ours)]);
        report(user, &times[0], &times[1], Some(0.97));
    }
}

fn protect() {
    const COUNT: usize = 100_000;
    with_rom("2G", "2M");
    append(CONF, "key = main");
    let files = ["/etc/passwd", "/etc/shadow"].map(|path| (path, read(path)));
    let (mut passwd, mut shadow) = (files[0].1.clone(), files[1].1.clone());
    for number in 0..COUNT {
        passwd += &format!("many{number}:x:{}:100::/:/bin/sh\n", 10_000 + number);
        shadow += &format!("many{number}:$6${number:016}${number:086}:20000:0:99999:7:::\n");
    }
    write("/etc/passwd", passwd);
    write("/etc/shadow", &shadow);
    write("/etc/shadow-", &shadow);
    let bare = || -> f64 {
        let table = sh("yescryptctl bench --rom-size 2G --memory 2M --duration 5s 2>/dev/null");
        table
            .split("in pairs")
            .nth(1)
            .and_then(|row| row.split_whitespace().next()?.parse().ok())
            .expect("a rate")
    };
    let before = bare();
    sh("yescryptctl key create main --if-missing");
    let mut peak = 0;
    let time = seconds(|| {
        let mut run = Background::start("exec yescryptctl protect --force > /dev/null 2>&1");
        while let Ok(None) = run.0.try_wait() {
            let status = std::fs::read_to_string(run.proc("status")).unwrap_or_default();
            peak = peak.max(yescrypt_machine::field(&status, "RssAnon").unwrap_or(0));
            thread::sleep(Duration::from_millis(20));
        }
    });
    assert!(!read("/etc/shadow-").contains("$6$"));
    let (rate, bare) = (COUNT as f64 / time, (before + bare()) / 2.0);
    println!(
        "\nprotect, {COUNT} accounts at 2 MiB with a 2 GiB ROM: {rate:.0}/s, {:.0}% of \
         bench's {bare:.0}/s \
         (target: 80%), in {} MiB (target: 200)",
        100.0 * rate / bare,
        peak >> 10
    );
    files.iter().for_each(|(path, text)| write(path, text));
    sh("cp /etc/shadow /etc/shadow-; yescryptctl key apply --none");
}

fn main() -> std::io::Result<()> {
    let parts: Vec<String> = env::args().skip(1).collect();
    if !host::is_inside() {
        let released = env::current_exe()?.with_file_name("../released/first-release-helper");
        for (_, mut command) in
            host::DEBIAN_12.with_huge_pages().commands(std::slice::from_ref(&released))
        {
            assert!(command.args(&parts).status()?.success());
        }
        return Ok(());
    }
    log::start();
    for (name, module) in [("unix", "pam_unix.so"), ("ours", "pam_yescrypt.so")] {
        write(
            &format!("/etc/pam.d/{name}"),
            format!("auth required {module}\npassword required {module} yescrypt\n"),
        );
        write(&format!("/etc/pam.d/{name}-nullok"), format!("auth required {module} nullok\n"));
    }
    // libpam reads this fallback for every transaction, and would load the whole stock stack.
    write("/etc/pam.d/other", "");
    add_account("stock", &hash(STOCK, PASSWORD));
    add_account("locked", &format!("!{}", field("stock")));
    let all: [(&str, fn()); 7] = [
        ("helper", helper),
        ("roms", roms),
        ("timing", timing),
        ("service", service),
        ("release", release),
        ("protect", protect),
        ("scale", scale),
    ];
    all.iter()
        .filter(|(name, _)| parts.is_empty() || parts.iter().any(|part| part == name))
        .for_each(|(_, run)| run());
    Ok(())
}
