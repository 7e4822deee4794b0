//! `rom watch`: the page tables that it lends to each new helper, and what happens when it stops.

use crate::prelude::*;

/// The page faults of the processes that this one has waited for.
fn faults_of_children() -> u64 {
    read("/proc/self/stat").rsplit(')').next().unwrap().split(' ').nth(9).unwrap().parse().unwrap()
}

/// The fewest that a new helper takes, with the shell that starts it, to check a right password.
fn faults_of_a_login(user: &str) -> u64 {
    let one = |_| {
        let before = faults_of_children();
        assert_eq!(ask("exec", &raw::verify(user, PASSWORD)), MATCH);
        faults_of_children() - before
    };
    (0..5).map(one).min().unwrap()
}

#[test]
fn with_the_watcher_a_rom_costs_a_helper_almost_no_page_faults() {
    DEBIAN_12.with_huge_pages().run(|| {
        add_account("plain", &hash("$y$j9T$LdJMENpBABJJ3hIHjB1Bi.", PASSWORD));
        sh("yescryptctl rom create main --size 1G");
        expect("yescryptctl rom list", 0, &["huge pages"]);
        write(CONF, "rom = main\nmemory = 16M\n");
        add_user("alice");
        let extra = || faults_of_a_login("alice").saturating_sub(faults_of_a_login("plain"));

        // The ROM has 512 pages, and a hash reads nearly all.
        assert!(extra() > 400, "{}", extra());
        let watcher = Background::start("exec yescryptctl rom watch");
        wait_until("the watcher has filled in the tables", || {
            let status = read(&watcher.proc("status"));
            yescrypt_machine::field(&status, "HugetlbPages") == Some(1 << 20)
        });
        assert!(extra() < 40, "{}", extra());
        drop(watcher);
        assert!(extra() > 400, "{}", extra());
        sh("yescryptctl rom unload --force");
    });
}

#[test]
fn a_watcher_that_is_stopped_in_a_repair_is_named_and_not_counted_as_up() {
    DEBIAN_12.run(|| {
        set_up();
        // A repair reads the seed under the lock, and is stopped there.
        let stop = "strace -D -o /tmp/trace -P /var/lib/yescrypt/main.seed -e trace=openat \
                    -e inject=openat:signal=STOP";
        let watcher = Background::start(&format!("exec {stop} yescryptctl rom watch"));
        let pid = watcher.0.id();
        wait_until("it holds the ROM", || read(&watcher.proc("maps")).contains("SYSV"));
        expect("yescryptctl metrics", 0, &["rom_watch_up 1"]);
        flip_rom_bit(12345);
        wait_until("it stops in its repair", || read("/tmp/trace").contains("stopped by SIGSTOP"));
        let tracer = yescrypt_machine::field(&read(&watcher.proc("status")), "TracerPid").unwrap();
        sh(&format!("kill -KILL {tracer}"));
        wait_until("it has stopped", || read(&watcher.proc("status")).contains("T (stopped)"));

        let cure = format!("kill -CONT {pid}");
        expect("yescryptctl metrics", 0, &["rom_watch_up 0"]);
        expect("yescryptctl status", 1, &["`rom watch` is stopped", &cure]);
        let _load = Background::start("exec yescryptctl rom load > /tmp/said 2>&1");
        wait_until("the load says how to go on", || attempt("cat /tmp/said").1.contains(&cure));
        assert!(read("/tmp/said").contains("`yescryptctl rom watch`"));
        sh(&cure);
        wait_until("the load ends", || read("/tmp/said").contains("loaded already"));
        expect("yescryptctl metrics", 0, &["rom_watch_up 1", "status_ok 1"]);
    });
}
