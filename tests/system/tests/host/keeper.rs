//! `rom watch` lends each new helper its page tables.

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
fn with_the_keeper_a_rom_costs_a_helper_almost_no_page_faults() {
    DEBIAN_12.with_huge_pages().run(|| {
        add_account("plain", &hash("$y$j9T$LdJMENpBABJJ3hIHjB1Bi.", PASSWORD));
        sh("yescryptctl rom create main --size 1G");
        expect("yescryptctl rom list", 0, &["huge pages"]);
        write(CONF, "rom = main\nmemory = 16M\n");
        add_user("alice");
        let extra = || faults_of_a_login("alice").saturating_sub(faults_of_a_login("plain"));

        // The ROM has 512 pages, and a hash reads nearly all.
        assert!(extra() > 400, "{}", extra());
        let keeper = Background::start("exec yescryptctl rom watch");
        wait_until("the keeper has filled in the tables", || {
            let status = read(&keeper.proc("status"));
            yescrypt_machine::field(&status, "HugetlbPages") == Some(1 << 20)
        });
        assert!(extra() < 40, "{}", extra());
        drop(keeper);
        assert!(extra() > 400, "{}", extra());
        sh("yescryptctl rom unload --force");
    });
}
