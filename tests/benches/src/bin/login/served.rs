//! One login through `yescryptd`, which is how logins go after `setup`.

use std::thread::sleep;
use std::time::Duration;

use system_tests::libpam::authenticate;
use system_tests::raw::as_user;
use system_tests::shell::*;
use yescrypt_benches::{heading, in_turns, median, percentile, report, seconds, speedup};
use yescrypt_core::policy::Policy;
use yescrypt_core::requests::check::Check;
use yescrypt_rom::Hasher;

use crate::calls::{login, watcher, with_rom};

/// Lets the service finish wiping, as it would between real logins.
fn after_a_pause(time: impl FnOnce() -> f64) -> f64 {
    sleep(Duration::from_millis(10));
    time()
}

pub fn run() {
    with_rom("2G", "16M");
    let (_watcher, _service) = (watcher(2), Background::service(""));
    heading("pam_authenticate through yescryptd, 16 MiB, with Debian's arguments");
    for (user, label, target) in [("stock", "no ROM", 4.0), ("rom", "a 2 GiB ROM", 3.2)] {
        let (stored, password, mut hasher) =
            (field(user), PASSWORD.as_bytes(), Hasher::wiping_later());
        let mut hash_alone = || {
            let check = Check::against(&Policy::read(), stored.as_bytes(), password);
            let check = check.expect("its secrets are here");
            let time = after_a_pause(|| {
                seconds(|| drop(Check::run_together(&mut hasher, &[(&check, password)])))
            });
            hasher.wipe();
            time
        };
        let mut unix = || after_a_pause(|| login("unix-nullok", "stock"));
        let mut ours = || after_a_pause(|| login("ours-nullok", user));
        let times = in_turns(100, &mut [&mut unix, &mut ours, &mut hash_alone]);
        report(&format!("with {label}, against pam_unix"), &times[0], &times[1], Some(target));
        let share = speedup(&times[1], &times[2]);
        let verdict = if share <= 1.1 { "met" } else { "MISSED" };
        println!("    That is {share:.2} times its hash alone (target: at most 1.1, {verdict})");
    }
}

/// Other users' right passwords, while one user keeps 640 `su` running with wrong ones.
pub fn flood() {
    sh("rm /etc/pam.d/unix*");
    sh(&format!("usermod -p '{}' root; yescryptctl setup --rom-size 1G", field("stock")));
    let (flooder, bob) = (add_user("flooder"), add_user("bob"));
    let _service = Background::service("");
    // The loops end with the host.
    let _flood = Background::start(&format!(
        "{} bash -c 'for _ in {{1..640}}; do
            while :; do su flooder <<< wrong; done &> /dev/null &
        done; wait'",
        as_user(flooder)
    ));
    wait_until("the flood is under way", || {
        attempt("pgrep -cx su").1.parse().is_ok_and(|count: u32| count > 600)
    });
    let as_root = || authenticate("ours", "bob", PASSWORD) == "SUCCESS";
    let through_su =
        || attempt(&format!("{} su bob -c true <<< '{PASSWORD}'", as_user(bob))).0 == 0;
    println!("\n60 right passwords during a flood of su (target: none refused, and none over 2 s)");
    let ways: [(&str, &dyn Fn() -> bool); 2] =
        [("as login and sshd ask", &as_root), ("through another user's su", &through_su)];
    for (label, logs_in) in ways {
        let mut refused = 0;
        let mut once = || {
            sleep(Duration::from_millis(200));
            seconds(|| refused += u32::from(!logs_in()))
        };
        let times: Vec<f64> = (0..60).map(|_| once()).collect();
        let (usual, worst) = (median(&times), percentile(&times, 1.0));
        let verdict = if refused == 0 && worst <= 2.0 { "met" } else { "MISSED" };
        println!(
            "  {label:<26} {refused} refused, median {usual:.2} s, worst {worst:.2} s {verdict}"
        );
    }
}
