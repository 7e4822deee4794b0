//! ROMs: loading them, and logins when they are not as they should be.
#![allow(unsafe_code)]

use yescrypt_core::sys::shm::Segment;

use crate::prelude::*;

const KEY: u32 = 0x7965730a;

fn segment() -> Option<Segment> {
    Segment::find(KEY).unwrap()
}

/// Puts a segment with these contents under the ROM's key, as `uid` and with `mode`.
fn plant(contents: &[u8], uid: u32, mode: u32) {
    sh("ipcrm --all=shm");
    write("/tmp/contents", contents);
    let perl = format!(
        r#"$id = shmget({KEY}, {0}, 01000 | {mode}); read STDIN, $b, {0};
           shmwrite($id, $b, 0, {0}) or die"#,
        contents.len()
    );
    sh(&format!("({} perl -e '{perl}') < /tmp/contents", as_user(uid)));
}

fn contents() -> Vec<u8> {
    segment().unwrap().attach_read_only().unwrap().bytes().to_vec()
}

#[test]
fn passwd_stores_a_rom_hash_that_su_and_openwall_accept() {
    BOTH_DEBIANS.run(|| {
        sh("yescryptctl rom create main --size 64M; yescryptctl enable");
        write(CONF, "rom = main\n");
        let bob = add_account("bob", "*");
        add_account("alice", "*");
        Terminal::run("passwd alice")
            .answer("New password: ", PASSWORD)
            .answer("Retype", PASSWORD)
            .exits(0);
        let stored = field("alice");
        assert!(stored.starts_with("$y$jAD5C$ROM."), "{stored}");
        let su = |typed| {
            Terminal::run(&format!("{} su alice -c id", as_user(bob))).answer("Password: ", typed)
        };
        su(PASSWORD).see("(alice)").exits(0);
        su("wrong").see("Authentication failure").exits(1);

        let rom = segment().unwrap().attach_read_only().unwrap();
        let theirs = openwall::Openwall::default().hash(
            PASSWORD.as_bytes(),
            &stored,
            Some(rom.bytes()),
            None,
        );
        assert_eq!(theirs, Some(stored));
    });
}

#[test]
fn a_bad_rom_stops_only_those_who_need_it() {
    DEBIAN_12.run(|| {
        let alice = site();
        add_account("plain", &cheap_hash());
        let good = contents();
        sh("yescryptctl rom create other --size 8M --shm-key 77");
        let other =
            Segment::find(77).unwrap().unwrap().attach_read_only().unwrap().bytes().to_vec();
        let half_built = [&good[..good.len() - 48], &[0; 48]].concat();
        let shadow = read("/etc/shadow");

        let faults: [(&str, &dyn Fn()); 8] = [
            ("is not loaded", &|| drop(sh("ipcrm --all=shm"))),
            ("partly built", &|| plant(&half_built, 0, 0o600)),
            ("another ROM", &|| plant(&other, 0, 0o600)),
            ("another ROM", &|| plant(&[&good[..], &good].concat(), 0, 0o600)),
            ("not root's alone", &|| plant(&good, alice, 0o600)),
            ("not root's alone", &|| plant(&good, 0, 0o604)),
            ("not root's alone", &|| plant(&good, 0, 0o620)),
            ("not root's alone", &|| {
                // A user can give a segment to root, but stays its creator and can still write it.
                plant(&good, alice, 0o600);
                // SAFETY: the struct is all integers, and outlives both calls.
                unsafe {
                    let (id, mut status) =
                        (segment().unwrap().id, std::mem::zeroed::<libc::shmid_ds>());
                    libc::shmctl(id, libc::IPC_STAT, &mut status);
                    status.shm_perm.uid = 0;
                    assert_eq!(libc::shmctl(id, libc::IPC_SET, &mut status), 0);
                }
            }),
        ];
        let recipe = read("/var/lib/yescrypt/main.rom");
        for (cause, make) in faults {
            // Loading leaves another ROM of root's alone, and takes a new key.
            write("/var/lib/yescrypt/main.rom", &recipe);
            make();
            log::take();
            assert_eq!(login("alice", PASSWORD), "AUTHINFO_UNAVAIL");
            log::expect_one(&[cause, "yescryptctl rom load main"]);
            assert_eq!(pam("alice").account().call("open_session", 0).code(), "SUCCESS SUCCESS");
            assert_eq!(pam("plain").auth(PASSWORD).auth("wrong").code(), "SUCCESS AUTH_ERR");
            assert_eq!(login("nemo", PASSWORD), "USER_UNKNOWN");
            let report = pam("plain").change(&["new password", "new password"]).run();
            assert!(
                codes(&report) == "AUTHTOK_ERR" && report.concat().contains(cause),
                "{report:?}"
            );
            assert_eq!(read("/etc/shadow"), shadow);
            expect("yescryptctl rom check main", 1, &[cause]);

            sh("yescryptctl rom load main");
            assert_eq!(login("alice", PASSWORD), "SUCCESS");
        }
        assert_eq!(
            codes(&pam("alice").auth(PASSWORD).run_under("exec unshare --ipc")),
            "AUTHINFO_UNAVAIL"
        );
    });
}

#[test]
fn a_missing_or_damaged_key_or_recipe_stops_only_those_who_need_it() {
    DEBIAN_12.run(|| {
        site();
        add_account("plain", &cheap_hash());
        sh("yescryptctl export /root/backup");
        let shadow = read("/etc/shadow");
        for (harm, cause) in [
            ("rm main.key", "needs key"),
            ("sed -i -E 's/^key = (.)(.*)/key = \\2\\1/' main.key", "key is damaged"),
            ("sed -i 's/format = 1/format = 2/' main.key", "format 2"),
            ("chmod 666 main.key", "others than root can write"),
            ("rm main.rom", "needs ROM"),
            (": > main.rom", "`format` is missing"),
        ] {
            sh(&format!("cd /var/lib/yescrypt; {harm}"));
            log::take();
            assert_eq!(login("alice", PASSWORD), "AUTHINFO_UNAVAIL", "{harm}");
            log::expect_one(&[cause]);
            assert_eq!(login("plain", PASSWORD), "SUCCESS");
            assert_eq!(
                pam("plain").change(&["new password", "new password"]).code(),
                "AUTHTOK_ERR"
            );
            assert_eq!(read("/etc/shadow"), shadow);
            expect("yescryptctl status", 1, &["alice"]);
            sh("yescryptctl import /root/backup");
            assert_eq!(login("alice", PASSWORD), "SUCCESS");
        }
    });
}

#[test]
fn creating_and_loading() {
    DEBIAN_12.run(|| {
        write("/tmp/seed", "small seed");
        let create = "yescryptctl rom create small --size 4608K --seed-file /tmp/seed";
        expect(&format!("{create} --dry-run"), 0, &["Would create"]);
        assert!(segment().is_none() && sh("ls /var/lib/yescrypt").is_empty());
        expect(create, 0, &["small pages", "twice as long"]);
        expect(
            "yescryptctl rom list --json",
            0,
            &["f19c9be9fccb4b2b6d5dd9b6448e3daedcd8592576b748419a503d6211c7d80f"],
        );
        let first = segment().unwrap();
        assert_eq!(first.mode, 0o2600, "locked, and root's alone");
        expect(create, 0, &["loaded already"]);
        expect("yescryptctl rom load", 0, &["loaded already"]);
        assert_eq!(segment().unwrap().id, first.id);
        assert_eq!(sh("stat -c %a /var/lib/yescrypt /var/lib/yescrypt/* | xargs"), "700 600 600");

        expect("yescryptctl rom create small --size 8M", 2, &["a different ROM"]);
        expect(
            "yescryptctl rom create twin --size 4608K --seed-file /tmp/seed",
            2,
            &["the same ROM as small"],
        );
        expect(
            "yescryptctl rom create clash --size 8M --shm-key 0x7965730a",
            2,
            &["another ROM has"],
        );
        expect("yescryptctl rom create ../evil --size 8M", 2, &["a name has"]);
        expect("yescryptctl rom create tiny --size 64K", 2, &["larger size"]);
        expect("yescryptctl rom create bare --size 4", 2, &["such as 4G"]);
        expect("yescryptctl rom create huge --size 100T", 2, &["NROM"]);
        expect("yescryptctl rom create large --size 2T", 2, &["this machine can spare"]);
        expect(
            "yescryptctl rom create endless --size 8M --seed-file /dev/zero",
            2,
            &["over the limit"],
        );
        assert_eq!(sh("ipcs -m | grep -c ^0x"), "1");
        expect(
            "yescryptctl rom create odd --size '10.3 MiB'; yescryptctl rom list",
            0,
            &["Rounded 10.3 MiB down to 10 MiB", "0x7965730b"],
        );

        // One flipped bit, which the trailer does not show.
        let mut damaged = contents();
        damaged[12345] ^= 1;
        plant(&damaged, 0, 0o600);
        expect("yescryptctl rom check small", 1, &["damaged in memory"]);
        expect(
            "yescryptctl rom unload small; yescryptctl rom load; yescryptctl rom check",
            0,
            &["small is loaded and whole"],
        );

        sh("cd /var/lib/yescrypt; sed -i.good 's/^seed = 73/seed = 74/' small.seed");
        expect("yescryptctl rom check small", 1, &["seed is damaged"]);
        expect("yescryptctl export /tmp/backup", 2, &["seed is damaged"]);
        sh("cd /var/lib/yescrypt; cp odd.seed small.seed; yescryptctl rom unload");
        expect("yescryptctl rom load small", 2, &["not the seed of ROM small"]);
        sh("sed -i /^proved_seed/d /var/lib/yescrypt/small.rom");
        expect("yescryptctl rom load", 2, &["small came out wrong", "load ROM odd"]);
        assert!(segment().is_none());
    });
}

#[test]
fn a_load_that_cannot_write_the_checksums_fails() {
    DEBIAN_12.run(|| {
        site();
        sh("yescryptctl rom unload --force; mount -t tmpfs -o size=4k tmpfs /run/yescrypt-roms");
        for _ in ["while it builds the ROM", "when the ROM is loaded already"] {
            expect("yescryptctl rom load", 2, &["no checksums", "free some space"]);
            assert_eq!(login("alice", PASSWORD), "SUCCESS");
        }
        expect("yescryptctl rom create next --size 8M", 2, &["no checksums"]);
        assert_eq!(sh("ipcs -m | grep -c ^0x; ls /var/lib/yescrypt/*.rom | wc -l"), "1\n1");
        sh("mount -o remount,size=1m /run/yescrypt-roms");
        expect("yescryptctl rom load", 0, &["write the checksums"]);
        assert_eq!(login("alice", "wrong"), "AUTH_ERR");
    });
}

#[test]
fn an_interrupted_load_is_no_rom() {
    DEBIAN_12.run(|| {
        sh("yescryptctl rom create main --size 512M");
        write(CONF, "rom = main\nmemory = 1M\n");
        stack("");
        add_user("alice");
        for (signal, cause) in
            [("KILL", "partly built"), ("TERM", "is not loaded"), ("HUP", "is not loaded")]
        {
            sh("yescryptctl rom unload --force");
            // Stopped as it starts its first thread, so in the midst of building.
            attempt(&format!(
                "strace -o /dev/null -e inject=clone3:signal={signal} yescryptctl rom load"
            ));
            log::take();
            assert_eq!(login("alice", PASSWORD), "AUTHINFO_UNAVAIL");
            log::expect_one(&[cause]);
            sh("yescryptctl rom load");
            assert_eq!(login("alice", PASSWORD), "SUCCESS");
        }
        sh("yescryptctl rom unload --force; trap '' HUP; strace -o /dev/null -e \
            inject=clone3:signal=HUP yescryptctl rom load");
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
    });
}

#[test]
fn a_segment_whose_huge_pages_never_came_is_no_rom() {
    DEBIAN_12.run(|| {
        site();
        let (size, flags) = (contents().len(), libc::SHM_HUGETLB | libc::SHM_NORESERVE | 0o1600);
        sh(&format!("ipcrm --all=shm; perl -e 'defined shmget({KEY}, {size}, {flags}) or die'"));
        let _service = Background::service("");
        log::take();
        assert_eq!(login("alice", PASSWORD), "AUTHINFO_UNAVAIL");
        assert!(log::take().iter().any(|line| line.contains("partly built")));
        expect("yescryptctl status", 1, &["partly built"]);
        sh("yescryptctl rom load");
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
    });
}

#[test]
fn two_recipes_with_one_sysv_key_both_load() {
    DEBIAN_12.run(|| {
        site();
        sh("yescryptctl rom unload --force; cd /var/lib/yescrypt; chmod 666 main.rom
            yescryptctl rom create second --size 8M; chmod 600 main.rom; cp -p second.rom /tmp");
        write(CONF, "rom = second\nmemory = 1M");
        add_user("bob");
        let both_log_in =
            || assert_eq!([login("alice", PASSWORD), login("bob", PASSWORD)], ["SUCCESS"; 2]);
        // At boot the older keeps the key. Later, the one that is in use does.
        sh("cd /var/lib/yescrypt; cp -p second.rom copy.rom; cp -p second.seed copy.seed");
        expect("ipcrm --all=shm; yescryptctl rom load", 0, &["Moved ROM second", "loaded already"]);
        both_log_in();
        sh("ipcrm --all=shm; cd /var/lib/yescrypt; rm copy.*; cp -p /tmp/second.rom .
            mv main.rom /tmp; yescryptctl rom load second; mv /tmp/main.rom .");
        expect("yescryptctl rom load main", 0, &["Moved ROM main"]);
        both_log_in();
    });
}

#[test]
fn a_copy_of_a_recipe_shares_its_rom() {
    DEBIAN_12.run(|| {
        site();
        sh("cd /var/lib/yescrypt; cp -p main.rom backup.rom; ipcrm --all=shm");
        expect("yescryptctl rom load", 2, &["backup.seed", "Done: load ROM main"]);
        expect("ipcs -m", 0, &["0x7965730a"]);
        assert_eq!(login("alice", PASSWORD), "SUCCESS");

        write(CONF, "");
        sh("ln -s main.seed /var/lib/yescrypt/spare.seed");
        for copy in ["backup", "spare"] {
            sh(&format!("cd /var/lib/yescrypt; cp -p main.rom {copy}.rom"));
            for command in ["unload main", &format!("unload {copy}"), "remove main --purge"] {
                expect(&format!("yescryptctl rom {command}"), 2, &["alice"]);
            }
            sh(&format!("yescryptctl rom remove {copy}"));
            assert_eq!(login("alice", PASSWORD), "SUCCESS");
        }
    });
}

#[test]
fn a_squatter_who_keeps_coming_back_loses() {
    DEBIAN_12.run(|| {
        let alice = site();
        let _squatter = Background::start(&format!(
            "{} perl -e 'shmget({KEY}, 4096, 01666) while 1'",
            as_user(alice)
        ));
        sh("yescryptctl rom unload --force");
        wait_until("the key is taken", || segment().is_some());
        sh("yescryptctl rom load");
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
    });
}

/// Answers this thread and its children as the kernel does at a cgroup's limit on huge pages.
fn refuse_to_fill_pages() {
    use seccompiler::{SeccompAction, SeccompCondition, SeccompFilter, SeccompRule};
    use seccompiler::{SeccompCmpArgLen::Dword, SeccompCmpOp::Eq};

    let fills = SeccompCondition::new(2, Dword, Eq, libc::MADV_POPULATE_WRITE as u64).unwrap();
    let rules = [(libc::SYS_madvise, vec![SeccompRule::new(vec![fills]).unwrap()])];
    let refuse = SeccompAction::Errno(libc::EFAULT as u32);
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules.into(), SeccompAction::Allow, refuse, architecture);
    let program: seccompiler::BpfProgram = filter.unwrap().try_into().unwrap();
    seccompiler::apply_filter(&program).unwrap();
}

#[test]
fn huge_pages_are_taken_and_returned_and_a_cgroup_is_respected() {
    DEBIAN_12.with_huge_pages().with_cgroups().run(|| {
        let pool = || {
            sh("cd /sys/kernel/mm/hugepages/hugepages-2048kB; cat nr_hugepages \
                nr_overcommit_hugepages | xargs")
        };
        let before = pool();
        // Not a whole number of huge pages.
        sh("yescryptctl rom create main --size 23M");
        expect("yescryptctl rom list", 0, &["huge pages"]);
        write(CONF, "rom = main\nmemory = 32M\n");
        stack("");
        add_user("alice");
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        sh("yescryptctl rom unload --force");
        assert_eq!(pool(), before);

        let load = std::thread::spawn(|| {
            refuse_to_fill_pages();
            expect("yescryptctl rom load", 0, &["too few are free or allowed"]);
        });
        load.join().unwrap();
        expect("yescryptctl rom list", 0, &["small pages"]);
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        assert_eq!(pool(), before);

        let cgroup = Cgroup::with_memory("128M");
        expect(
            &format!("{}; yescryptctl rom create big --size 256M", cgroup.enter()),
            2,
            &["this cgroup can spare"],
        );
    });
}

#[test]
fn removing_refuses_sets_aside_and_purges() {
    DEBIAN_12.run(|| {
        site();
        for command in
            ["rom unload main", "rom remove main", "rom remove main --purge", "key remove main"]
        {
            expect(&format!("yescryptctl {command}"), 2, &["alice", "--force"]);
        }
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        for what in ["rom", "key"] {
            sh(&format!("yescryptctl {what} remove main --force"));
            assert_eq!(login("alice", PASSWORD), "AUTHINFO_UNAVAIL");
            expect("yescryptctl rom remove main --purge", 2, &["alice"]);
            sh(&format!("yescryptctl {what} restore main; yescryptctl rom load"));
            assert_eq!(login("alice", PASSWORD), "SUCCESS");
        }
        sh(r"sed -i '/^alice/s/$/\r/' /etc/shadow");
        expect("yescryptctl key remove main --purge", 2, &["alice"]);
        sh(r"sed -i 's/\r//' /etc/shadow; userdel alice");
        expect("yescryptctl rom remove main", 2, &["new hashes use"]);
        sh(&format!("chmod 666 {CONF}"));
        for what in ["rom", "key"] {
            expect(&format!("yescryptctl {what} remove main --purge"), 2, &["cannot tell"]);
        }
        sh(&format!("chmod 644 {CONF}"));
        write(CONF, "");
        sh("yescryptctl rom remove main; yescryptctl rom remove main --purge; yescryptctl key \
            remove main --purge");
        assert!(segment().is_none() && sh("find /var/lib/yescrypt -type f").is_empty());
    });
}

#[test]
fn an_unmarked_hash_uses_the_oldest_rom_of_its_size() {
    DEBIAN_12.run(|| {
        write("/tmp/seed", "small seed");
        sh("yescryptctl rom create zebra --size 4608K --seed-file /tmp/seed; yescryptctl rom \
            create aardvark --size 4608K");
        stack("");
        add_account(
            "alice",
            "$y$j1659$d1vpCCtESL8g0/FM.Glvj1$.7D2SN0Og2IgN.0jEveiCdLHOOU6PJHvXYug1xN8PO0",
        );
        assert_eq!(login("alice", "rom"), "SUCCESS");
    });
}
