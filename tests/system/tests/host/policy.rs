//! The configuration: new hashes, rehashing at login, and history.

use crate::prelude::*;

const NEW: &str = "battery staple";

fn set(user: &str, password: &str) -> String {
    pam(user).change(&[password, password]).code()
}

fn kind(user: &str) -> String {
    sh(&format!("yescryptctl audit | awk '$1 == \"{user}\" {{ print $2, $3, $4, $5 }}'"))
}

#[test]
fn the_cost_comes_from_the_file_then_the_argument_then_login_defs() {
    DEBIAN_12.run(|| {
        add_account("alice", "*");
        let params = |arguments: &str| {
            stack(arguments);
            assert_eq!(set("alice", NEW), "SUCCESS");
            field("alice").split('$').nth(2).unwrap().to_owned()
        };
        append("/etc/login.defs", "SHA_CRYPT_MAX_ROUNDS 9\nYESCRYPT_COST_FACTOR 5");
        assert_eq!(params(""), "j9T");
        append("/etc/login.defs", "YESCRYPT_COST_FACTOR\t7\r");
        assert_eq!([params(""), params("rounds=3")], ["jBT", "j7T"]);
        append("/etc/login.defs", "YESCRYPT_COST_FACTOR 65536");
        assert_eq!(params(""), "j9T");
        log::expect_one(&["YESCRYPT_COST_FACTOR must be"]);
        write(CONF, "memory = 2M\ntime = 1\n");
        assert_eq!(params("rounds=3"), "j85/.");
        write(CONF, "memory = 32M\nmax_memory = 16M\n");
        assert_eq!(set("alice", NEW), "AUTHTOK_ERR", "it could never be checked");
    });
}

#[test]
fn portable_users_keep_hashes_that_crypt_can_check() {
    DEBIAN_12.run(|| {
        site();
        assert_eq!(set("root", NEW), "SUCCESS");
        sh(&format!(
            "perl -e 'exit(crypt($ARGV[0], $ARGV[1]) ne $ARGV[1])' '{NEW}' '{}'",
            field("root")
        ));
        assert_eq!([kind("root"), kind("alice")], ["yescrypt 1M - -", "yescrypt 1M main main"]);
    });
}

#[test]
fn a_bad_line_stops_new_hashes_but_no_login() {
    DEBIAN_12.run(|| {
        site();
        let (good, shadow) = (read(CONF), read("/etc/shadow"));
        for bad in [
            "rmo = main",
            "memory = lots",
            "memory = 16",
            "rehash = maybe",
            "key main",
            "rom = ../x",
            "time = -1",
            &"#".repeat(70_000),
        ] {
            write(CONF, format!("{good}{bad}\n"));
            assert_eq!(login("alice", PASSWORD), "SUCCESS");
            let report = pam("alice").change(&[NEW, NEW]).run();
            assert!(
                codes(&report) == "AUTHTOK_ERR" && report.concat().contains(CONF),
                "{report:?}"
            );
            assert_eq!(read("/etc/shadow"), shadow);
            expect("yescryptctl status", 1, &[CONF]);
        }
        write(CONF, "\u{feff}ROM\t=\t\"Main\"\r\nKey='main' # ours\r\nmemory = 2 MiB\r\n");
        assert_eq!(
            (set("alice", NEW), kind("alice")),
            ("SUCCESS".into(), "yescrypt 2M main main".into())
        );
        sh(&format!("chmod 666 {CONF}"));
        assert_eq!([login("alice", NEW), set("alice", NEW)], ["SUCCESS", "AUTHTOK_ERR"]);
        sh(&format!("ln -sf /not/mounted {CONF}"));
        assert_eq!([login("alice", NEW), set("alice", NEW)], ["SUCCESS", "AUTHTOK_ERR"]);
        expect("yescryptctl status", 1, &["links to a missing file"]);
    });
}

#[test]
fn a_login_moves_an_old_hash_to_the_policy() {
    BOTH_DEBIANS.run(|| {
        site();
        let uid = add_account("old", &hash("$6$saltsalt", PASSWORD));
        sh("chage -d 20000 old");
        let before = read("/etc/shadow");
        assert_eq!(login("old", PASSWORD), "SUCCESS");
        append(CONF, "rehash = yes");
        assert_eq!(login("old", "wrong"), "AUTH_ERR");
        assert_eq!(host(&format!("user {uid}")).pam("old").auth(PASSWORD).code(), "SUCCESS");
        assert_eq!(host("groups 42; uid 1234 1234").pam("old").auth(PASSWORD).code(), "SUCCESS");
        assert_eq!(read("/etc/shadow"), before, "only root's right password causes a write");

        let old = field("old");
        assert_eq!(login("old", PASSWORD), "SUCCESS");
        assert_eq!(kind("old"), "yescrypt 1M main main");
        assert_eq!(read("/etc/shadow"), before.replace(&old, &field("old")), "the date stays");
        let moved = field("old");
        assert_eq!((login("old", PASSWORD), field("old")), ("SUCCESS".into(), moved));
    });
}

#[test]
fn yes_never_weakens_a_hash_and_exact_is_the_way_back() {
    DEBIAN_12.run(|| {
        site();
        add_account("costly", &hash("$y$j8T$LdJMENpBABJJ3hIHjB1Bi.", PASSWORD));
        sh("yescryptctl rom create next --size 9M");
        for (policy, user, expected) in [
            ("rehash = yes\nrom = main\nkey = main\nmemory = 1M", "costly", "8M main main"),
            ("rehash = yes\nkey = main\nmemory = 4M", "alice", "1M main main"),
            ("rehash = yes\nrom = main\nmemory = 4M", "alice", "1M main main"),
            (
                "rehash = yes\nrom = main\nkey = main\nmemory = 2M\nportable_users = alice",
                "alice",
                "1M main main",
            ),
            ("rehash = yes\nrom = main\nkey = main\nmemory = 2M", "alice", "2M main main"),
            ("rehash = yes\nrom = next\nkey = main\nmemory = 1M", "alice", "2304K next main"),
            ("rehash = exact\nmemory = 1M", "alice", "1M - -"),
        ] {
            write(CONF, policy);
            assert_eq!([login(user, PASSWORD), login(user, PASSWORD)], ["SUCCESS"; 2]);
            assert_eq!(kind(user), format!("yescrypt {expected}"), "{policy}");
        }
    });
}

#[test]
fn a_password_that_may_have_been_cut_short_is_not_rehashed() {
    DEBIAN_12.run(|| {
        site();
        append(CONF, "rehash = yes");
        let des = |password: &str| sh(&format!("perl -e 'print crypt(\"{password}\", \"ab\")'"));
        let long = "x".repeat(72);
        for (user, old, typed, moves) in [
            ("des8", des("12345678"), "12345678 and a slip".into(), false),
            ("des7", des("1234567"), "1234567".into(), true),
            (
                "bcrypt72",
                hash("$2b$04$abcdefghijklmnopqrstuu", &long),
                format!("{long}slip"),
                false,
            ),
            ("bcrypt71", hash("$2b$04$abcdefghijklmnopqrstuu", &long[1..]), long[1..].into(), true),
        ] {
            add_account(user, &old);
            assert_eq!(login(user, &typed), "SUCCESS");
            assert_eq!(field(user) != old, moves, "{user}");
        }
    });
}

#[test]
fn a_rehash_that_cannot_happen_only_logs() {
    DEBIAN_12.run(|| {
        site();
        append(CONF, "rehash = yes");
        for (index, setting) in
            ["$1$saltsalt", "$5$saltsalt", "$6$saltsalt", "$2b$04$abcdefghijklmnopqrstuu"]
                .into_iter()
                .enumerate()
        {
            add_account(&format!("old{index}"), &hash(setting, PASSWORD));
        }
        let before = read("/etc/shadow");
        let still_logs_in = |user: &str, cause: &str| {
            log::take();
            assert_eq!(pam(user).auth(PASSWORD).account().code(), "SUCCESS SUCCESS");
            log::expect_one(&["did not rehash", cause]);
            assert_eq!(read("/etc/shadow"), before);
        };
        let lock = yescrypt_core::accounts::lock::AccountLock::take(Default::default()).unwrap();
        still_logs_in("old0", "locked");
        drop(lock);
        sh("mount --bind -o ro /etc /etc");
        (0..4).for_each(|index| still_logs_in(&format!("old{index}"), "Read-only"));
        sh("umount /etc; yescryptctl rom unload --force");
        still_logs_in("old0", "not loaded");
    });
}

#[test]
fn a_rehash_names_the_backup_that_keeps_the_old_hash() {
    DEBIAN_12.run(|| {
        site();
        append(CONF, "rehash = yes");
        let old = hash("$1$saltsalt", PASSWORD);
        add_account("bob", &old);
        write("/etc/passwd-", format!("bob:{old}:7:7:::\n"));
        sh("cp /etc/shadow /etc/shadow-; mount --bind /etc/shadow- /etc/shadow-");
        log::take();
        assert_eq!(login("bob", PASSWORD), "SUCCESS");
        let said = log::take().join("\n");
        assert!(field("bob").contains("$KEY.") && read("/etc/shadow-").contains(&old));
        for words in ["rehashed the password of bob", "/etc/shadow- may keep", "mount point"] {
            assert!(said.contains(words), "{said}");
        }
        assert!(!said.contains("did not rehash"), "{said}");
        assert!(read("/etc/passwd-").contains(&field("bob")));
    });
}

#[test]
fn history_works_with_a_rom_and_a_key() {
    DEBIAN_12.run(|| {
        site();
        stack("remember=2");
        let uid = add_account("bob", &hash("$1$saltsalt", "first one"));
        write("/etc/security/opasswd", "# kept\ncarol:7:1:$1$x$y\n");
        let change = |old: &str, new: &str| {
            host(&format!("uid {uid} 0")).pam("bob").change(&[old, new, new]).run().concat()
        };
        let refused = |old: &str, new: &str| change(old, new).contains("already used");
        assert!(!refused("first one", "second one") && refused("second one", "first one"));
        assert!(
            !refused("second one", "third one")
                && refused("third one", "first one")
                && refused("third one", "second one")
        );
        assert!(!refused("third one", "fourth one") && !refused("fourth one", "first one"));
        let history = read("/etc/security/opasswd");
        assert!(
            history.starts_with(&format!("# kept\ncarol:7:1:$1$x$y\nbob:{uid}:2:"))
                && history.matches("$KEY.").count() == 2,
            "{history}"
        );

        // A rotation carries the history along, and one that needs what is gone blocks nobody.
        sh("yescryptctl key create next; yescryptctl key apply next --force; \
             yescryptctl key remove main");
        assert!(refused("first one", "fourth one"));
        write(CONF, "memory = 1M");
        assert_eq!(set("bob", "fifth one"), "SUCCESS");
        sh("userdel alice");
        expect("yescryptctl rom unload main", 2, &["history", "bob", "rom remove main"]);
        expect("yescryptctl rom remove main", 0, &["can reuse", "bob"]);
        assert!(change("fifth one", "sixth one").ends_with("SUCCESS"));
    });
}
