//! Writing shadow: what is kept, what can go wrong, and other writers.

use std::sync::atomic::{AtomicBool, Ordering};

use yescrypt_core::accounts::lock::AccountLock;

use crate::prelude::*;

const NEW: &str = "battery staple";

fn change() -> Script {
    pam("alice").change(&[NEW, NEW])
}

#[test]
fn the_file_keeps_its_metadata_and_every_other_byte() {
    DEBIAN_12.run(|| {
        site();
        let odd = [
            b"# caf\xe9\r\n\n+::::::::\nalice:broken\nalice2:x:1:2:3:4:::\n  \t\n",
            read("/etc/shadow").as_bytes(),
            b"no new line",
        ]
        .concat();
        write("/etc/shadow", &odd);
        sh("setfattr -n trusted.label -v kept /etc/shadow; chown root:42 /etc/shadow; \
             chmod 440 /etc/shadow; setfacl -d -m u:nobody:r /etc");
        sh("ln -s /tmp/victim /etc/.shadow.yescrypt-0000000000000000; echo stale > /etc/nshadow");
        let metadata =
            || sh("stat -c '%u:%g %a' /etc/shadow; getfattr --absolute-names -d -m - /etc/shadow");
        let hash = || sh("grep -a '^alice:[$]' /etc/shadow | cut -d: -f2");
        let (before, old) = (metadata(), hash());
        for umask in ["0", "777"] {
            let report = host(&format!("umask {umask}; gid 7 7"))
                .then(&change().steps())
                .run_under("exec strace -f -y -o /tmp/trace -e fsync,rename");
            assert_eq!((codes(&report), metadata()), ("SUCCESS".into(), before.clone()));
        }
        let at = odd.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
        assert_eq!(
            std::fs::read("/etc/shadow").unwrap(),
            [&odd[..at], hash().as_bytes(), &odd[at + old.len()..]].concat()
        );
        assert_eq!(login("alice", NEW), "SUCCESS");
        sh("test ! -e /tmp/victim; test -z \"$(ls -A /etc | grep yescrypt-)\"");
        let order = sh(
            r"grep -oE 'fsync\([0-9]+</etc(/.shadow.yes|>)|rename' /tmp/trace | tr -d 0-9 | xargs",
        );
        assert_eq!(order, "fsync(</etc/.shadow.yes rename fsync(</etc>");
    });
}

#[test]
fn a_reset_lands_in_the_line_that_logins_read() {
    DEBIAN_12.run(|| {
        site();
        let (old, others) = (field("alice"), sh("grep -v ^alice: /etc/shadow"));
        for dates in [
            "1:0:",
            "1:0:9",
            "1:0:9:7:",
            "1:0:9:7::",
            "1:0:9:7:-1:-1:",
            "1:0:9999999999:7:::",
            "1:0:9:7:::18446744073709551615",
            "1:0:9:7:::\r",
        ] {
            write("/etc/shadow", format!("{others}\nalice:{old}:{dates}\n"));
            assert_eq!(codes(&change().run()), "SUCCESS", "{dates}");
            assert_eq!(
                [login("alice", NEW), login("alice", PASSWORD)],
                ["SUCCESS", "AUTH_ERR"],
                "{dates}"
            );
        }
        sh(r"sed -i 's/\r//' /etc/shadow");
        assert_eq!(
            [login("alice", NEW), login("alice", PASSWORD)],
            ["SUCCESS", "AUTH_ERR"],
            "once repaired"
        );
    });
}

#[test]
fn an_unwritable_file_stays_whole_and_the_user_is_told_why() {
    DEBIAN_12.run(|| {
        site();
        append("/etc/shadow", &"# padding\n".repeat(1000));
        let before = read("/etc/shadow");
        let full = "cp -a /etc /tmp/etc; mount -t tmpfs -o size=20M tmpfs /etc; cp -a \
             /tmp/etc/. /etc; cat /dev/zero > /etc/filler || true";
        for (harm, limits, mend, cause) in [
            ("mount --bind -o ro /etc /etc", "", "umount /etc", "remount it read-write"),
            ("mount --bind /etc/shadow /etc/shadow", "", "umount /etc/shadow", "mount point"),
            (full, "", "umount /etc", "free some space"),
            ("true", "limit fsize 1024 1024", "true", "file size limit"),
        ] {
            sh(harm);
            let report = host(limits)
                .then(&change().steps())
                .run_under("exec setpriv --bounding-set=-sys_resource");
            assert!(
                codes(&report) == "AUTHTOK_ERR" && report.concat().contains(cause),
                "{report:?}"
            );
            assert!(read("/etc/shadow") == before && !sh("ls -A /etc").contains("yescrypt-"));
            sh(mend);
        }
        assert_eq!(change().code(), "SUCCESS");
    });
}

#[test]
fn a_busy_lock_fails_with_a_message() {
    DEBIAN_12.run(|| {
        site();
        let _lock = AccountLock::take(Default::default()).unwrap();
        assert_eq!(attempt("timeout 1 usermod -c x alice").0, 124, "it is shadow-utils' lock");
        let report = change().run();
        assert!(
            codes(&report) == "AUTHTOK_LOCK_BUSY" && report.concat().contains("holds the lock"),
            "{report:?}"
        );
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
    });
}

/// Runs `meanwhile` after a helper has done its hashing and before it has the lock.
fn overtaking(request: &[u8], meanwhile: &str) -> Option<Reply> {
    let mut helper = raw::Helper::start(
        "exec strace -o /tmp/trace -P /etc/.pwd.lock -e inject=openat:delay_enter=100s:when=1",
    )
    .send(request);
    wait_until("it goes for the lock", || {
        std::fs::read_to_string("/tmp/trace").is_ok_and(|trace| trace.contains("pwd.lock"))
    });
    sh(meanwhile);
    // The helper goes on once strace has gone.
    helper.child.kill().unwrap();
    let reply = helper.finish();
    sh("rm /tmp/trace");
    reply
}

#[test]
fn the_entry_and_the_policy_are_checked_again_under_the_lock() {
    DEBIAN_12.run(|| {
        site();
        assert_eq!(
            overtaking(&raw::change("alice", Some(PASSWORD), NEW), "passwd -l alice"),
            Some(Reply::Mismatch)
        );
        assert!(field("alice").starts_with('!'));
        sh("yescryptctl key create next");
        assert_eq!(
            overtaking(&raw::change("alice", None, NEW), "yescryptctl key apply next --force"),
            Some(Reply::Changed)
        );
        expect("yescryptctl audit | grep alice", 0, &["next"]);

        append(CONF, "rehash = yes");
        add_account("old", &cheap_hash());
        assert_eq!(overtaking(&raw::verify("old", PASSWORD), "passwd -l old"), MATCH);
        assert_eq!(field("old"), format!("!{}", cheap_hash()));
    });
}

#[test]
fn a_thousand_changes_race_the_shadow_tools() {
    DEBIAN_12.run(|| {
        site();
        write(CONF, "rom = main\nkey = main\nmemory = 64K\n");
        let users = ["user0", "user1", "user2", "user3"];
        users.iter().chain(&["batch", "victim"]).for_each(|user| _ = add_user(user));
        let done = AtomicBool::new(false);
        let until_done = |step: &dyn Fn(usize)| {
            (0..).take_while(|_| !done.load(Ordering::Relaxed)).map(step).count()
        };
        std::thread::scope(|scope| {
            // Each change gives the password of the one before, so a lost one fails the next.
            let changers = users.map(|user| {
                scope.spawn(move || {
                    let password = |round: usize| {
                        if round == 0 { PASSWORD.into() } else { format!("password {round}") }
                    };
                    for round in 0..250 {
                        assert_eq!(
                            ask(
                                "exec",
                                &raw::change(user, Some(&password(round)), &password(round + 1))
                            ),
                            Some(Reply::Changed)
                        );
                    }
                })
            });
            let added =
                scope.spawn(|| until_done(&|round| drop(sh(&format!("useradd new{round}")))));
            scope.spawn(|| {
                until_done(&|round| {
                    sh(&format!("echo 'batch:$6$salt$round{round}' | chpasswd -e; sleep 0.02"));
                    assert_eq!(field("batch"), format!("$6$salt$round{round}"));
                })
            });
            scope.spawn(|| {
                until_done(&|_| drop(ask("exec", &raw::change("victim", Some(PASSWORD), PASSWORD))))
            });
            scope.spawn(|| {
                until_done(&|_| {
                    sh("passwd -l victim; sleep 0.05");
                    assert!(field("victim").starts_with('!'), "a lock was undone");
                    sh("passwd -u victim; sleep 0.05");
                })
            });
            let results = changers.map(|changer| changer.join());
            done.store(true, Ordering::Relaxed);
            assert!(results.iter().all(Result::is_ok));
            let added = added.join().unwrap();
            assert!(
                added > 10 && (0..added).all(|round| field(&format!("new{round}")) == "!"),
                "{added}"
            );
        });
        users.iter().for_each(|user| assert_eq!(login(user, "password 250"), "SUCCESS"));
    });
}

#[test]
fn the_shadow_tools_accept_every_kind_of_hash_that_we_write() {
    BOTH_DEBIANS.run(|| {
        site();
        for policy in ["", "rom = main", "key = main", "rom = main\nkey = main\ntime = 2"] {
            write(CONF, format!("memory = 1M\n{policy}"));
            let stored = hash("", PASSWORD);
            // From shadow 4.19 on, newer than these hosts', chpasswd takes only crypt(5)'s form.
            let fields: Vec<_> = stored.strip_prefix("$y$").unwrap().split('$').collect();
            let plain =
                fields.concat().chars().all(|c| c.is_ascii_alphanumeric() || "./".contains(c));
            let lengths: Vec<_> = fields.iter().map(|field| field.len()).collect();
            assert!(plain && matches!(lengths[..], [(1..), 1..=86, 43]), "{stored}");
            sh(&format!("echo 'alice:{stored}' | chpasswd -e; passwd -l alice"));
            assert_eq!(login("alice", PASSWORD), "AUTH_ERR");
            expect("passwd -u alice; passwd -S alice", 0, &["alice P"]);
            assert!(!attempt("pwck -r").1.contains("alice"));
            assert_eq!((field("alice"), login("alice", PASSWORD)), (stored, "SUCCESS".into()));
        }
    });
}
