//! A ROM with a flipped bit: at login, in `status`, and under `rom load` and `rom watch`.

use system_tests::libpam::authenticate;
use yescrypt_client::{Client, Error};

use crate::prelude::*;

/// With 8 MiB of ROM and 1 MiB of RAM, about one hash in twelve reads a given block.
fn damage() {
    (1..=6).for_each(|mib| flip_rom_bit(mib << 20));
}

fn users(prefix: &str, field: impl Fn() -> String) -> Vec<String> {
    let names: Vec<String> = (0..40).map(|number| format!("{prefix}{number}")).collect();
    let first_uid = 3000 + read("/etc/passwd").lines().count();
    for (uid, name) in (first_uid..).zip(&names) {
        append("/etc/passwd", &format!("{name}:x:{uid}:100::/:/bin/sh"));
        append("/etc/shadow", &format!("{name}:{}:20000:0:99999:7:::", field()));
    }
    names
}

fn no_damaged_hash_is_stored() {
    append(CONF, "rehash = yes");
    let plain = cheap_hash();
    let (moving, changing) =
        (users("moving", || plain.clone()), users("changing", || plain.clone()));
    damage();
    moving.iter().for_each(|user| assert_eq!(authenticate("test", user, PASSWORD), "SUCCESS"));
    let changed: Vec<bool> = changing
        .iter()
        .map(|user| pam(user).change(&["new password"; 2]).code() == "SUCCESS")
        .collect();
    assert!(changed.contains(&false) && moving.iter().any(|user| field(user) == plain));
    assert!(log::take().concat().contains("ROM main is damaged in memory"));

    expect("yescryptctl rom load", 0, &["repair the damaged ROM main"]);
    moving.iter().for_each(|user| assert_eq!(authenticate("test", user, PASSWORD), "SUCCESS"));
    for (user, changed) in changing.iter().zip(changed) {
        let password = if changed { "new password" } else { PASSWORD };
        assert_eq!(authenticate("test", user, password), "SUCCESS");
    }
}

#[test]
fn no_hash_that_read_damage_is_stored() {
    DEBIAN_12.run(|| {
        site();
        no_damaged_hash_is_stored();
    });
}

#[test]
fn an_application_is_never_told_that_damage_is_a_wrong_password() {
    DEBIAN_12.run(|| {
        let _service = crate::varlink::serving("");
        let (mut client, right) = (Client::new(), PASSWORD.as_bytes());
        let hashes: Vec<_> = (0..40).map(|_| client.hash(right).unwrap()).collect();
        damage();
        let verdicts: Vec<_> = hashes.iter().map(|hash| client.matches(right, hash)).collect();
        assert!(verdicts.iter().flatten().all(|matches| *matches));
        let is_damage =
            |it: &_| matches!(it, Err(Error::Unavailable(why)) if why.contains("damaged"));
        assert!(verdicts.iter().any(is_damage));

        sh("yescryptctl rom load");
        for hash in &hashes {
            assert!(client.matches(right, hash).unwrap() && !client.matches(b"no", hash).unwrap());
        }
    });
}

#[test]
fn a_refusal_that_read_damage_is_no_wrong_password() {
    DEBIAN_12.run(|| {
        set_up();
        stack("");
        let names = users("user", || hash("", PASSWORD));
        damage();
        log::take();
        for served in [false, true] {
            let _service = served.then(|| Background::service(""));
            let codes: Vec<_> =
                names.iter().map(|user| authenticate("test", user, PASSWORD)).collect();
            assert!(codes.contains(&"SUCCESS") && codes.contains(&"AUTHINFO_UNAVAIL"));
            assert!(!codes.contains(&"AUTH_ERR"));
            let lines = log::take().concat();
            assert!(lines.contains("yescryptctl rom load main") && !lines.contains("failure"));
        }
        expect("yescryptctl status", 1, &["ROM main is damaged", "rom load main"]);
        sh("yescryptctl rom load; yescryptctl status");
        names.iter().for_each(|user| assert_eq!(authenticate("test", user, PASSWORD), "SUCCESS"));
    });
}

#[test]
fn status_reports_damage_that_a_login_met_in_a_large_rom() {
    DEBIAN_12.run(|| {
        set_up();
        sh("userdel alice; yescryptctl rom remove main --force --purge
            yescryptctl rom create main --size 288M");
        add_user("bob");
        sh("yescryptctl status");
        // Every hash reads the last block.
        flip_rom_bit((288 << 20) - 100);
        assert_ne!(login("bob", PASSWORD), "SUCCESS");
        sh("userdel bob");
        expect("yescryptctl status", 1, &["fault    rom       ROM main is damaged"]);
    });
}

#[test]
fn a_hash_that_a_repair_overtakes_is_not_stored() {
    DEBIAN_12.run(|| {
        site();
        flip_rom_bit((8 << 20) - 100);
        let slow = "exec strace -o /tmp/trace -P /run/yescrypt-roms/*.sums -e trace=mmap \
                    -e inject=mmap:delay_enter=3s:when=1";
        let helper = raw::Helper::start(slow).send(&raw::change("alice", None, "new password"));
        wait_until("it has hashed", || attempt("grep mmap /tmp/trace").0 == 0);
        sh("yescryptctl rom load");
        assert!(
            matches!(helper.finish(), Some(Reply::Unavailable(why)) if why.contains("damaged"))
        );
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
    });
}

#[test]
fn the_watcher_repairs_what_nobody_has_met() {
    DEBIAN_12.run(|| {
        set_up();
        let watcher = Background::start("exec yescryptctl rom watch");
        wait_until("it holds the ROM", || read(&watcher.proc("maps")).contains("SYSV"));
        expect("yescryptctl rom watch", 2, &["another"]);
        expect("yescryptctl status", 0, &["`rom watch` looks for damage"]);
        log::take();
        flip_rom_bit(12345);
        let mut lines = String::new();
        wait_until("it logs the repair", || {
            lines += &log::take().concat();
            lines.contains("ROM main is damaged") && lines.contains("repair the damaged ROM main")
        });
        sh("yescryptctl rom check; yescryptctl rom unload --force");
        wait_until("it lets go", || !read(&watcher.proc("maps")).contains("SYSV"));
        sh("yescryptctl rom load");
        wait_until("it holds the ROM again", || read(&watcher.proc("maps")).contains("SYSV"));
        drop(watcher);
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
    });
}

#[test]
fn where_the_kernel_removes_idle_segments_the_watcher_holds_the_rom() {
    DEBIAN_12.run(|| {
        set_up();
        sh("sysctl kernel.shm_rmid_forced=1");
        expect(
            "yescryptctl rom unload --force; yescryptctl rom load",
            2,
            &["shm_rmid_forced", "yescrypt-watch"],
        );
        expect("yescryptctl status", 1, &["shm_rmid_forced"]);
        // The pause lets `status` attach the new segment first, and so make the kernel remove it.
        let pause = "strace -D -o /dev/null -e inject=shmat:delay_enter=1s:when=1";
        let _watcher = Background::start(&format!("exec {pause} yescryptctl rom watch"));
        wait_until("it has loaded the ROM", || attempt("yescryptctl status").0 == 0);
        sh("yescryptctl rom unload --force; yescryptctl rom load; yescryptctl rom create \
            next --size 8M");
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        sh("yescryptctl rom check; systemctl disable yescrypt-watch");
        expect("yescryptctl status", 1, &["shm_rmid_forced"]);
    });
}
