//! Secrets stay with what they belong to, and go only when nothing needs them.

use crate::fleet;
use crate::prelude::*;

const UNMARKED: &str =
    "$y$j1659$d1vpCCtESL8g0/FM.Glvj1$.7D2SN0Og2IgN.0jEveiCdLHOOU6PJHvXYug1xN8PO0";
const FORGET_PROOF: &str = "sed -i '/^proved_seed/d; /^page_sums/d' /var/lib/yescrypt/main.rom";

fn key_id() -> String {
    sh("sed -n 's/^id = //p' /var/lib/yescrypt/k.key")
}

#[test]
fn an_old_seed_never_replaces_the_good_one() {
    DEBIAN_12.run(|| {
        sh("yescryptctl rom create main --size 8M; cp /var/lib/yescrypt/main.seed /tmp/old.seed
            yescryptctl rom remove main");
        set_up();
        sh("yescryptctl export /root/good; rm /var/lib/yescrypt/main.seed; yescryptctl \
            import /root/good");
        expect("yescryptctl rom restore main", 2, &["a different ROM named main"]);
        reboot();
        assert_eq!(login("alice", PASSWORD), "SUCCESS");

        sh("cp /tmp/old.seed /var/lib/yescrypt/main.seed");
        for (command, code) in [("status", 1), ("rom check", 1), ("export /root/bad", 2)] {
            expect(&format!("yescryptctl {command}"), code, &["not the seed of ROM main"]);
        }
        // An earlier release noted no proof, so it could export the wrong seed.
        sh(&format!("{FORGET_PROOF}; yescryptctl export /root/bad"));
        expect("yescryptctl status", 1, &["came out wrong"]);
        sh("yescryptctl import /root/good");
        for before in ["true", FORGET_PROOF, "rm /var/lib/yescrypt/main.rom"] {
            expect(&format!("{before}; yescryptctl import /root/bad"), 0, &["keeps its own"]);
            reboot();
            assert_eq!(login("alice", PASSWORD), "SUCCESS", "{before}");
        }
    });
}

#[test]
fn an_import_or_a_restore_changes_no_verdict() {
    DEBIAN_12.run(|| {
        write("/tmp/seed", "small seed");
        sh("yescryptctl rom create older --size 4608K; yescryptctl export /root/older
            yescryptctl rom remove older
            yescryptctl rom create ours --size 4608K --seed-file /tmp/seed; yescryptctl \
            export /root/ours");
        stack("");
        add_account("alice", UNMARKED);
        for command in [
            "yescryptctl rom restore older",
            "yescryptctl rom remove older --purge; yescryptctl import /root/older",
            "yescryptctl rom remove ours --force; yescryptctl rom restore ours",
            "rm /var/lib/yescrypt/ours.rom; yescryptctl import /root/ours",
        ] {
            sh(&format!("{command}; yescryptctl rom load"));
            assert_eq!(login("alice", "rom"), "SUCCESS", "{command}");
        }
    });
}

#[test]
fn a_purge_destroys_every_copy_of_one_secret_and_no_other() {
    DEBIAN_12.run(|| {
        for (what, size) in [("key", ""), ("rom", "--size 8M")] {
            sh(&format!(
                "yescryptctl {what} create k {size}; yescryptctl export /root/{what}
                 yescryptctl {what} remove k; yescryptctl import /root/{what} --prefix twin-
                 yescryptctl {what} remove twin-k; yescryptctl import /root/{what}
                 yescryptctl {what} remove k --purge"
            ));
            expect(&format!("yescryptctl {what} restore k"), 2, &["was set aside"]);
            assert_eq!(sh("find /var/lib/yescrypt/removed -type f"), "");
        }
        let mut ids = Vec::new();
        for _ in 0..4 {
            sh("yescryptctl key create k");
            ids.push(key_id());
            sh("yescryptctl key remove k");
            // The clock was a century ahead for the first.
            if ids.len() == 1 {
                sh("cd /var/lib/yescrypt/removed; mv k@*.key k@5000000000000000.key");
            }
        }
        expect("yescryptctl key remove k --purge", 0, &[&ids[0], &ids[1], &ids[2]]);
        sh(&format!("yescryptctl key remove k --purge --id {}; yescryptctl key restore k", ids[1]));
        assert_eq!(key_id(), ids[2]);
        sh("yescryptctl key remove k --purge; yescryptctl key restore k");
        assert_eq!(key_id(), ids[0]);
    });
}

#[test]
fn a_hash_counts_whatever_locks_it() {
    DEBIAN_12.run(|| {
        site();
        write(CONF, "");
        let stored = field("alice");
        for lock in ["*", "!!", "*LK*", "!*", "LOCKED"] {
            sh(&format!("usermod -p '{lock}{stored}' alice"));
            for command in ["rom remove main --purge", "key remove main", "rom unload", "disable"] {
                expect(&format!("yescryptctl {command}"), 2, &["alice"]);
            }
            expect("yescryptctl audit | grep alice", 0, &["main  main  locked"]);
            assert_eq!(login("alice", PASSWORD), "AUTH_ERR");
        }
        sh("yescryptctl key apply --none");
        assert!(field("alice").starts_with("LOCKED$y$") && !field("alice").contains("KEY."));
    });
}

#[test]
fn the_guards_see_a_directorys_accounts() {
    DEBIAN_12.run(|| {
        set_up();
        fleet::start_directory(&hash("", PASSWORD));
        fleet::start_nslcd("");
        sh("userdel alice");
        write(CONF, "");
        for command in ["key remove main", "rom remove main", "rom unload", "disable"] {
            expect(&format!("yescryptctl {command}"), 2, &["carol"]);
        }
        sh("yescryptctl status; yescryptctl key remove main --force");
        expect("yescryptctl status", 1, &["carol"]);
        expect("pkill -STOP slapd; yescryptctl rom remove main", 2, &["`ldap` does not list"]);
    });
}

#[test]
fn another_programs_segment_stays() {
    DEBIAN_12.run(|| {
        site();
        let make = |key: u32| sh(&format!("perl -e 'print shmget({key}, 4096, 03600)'"));
        let id = make(77);
        for flag in ["", "--dry-run"] {
            let create = format!("yescryptctl rom create next --size 8M --shm-key 77 {flag}");
            expect(&create, 2, &["another program has segment"]);
        }
        sh(&format!("ipcs -m -i {id} | grep bytes=4096; yescryptctl rom unload --force"));
        // It takes the ROM's own key before the loader runs.
        let id = make(0x7965730a);
        expect("yescryptctl rom unload --force; yescryptctl rom load", 0, &["Moved ROM main"]);
        sh(&format!("ipcs -m -i {id} | grep bytes=4096"));
        assert_eq!(login("alice", PASSWORD), "SUCCESS");

        // What a killed run left is ours.
        let create = "yescryptctl rom create next --size 64M --shm-key 78";
        attempt(&format!("strace -o /dev/null -e inject=clone3:signal=KILL {create}"));
        expect(create, 0, &["Removed segment"]);
        expect("userdel alice; yescryptctl rom unload main", 2, &["new hashes use ROM main"]);
    });
}
