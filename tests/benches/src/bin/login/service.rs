//! Many logins at once.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use openwall::Openwall;
use system_tests::libpam::authenticate;
use system_tests::shell::*;
use yescrypt_benches::{median, percentile, seconds};
use yescrypt_core::secrets::Secrets;
use yescrypt_core::secrets::rom::Attached;

use crate::calls::{watcher, with_rom};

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

pub fn run() {
    const USERS: u64 = 64;
    let cores = thread::available_parallelism().map_or(1, usize::from);
    with_rom("2G", "2M");
    let _watcher = watcher(2);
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
        ("through yescryptd (target: 1.3x)", &served),
        ("through the helper", &ours),
        ("pam_unix, no ROM", &unix),
    ];

    println!(
        "\nWhole transactions at 2 MiB with a 2 GiB ROM, {} clients on {cores} cores",
        4 * cores
    );
    let turns: Vec<_> = (0..5).map(|_| contenders.map(|(_, run)| run())).collect();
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
