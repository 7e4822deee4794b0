//! `protect --stdin`.

use crate::prelude::*;
use crate::protect::{METHODS, old_hash};

/// Converts `template` with each hash in the place of `@`, and gives the new hashes.
fn convert(template: &str, hashes: &[String]) -> Vec<String> {
    let (before, after) = template.split_once('@').unwrap();
    write("/tmp/in", hashes.iter().map(|hash| template.replace('@', hash)).collect::<String>());
    let count = format!("Converted {} hash(es), and left 0", hashes.len());
    expect("yescryptctl protect --stdin < /tmp/in > /tmp/out", 0, &[&count]);
    let (out, mut new) = (read("/tmp/out"), Vec::new());
    let mut rest = &out[..];
    while !rest.is_empty() {
        rest = rest.strip_prefix(before).unwrap();
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"./$".contains(c)).unwrap();
        new.push(rest[..end].to_owned());
        rest = rest[end..].strip_prefix(after).unwrap();
    }
    new
}

#[test]
fn hashes_are_converted_in_any_text_and_nothing_else_changes() {
    DEBIAN_12.run(|| {
        site();
        let all = METHODS.map(|(_, setting)| old_hash(setting, PASSWORD));
        for (template, hashes) in [
            ("ada:@\n", &all[..]),
            ("\u{feff}ada:{CRYPT}@:1000:1000::/home/ada::\r\n", &all),
            ("ada:{SHA512-CRYPT}@\r", &all[9..11]),
            ("7,\"Lovelace, Ada\",@,$5.00\r\n", &all[3..]),
            ("INSERT INTO users VALUES (7,'caf\u{e9}','@');", &all[3..]),
        ] {
            for new in convert(template, hashes) {
                assert!(new.contains("$KEY."), "{new}");
                sh(&format!("echo '{PASSWORD}' | yescryptctl verify '{new}'"));
            }
            let again =
                "yescryptctl protect --stdin < /tmp/out > /tmp/again; cmp /tmp/out /tmp/again";
            expect(again, 0, &["Converted 0"]);
        }
        let bcrypt = format!("echo 'ada:{{BLF-CRYPT}}{}' | yescryptctl protect --stdin", all[14]);
        expect(&bcrypt, 0, &["ada:{CRYPT}$y$", "1 scheme name"]);
    });
}

#[test]
fn a_dump_on_one_long_line_streams() {
    DEBIAN_12.run(|| {
        site();
        let filler = format!("(1,'{}','@'),", "x".repeat(10_007));
        assert_eq!(convert(&filler, &vec![old_hash("$6$salt", PASSWORD); 400]).len(), 400);

        sh("mkfifo /tmp/pipe; yescryptctl key create other");
        let _filter = Background::start(
            "exec yescryptctl protect --stdin --key other < /tmp/pipe > /tmp/early",
        );
        let _writer = Background::start(&format!(
            "exec > /tmp/pipe; echo '{}'; exec sleep 600",
            cheap_hash()
        ));
        wait_until("a line comes out before the input ends", || {
            attempt("grep KEY /tmp/early").0 == 0
        });
        expect("yescryptctl explain $(cat /tmp/early)", 0, &["known here as other"]);
    });
}

#[test]
fn what_only_looks_like_a_hash_is_left_and_counted() {
    DEBIAN_12.run(|| {
        site();
        let text = "a:$apr1$saltsalt$S3dVXD4Nd8bD9QSq6nLxw/\nb:$6$salt$cutshort\n\
                    3,abJnggxhB/yWI,c\n\
                    d:$argon2id$v=19$m=65536,t=2,p=1$c2FsdA$ZGlnZXN0\n";
        write("/tmp/in", text);
        let lines = ["line 1", "line 2", "line 3", "line 4", "Converted 0 hash(es), and left 4"];
        expect("yescryptctl protect --stdin < /tmp/in > /tmp/out", 1, &lines);
        assert_eq!(read("/tmp/out"), text);
        let start = "{SSHA}YJ8isq5eJEax0jdMqJzouzCZhgVM";
        let cut = format!("[\"{start}\\/Ljeb\"]\nuserPassword: {start}\n /Ljeb\n");
        write("/tmp/cut", &cut);
        let slowly = "(head -n 2 /tmp/cut; sleep 0.3; tail -n 1 /tmp/cut)";
        expect(&format!("{slowly} | yescryptctl protect --stdin > /tmp/out"), 1, &["left 2"]);
        assert_eq!(read("/tmp/out"), cut);
        expect("iconv -t UTF-16 /tmp/in | yescryptctl protect --stdin", 2, &["UTF-16"]);
    });
}
