//! Varlink calls and LDAP binds against Openwall's bare loop, on a throw-away Debian 12 host.
//! Arguments choose among the parts `many`, `one` and `keys`.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use openwall::Openwall;
use system_tests::application::{MODULE, add_group, join, slapd};
use system_tests::shell::{Background, CONF, PASSWORD, hash, sh, write};
use system_tests::{host, log};
use yescrypt_benches::{heading, in_turns, median, report, seconds, speedup};
use yescrypt_client::Client;
use yescrypt_core::policy::Policy;
use yescrypt_core::requests::check::Check;
use yescrypt_core::secrets::Secrets;
use yescrypt_core::secrets::rom::Attached;
use yescrypt_rom::{Hash, Hasher, Key, Memory, Setting, sha256, to_hex};

/// Enough that the ROM blocks of one check have left the cache by its next.
const USERS: usize = 1024;
const TURNS: usize = 25;
const TURN: Duration = Duration::from_millis(400);
/// How many checks make one turn of those that come one at a time.
const CALLS: usize = 50;
const OURS: u16 = 389;
const STOCK: u16 = 390;

/// The rate at which `threads` copies of some work go round the users.
fn rate<Work: FnMut(usize)>(threads: usize, make: impl Fn() -> Work + Sync) -> f64 {
    let (done, start) = (AtomicUsize::new(0), Instant::now());
    let each = || {
        let mut work = make();
        while start.elapsed() < TURN {
            work(done.fetch_add(1, Ordering::Relaxed) % USERS);
        }
    };
    thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(each)));
    done.into_inner() as f64 / start.elapsed().as_secs_f64()
}

/// A connection on which each call is a simple bind that must succeed.
fn binder(port: u16) -> impl FnMut(usize) {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).expect("slapd listens");
    let tagged = |tag: u8, value: &[u8]| [&[tag, value.len() as u8], value].concat();
    move |user| {
        let name = tagged(0x04, format!("uid=user{user},dc=example").as_bytes());
        let bind = [tagged(0x02, &[3]), name, tagged(0x80, PASSWORD.as_bytes())].concat();
        let message = tagged(0x30, &[tagged(0x02, &[1]), tagged(0x60, &bind)].concat());
        let mut reply = [0; 14];
        stream.write_all(&message).and_then(|()| stream.read_exact(&mut reply)).expect("a reply");
        assert_eq!(reply[7..10], [0x0a, 1, 0], "the result is success");
    }
}

fn users(hashes: impl Iterator<Item = String>) -> Vec<(String, String)> {
    hashes
        .zip(0..USERS)
        .map(|(hash, at)| (format!("user{at}"), format!("{{CRYPT}}{hash}")))
        .collect()
}

fn verdict(ratio: f64, target: f64) -> String {
    format!("target {target:.1}x {}", if ratio >= target { "met" } else { "MISSED" })
}

/// One client's checks through the service, against Openwall's loop on one core.
fn one_at_a_time(hashes: &[String], setting: &str, rom: &[u8]) {
    let scratch: &mut Memory = Box::leak(Box::new(Memory::new(4 << 20).expect("4 MiB")));
    let (mut peer, mut client) = (Openwall::in_memory(scratch), Client::new());
    let (mut numbers, mut hashes) = (0u64.., hashes.iter().cycle());
    // These are half a round apart, so that neither finds the other's ROM blocks in the cache.
    let (mut later, policy) = (hashes.clone().skip(USERS / 2), Policy::read());
    let (password, mut hasher) = (PASSWORD.as_bytes(), Hasher::wiping_later());
    let mut theirs = || {
        let hash =
            |number: u64| peer.hash(&number.to_le_bytes(), setting, Some(rom), None).is_some();
        seconds(|| assert!(numbers.by_ref().take(CALLS).all(hash))) / CALLS as f64
    };
    let mut ours = || {
        let check = |hash: &String| client.matches(password, hash).is_ok_and(|is| is);
        seconds(|| assert!(hashes.by_ref().take(CALLS).all(check))) / CALLS as f64
    };
    let mut hash_alone = || {
        let ready = |hash: &String| Check::against(&policy, hash.as_bytes(), password);
        let checks: Vec<Check> = later.by_ref().take(CALLS).flat_map(ready).collect();
        let run = |check| drop(Check::run_together(&mut hasher, &[(check, password)]));
        seconds(|| checks.iter().for_each(run)) / checks.len() as f64
    };
    let times = in_turns(60, &mut [&mut theirs, &mut ours, &mut hash_alone]);
    heading("One check at a time");
    report("through Varlink, against Openwall's loop", &times[0], &times[1], Some(1.0));
    report("its hash alone, against Openwall's loop", &times[0], &times[2], None);
    let extra: Vec<f64> = times[1].iter().zip(&times[2]).map(|(call, hash)| call - hash).collect();
    println!("    A call takes {:.2} ms more than its hash alone", median(&extra) * 1e3);
}

/// A call after a pause, before and after the host gets 1,000 more keys. Half are the caller's.
fn many_keys(hash: &str) {
    let after_a_pause = || {
        thread::sleep(Duration::from_millis(600));
        seconds(|| assert!(Client::new().matches(PASSWORD.as_bytes(), hash).is_ok_and(|is| is)))
    };
    // The first two calls may meet a new sandbox.
    let calls = || (0..17).map(|_| after_a_pause()).collect::<Vec<_>>().split_off(2);
    let few = calls();
    for number in 0..1000u32 {
        let key = Key::new(&sha256(&number.to_le_bytes())).expect("a page of memory");
        let group = if number % 2 == 0 { "openldap" } else { "users" };
        let mut text = format!("format = 1\nid = {}\ngroup = {group}\nsince = 1\nkey = ", key.id());
        to_hex(key.expose(), &mut text);
        write(&format!("/var/lib/yescrypt/many{number}.key"), text);
    }
    heading("A call after a pause");
    report("with 1,001 keys, against one key", &few, &calls(), Some(0.9));
}

/// Varlink calls and LDAP binds from many clients, against Openwall's loop on all cores.
fn many_at_once(hashes: &[String], setting: &str, rom: &[u8]) {
    let _ours = slapd(OURS, MODULE, &users(hashes.iter().cloned()));
    let unprotected = hash("$y$j85$LdJMENpBABJJ3hIHjB1Bi.", PASSWORD);
    let _stock = slapd(STOCK, "", &users(std::iter::repeat(unprotected)));
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut bare = || {
        rate(cores, || {
            let scratch: &mut Memory = Box::leak(Box::new(Memory::new(4 << 20).expect("4 MiB")));
            let mut peer = Openwall::in_memory(scratch);
            move |user: usize| {
                assert!(peer.hash(&user.to_le_bytes(), setting, Some(rom), None).is_some())
            }
        })
    };
    let calls = |typed: &'static str| {
        rate(4 * cores, || {
            let mut client = Client::new();
            move |user: usize| {
                let verdict = client.verify(typed.as_bytes(), Some(&hashes[user]));
                assert!(verdict.is_ok_and(|verdict| verdict.matches == (typed == PASSWORD)));
            }
        })
    };
    let (mut right, mut wrong) = (|| calls(PASSWORD), || calls("wrong"));
    let binds = |port| move || rate(4 * cores, || binder(port));
    let rates = in_turns(
        TURNS,
        &mut [&mut bare, &mut right, &mut wrong, &mut binds(OURS), &mut binds(STOCK)],
    );

    println!("Checks at 2 MiB with a 2 GiB ROM, {} clients on {cores} cores", 4 * cores);
    let rows = [
        ("Openwall's bare loop", None),
        ("Varlink", Some(1.3)),
        ("Varlink, wrong passwords", Some(1.2)),
        ("LDAP binds", Some(1.0)),
        ("LDAP binds, slapd's own {CRYPT}, no ROM", None),
    ];
    for ((name, target), own) in rows.into_iter().zip(&rates) {
        let ratio = speedup(own, &rates[0]);
        let verdict = target.map_or(String::new(), |target| verdict(ratio, target));
        println!("  {name:<42} {:>7.0}/s {ratio:>6.2}x  {verdict}", median(own));
    }
    let ratio = speedup(&rates[2], &rates[1]);
    println!(
        "  {:<52} {ratio:>6.2}x  {}",
        "Wrong passwords against right ones",
        verdict(ratio, 0.9)
    );
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let parts: Vec<String> = std::env::args().skip(1).collect();
    if !host::is_inside() {
        for (_, mut command) in host::DEBIAN_12.with_huge_pages().commands(&[]) {
            assert!(command.args(&parts).status()?.success());
        }
        return Ok(());
    }
    log::start();
    sh("yescryptctl rom create main --size 2G");
    write(CONF, "rom = main\nmemory = 2M\n");
    add_group("openldap");
    join(&["openldap"]);
    let _service = Background::service("");
    let hashes = (0..USERS).map(|_| Client::new().hash(PASSWORD.as_bytes()));
    let hashes = hashes.collect::<Result<Vec<_>, _>>()?;
    let attached = Attached::new(Secrets::read().recipe(&"main".parse()?)?).expect("it is loaded");
    let params = hashes[0].parse::<Hash>()?.setting().params();
    let setting = Setting::new(params, &[7; 16])?.to_string();

    let is_wanted = |part: &str| parts.is_empty() || parts.iter().any(|name| name == part);
    if is_wanted("many") {
        many_at_once(&hashes, &setting, attached.bytes());
    }
    if is_wanted("one") {
        one_at_a_time(&hashes, &setting, attached.bytes());
    }
    if is_wanted("keys") {
        many_keys(&hashes[0]);
    }
    Ok(())
}
