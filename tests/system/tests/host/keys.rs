//! Keys, and carrying secrets to a backup.

use crate::prelude::*;

const FILES: &str = "cat /etc/shadow /etc/shadow- /etc/security/opasswd /etc/passwd";
const HEX: &str = "0102030405060708090a0b0c0d0e0f101112131415161718191a1b1cff804020";
const BARE: &str = "$y$j1/$.2U.1EE/4Q.07ck0AoU1D.$IcpeDWc/CcQKXilg3Xt81VqI9qAd2CYRuuvUNYXy708";
const MARKED: &str =
    "$y$j1/$KEY.sbYNp3FxA/eUDlA6TXr6BV9xk9qJx/$kRV3cc5w/JIcZGk04fyQngPiyIiBpLUIrKQu3I12dM.";

#[test]
fn apply_rotate_and_take_off() {
    DEBIAN_12.run(|| {
        site();
        write(CONF, "# ours\nrom = main\nmemory = 1M\n");
        sh(&format!(
            "usermod -p '{}' alice; usermod -p '{}' root",
            hash("", PASSWORD),
            cheap_hash()
        ));
        add_account("plain", &cheap_hash());
        add_account("locked", &format!("!{}", cheap_hash()));
        add_account("old", &hash("$6$saltsalt", PASSWORD));
        add_account("short", &hash("$y$j75$salt", PASSWORD));
        append("/etc/passwd", &format!("inpasswd:{}:2000:2000::/:/bin/sh", cheap_hash()));
        write(
            "/etc/security/opasswd",
            format!("plain:1:2:{0},$1$x$y\nroot:0:1:{0}\n", cheap_hash()),
        );
        let original = sh(FILES);
        let everyone_logs_in = || {
            ["root", "alice", "plain", "old", "short", "inpasswd"]
                .iter()
                .for_each(|user| assert_eq!(login(user, PASSWORD), "SUCCESS"))
        };

        expect("yescryptctl key apply main", 2, &["pam_unix", "common-auth"]);
        sh("yescryptctl enable; yescryptctl key create next");
        expect(
            "yescryptctl key apply main --dry-run",
            0,
            &["Would convert hashes: 3 in /etc/shadow,"],
        );
        expect("yescryptctl key apply typo", 2, &["no key named typo"]);
        assert_eq!(sh(FILES), original);

        for name in ["main", "next"] {
            expect(
                &format!("yescryptctl key apply {name}"),
                0,
                &["next login): old", "55 bytes can go under a key): short"],
            );
            let id = sh(&format!("yescryptctl key list | awk '$1 == \"{name}\" {{ print $2 }}'"));
            assert_eq!(sh(FILES).matches(&format!("$KEY.{id}")).count(), 8);
            assert!(field("locked").starts_with("!$y$") && field("root") == cheap_hash());
            assert_eq!(read(CONF), format!("# ours\nrom = main\nmemory = 1M\nkey = {name}\n"));
            everyone_logs_in();
            expect(&format!("yescryptctl key apply {name}"), 0, &["No hash had to be"]);
        }
        sh("mv /var/lib/yescrypt/next.key /tmp");
        expect("yescryptctl key apply --none", 1, &["No hash could be", "this host lacks"]);
        sh("mv /tmp/next.key /var/lib/yescrypt; yescryptctl key apply --none");
        assert_eq!(sh(FILES), original);
        everyone_logs_in();

        append("/etc/shadow", &format!("cut:{}\r", cheap_hash()));
        expect("yescryptctl key apply main; grep ^cut: /etc/shadow", 0, &["$KEY."]);

        // After a lost key and a reset, only the backup has a hash that needs it.
        append("/etc/shadow-", &format!("reset:{MARKED}:1::::::"));
        expect(
            "yescryptctl key apply main",
            0,
            &["in /etc/shadow-: it needs key", "lacks): reset"],
        );
        // A key that is only unreadable is not gone, and blocks the changes whose history needs it.
        sh("chmod 666 /var/lib/yescrypt/next.key");
        expect("yescryptctl key apply main", 1, &["next.key", "chmod"]);
    });
}

#[test]
fn hashes_kept_elsewhere_go_through_stdin() {
    DEBIAN_12.run(|| {
        write("/tmp/key", format!("\u{feff}{}\r\n", HEX.to_uppercase()));
        sh("yescryptctl key create site --key-file /tmp/key");
        expect("yescryptctl key create twin --key-file /tmp/key", 2, &["same key as site"]);
        let unmarked = MARKED.replace("KEY.sbYNp3Fx", "");
        let document = |hash: &str| {
            format!("# a list\r\n{{CRYPT}}{hash}\r\n!{hash}\n\"{hash}\"\nyescrypt{hash}")
        };
        for (options, from, to) in [
            ("site", BARE, MARKED),
            ("site", MARKED, MARKED),
            ("--none", MARKED, BARE),
            ("site --unmarked", BARE, &unmarked),
            ("--to-key-file /tmp/key", MARKED, &unmarked),
            ("site --from-key-file /tmp/key", &unmarked, MARKED),
            ("--none --from-key-file /tmp/key", &unmarked, BARE),
        ] {
            write("/tmp/in", document(from));
            sh(&format!("yescryptctl key apply --stdin {options} < /tmp/in > /tmp/out"));
            assert_eq!(read("/tmp/out"), document(to), "{options}");
        }
        write("/tmp/in", format!("{}\n$y$broken$\n{BARE}\n", MARKED.replace("sbYN", "AAAA")));
        expect(
            "yescryptctl key apply --stdin site < /tmp/in > /tmp/out",
            1,
            &["line 1", "lacks", "line 2"],
        );
        assert_eq!(read("/tmp/out"), read("/tmp/in").replace(BARE, MARKED));
        assert!(!read(CONF).contains("\nkey"));
    });
}

#[test]
fn an_export_restores_a_site_and_damage_is_found() {
    DEBIAN_12.run(|| {
        site();
        expect("yescryptctl export /root/backup; stat -c %a /root/backup", 0, &["600"]);
        expect("yescryptctl export /root/backup", 2, &["exists"]);
        Terminal::run("yescryptctl export").see("name a file").exits(2);
        let (good, stored) = (read("/root/backup"), sh("cat /var/lib/yescrypt/main.*"));
        assert_eq!(sh("yescryptctl export > /tmp/copy; stat -c %a /tmp/copy"), "600");
        assert_eq!(read("/tmp/copy"), good);
        sh("yescryptctl rom unload --force; rm -r /var/lib/yescrypt");

        let at = good.find("seed = ").unwrap() + 7;
        let flipped = format!(
            "{}{}{}",
            &good[..at],
            if &good[at..=at] == "0" { 1 } else { 0 },
            &good[at + 1..]
        );
        for (damaged, cause) in [
            (&flipped[..], "checksum"),
            (&good[..at], "incomplete"),
            ("", "no export"),
            (&good.replace("format = 1", "format = 9"), "format 9"),
        ] {
            write("/tmp/damaged", damaged);
            expect("yescryptctl import /tmp/damaged", 2, &[cause]);
        }
        expect(
            "yescryptctl import --dry-run /root/backup; test ! -e /var/lib/yescrypt",
            0,
            &["Would add key main"],
        );
        sh("yescryptctl key create main");
        expect("yescryptctl import /root/backup", 2, &["different key named main"]);
        sh("chmod g+w /var/lib/yescrypt/main.key");
        expect("yescryptctl import /root/backup", 2, &["different key named main"]);
        sh("chmod g-w /var/lib/yescrypt/main.key");
        expect("yescryptctl import --prefix old- --dry-run /root/backup", 0, &["add key old-main"]);
        assert_eq!(
            sh("yescryptctl key remove main --purge --force; ls /var/lib/yescrypt | wc -l")
                .lines()
                .last(),
            Some("0")
        );

        write("/tmp/mailed", format!("\u{feff}{}", good.replace('\n', " \r\n  ")));
        sh("yescryptctl import < /tmp/mailed; yescryptctl rom load");
        assert_eq!(
            (sh("cat /var/lib/yescrypt/main.*"), login("alice", PASSWORD)),
            (stored, "SUCCESS".into())
        );
        expect(
            "yescryptctl import /root/backup",
            0,
            &["ROM main is here already", "key main is here already"],
        );
    });
}

#[test]
fn a_groups_export_has_the_roms_and_only_its_keys() {
    DEBIAN_12.run(|| {
        site();
        sh("groupadd web; yescryptctl key create mail --group mail
            yescryptctl key create web --group web
            yescryptctl key create web-next --group web --standby
            sed -i 's/^key = ./key = x/' /var/lib/yescrypt/mail.key");
        let names = |options: &str| {
            sh(&format!("yescryptctl export {options} 2>/dev/null | grep _name | xargs"))
        };
        let expected = "rom_name = main key_name = web key_name = web-next";
        assert_eq!(names("--group web"), expected);
        expect("yescryptctl export --group web --group mail /run/e", 2, &["mail.key"]);
        expect("yescryptctl export --group wbe /run/e", 2, &["group wbe has no key"]);
        sh("truncate -s 0 /var/lib/yescrypt/web-next.key");
        expect("yescryptctl export --group web /run/e", 2, &["incomplete", "web-next.key"]);
        // The site's key has still not been backed up.
        expect("yescryptctl seal --with external", 2, &["no export is known", "key main,"]);
    });
}

#[test]
fn the_lists_do_not_count_hashes_that_they_cannot_see() {
    DEBIAN_12.run(|| {
        site();
        assert!(!sh("yescryptctl rom list 2>&1; yescryptctl key list 2>&1").contains("cannot see"));
        sh("groupadd web; yescryptctl key create web --group web
            yescryptctl rom create old --size 8M");
        for (what, name) in [("key", "web"), ("rom", "old")] {
            let hint = ["cannot see", "audit --stdin"];
            let table = expect(&format!("yescryptctl {what} list"), 0, &hint);
            assert!(table.lines().any(|row| row.starts_with(name) && row.contains("unknown")));
            let json = sh(&format!("yescryptctl {what} list --json"));
            assert!(json.contains(r#""accounts": null"#) && json.contains(r#""accounts": 1"#));
            expect(&format!("yescryptctl {what} remove {name}"), 2, &hint);
        }
    });
}

#[test]
fn an_import_reads_each_file_only_a_few_times() {
    DEBIAN_12.run(|| {
        sh("for n in $(seq 40); do yescryptctl key create k$n; done; yescryptctl export /run/e");
        let calls = |keys: usize| -> usize {
            sh(&format!(
                "rm -r /var/lib/yescrypt; yescryptctl import /run/e
                 for n in $(seq {} 40); do rm /var/lib/yescrypt/k$n.key; done
                 yescryptctl export /run/{keys}; rm -r /var/lib/yescrypt
                 strace -fo /tmp/calls -e trace=%file,getdents64 yescryptctl import /run/{keys}",
                keys + 1
            ));
            read("/tmp/calls").lines().count()
        };
        let [few, more, most] = [10, 25, 40].map(calls);
        assert!(most - more <= more - few + 10, "{few}, {more} and {most} calls");
    });
}
