//! The hashes of web frameworks and mail servers, through the tool, the service and the plug-ins.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use system_tests::application::{MODULE, add_group, join, member, slapd};
use yescrypt_client::{Client, SOCKET};

use crate::prelude::*;
use crate::varlink::serving;

/// Each line's method, password and hash.
fn vectors() -> Vec<[&'static str; 3]> {
    let lines = include_str!("../../../vectors/web.tsv").lines();
    lines.map(|line| line.split('\t').skip(1).collect::<Vec<_>>().try_into().unwrap()).collect()
}

/// The first hash of [`PASSWORD`] that starts with `prefix`.
fn vector(prefix: &str) -> &'static str {
    vectors().into_iter().find(|line| line[2].starts_with(prefix)).unwrap()[2]
}

/// The answer's parameters, or its error and cause as text.
fn call(method: &str, parameters: Value) -> Result<Value, String> {
    let mut stream = UnixStream::connect(SOCKET).unwrap();
    let method = format!("yescrypt.Passwords.{method}");
    write!(stream, "{}\0", json!({ "method": method, "parameters": parameters })).unwrap();
    let mut bytes = Vec::new();
    BufReader::new(stream).read_until(0, &mut bytes).unwrap();
    let answer: Value = serde_json::from_slice(bytes.strip_suffix(b"\0").unwrap()).unwrap();
    if answer["error"].is_null() {
        Ok(answer["parameters"].clone())
    } else {
        Err(answer.to_string())
    }
}

fn protect(old: &str) -> Result<String, String> {
    Ok(call("Protect", json!({ "hash": old }))?["hash"].as_str().unwrap().into())
}

fn needs_rehash(hash: &str) -> bool {
    call("NeedsRehash", json!({ "hash": hash })).unwrap()["needed"].as_bool().unwrap()
}

fn matches(password: &str, hash: &str) -> bool {
    Client::new().matches(password.as_bytes(), hash).unwrap()
}

fn new_hash(password: &str, hash: &str) -> Option<String> {
    let verdict = Client::new().verify(password.as_bytes(), Some(hash)).unwrap();
    assert!(verdict.matches);
    verdict.new_hash
}

fn explained(hash: &str) -> Value {
    serde_json::from_str(&sh(&format!("yescryptctl explain --json '{hash}'"))).unwrap()
}

#[test]
fn every_web_format_is_wrapped_checked_rotated_and_put_back() {
    DEBIAN_12.run(|| {
        let _service = serving("");
        let mut olds = vectors();
        olds.retain(|line| line[1].is_ascii());
        let spring = vector("bcrypt$").replace("bcrypt$", "{bcrypt}");
        olds.push(["bcrypt", PASSWORD, &spring]);
        olds.push(["md5", PASSWORD, "3cb4e732631f47e6eb961f34554b7cde"]);
        let lines: String = olds.iter().map(|line| format!("{}\n", line[2])).collect();
        write("/tmp/old", &lines);
        let count = format!("{} converted", olds.len());

        let audit = "yescryptctl audit --stdin --json --bare md5";
        expect(&format!("{audit} </tmp/old"), 0, &["\"pbkdf2-sha256\"", "\"protected\": 0"]);
        let protect = "yescryptctl protect --stdin --bare md5";
        expect(&format!("{protect} --key web </tmp/old >/tmp/first"), 0, &[&count]);
        expect(&format!("{protect} --key web </tmp/first"), 0, &["0 converted"]);
        expect(&format!("{audit} --check </tmp/first"), 0, &["\"wraps-argon2id\""]);
        sh("yescryptctl key create second --group web");
        expect("yescryptctl key apply second --stdin </tmp/first >/tmp/second", 0, &[&count]);
        expect("yescryptctl key apply --none --stdin </tmp/second", 1, &["0 converted"]);
        sh("yescryptctl key remove web --force");

        let rotated = read("/tmp/second");
        let (mut entries, mut preloaded) = (Vec::new(), String::new());
        for ([method, password, old], new) in olds.iter().zip(rotated.lines()) {
            assert_eq!(explained(new)["wraps"], *method, "{old}");
            assert!(!matches(old, new), "{old}");
            let renewed = new_hash(password, new).unwrap();
            assert!(matches(password, &renewed) && !needs_rehash(&renewed), "{old}");
            match new.find("$y$").unwrap() {
                0 => preloaded += &format!("{password}\t{new}\n"),
                _ if new.starts_with("{CRYPT}") => {
                    entries.push((entries.len().to_string(), new.into()))
                }
                _ => assert!(new.starts_with("yescrypt$y$") && new.len() <= 128, "{new}"),
            }
        }
        assert_eq!(explained(vector("$P$"))["method"], "phpass");
        let first = rotated.lines().next().unwrap();
        expect(&format!("echo '{PASSWORD}' | yescryptctl verify '{first}'"), 0, &["match"]);

        write("/tmp/pairs", preloaded);
        let check = r#"chomp; ($p, $h) = split /\t/; crypt($p, $h) eq $h or die $h"#;
        let preload = "env LD_PRELOAD=/usr/lib/yescrypt/crypt.so";
        sh(&format!("{} {preload} perl -ne '{check}' </tmp/pairs", member("web")));
        sh("usermod -aG web openldap");
        let _slapd = slapd(389, MODULE, &entries);
        for (user, _) in &entries {
            sh(&format!(
                "ldapwhoami -x -H ldap://127.0.0.1 -D uid={user},dc=example -w '{PASSWORD}'"
            ));
        }

        expect(&format!("{protect} --undo /tmp/old </tmp/second >/tmp/back"), 0, &[&count]);
        assert_eq!(read("/tmp/back"), lines);
    });
}

#[test]
fn stored_packed_wrappings_still_open() {
    DEBIAN_12.run(|| {
        write("/tmp/export", include_str!("../../../formats/1/export"));
        sh("yescryptctl import </tmp/export; yescryptctl rom load main");
        let rows = include_str!("../../../formats/3/packed.tsv").lines().skip(1);
        assert!(rows.clone().count() > 10);
        for row in rows {
            let [password, _old, packed] = row.split('\t').collect::<Vec<_>>()[..] else {
                panic!()
            };
            sh(&format!("echo '{password}' | yescryptctl verify '{packed}'"));
        }
    });
}

#[test]
fn no_login_and_no_site_key_takes_a_packed_wrapping() {
    DEBIAN_12.run(|| {
        let _service = serving("");
        let old = vector("$apr1$");
        let cause = "only an application's key";
        expect(&format!("echo '{old}' | yescryptctl protect --stdin --key main"), 1, &[old, cause]);
        // The helper reads the hash as an earlier release does.
        let (wrapped, digest) = (protect(old).unwrap(), old.rsplit('$').next().unwrap());
        add_account("bob", &wrapped);
        for typed in [PASSWORD, old, digest] {
            assert_eq!(login("bob", typed), "AUTH_ERR");
            assert_eq!(matches(typed, &wrapped), typed == PASSWORD);
        }
        let outer = json!({ "password": format!("\0\n{digest}"), "hash": wrapped });
        assert!(call("Verify", outer).unwrap_err().contains("NUL"));
    });
}

#[test]
fn a_hash_of_an_unknown_kind_is_never_taken_for_clear_text() {
    DEBIAN_12.run(|| {
        site();
        let hex = "0123456789abcdef".repeat(4);
        let hashes = [
            format!(":pbkdf2:sha512:30000:64:c2FsdA==:{hex}"),
            format!("pbkdf2:sha224:1000$salt${hex}"),
            format!("pbkdf2:sha256$salt${hex}"),
            format!("scrypt:32768:8:1$salt${hex}"),
            format!(r#"{{"value":"{hex}","salt":"c2FsdA=="}}"#),
            format!("AQAAAAEAACcQAAAAE{hex}w=="),
            hex,
        ];
        write("/tmp/old", hashes.join("\n") + "\nmd5$hunter2\n");
        let protect =
            "yescryptctl protect --stdin --key main --bare plain --format lines </tmp/old";
        expect(protect, 1, &["1 converted", "7 left"]);
    });
}

#[test]
fn protect_takes_only_what_is_the_callers() {
    DEBIAN_12.run(|| {
        let _service = serving("");
        let apr1 = vector("$apr1$");
        let wrapped = protect(apr1).unwrap();
        assert_eq!(protect(&wrapped).unwrap(), wrapped);
        assert!(protect(&format!("!{apr1}")).unwrap().starts_with("!$y$"));
        assert_eq!(protect("*").unwrap(), "*");
        for old in [hash("$6$salt", PASSWORD), "{PLAIN.B64}Y29ycmVjdCBob3JzZQ==".into()] {
            assert!(matches(PASSWORD, &protect(&old).unwrap()), "{old}");
        }

        // Even on a site with no ROM, a caller's own bytes never pass through its key.
        let with_rom = sh(&format!(
            "echo '{}' | yescryptctl key apply --none --stdin 2>/dev/null",
            field("alice")
        ));
        append(CONF, "rom = none");
        assert_eq!(explained(&protect(&cheap_hash()).unwrap())["wraps"], "yescrypt");
        add_group("other");
        let others = sh("echo x | yescryptctl hash --group other");
        for (hash, words) in [
            (&field("alice")[..], "Denied"),
            (&others, "Denied"),
            (&with_rom, "has no key"),
            (&apr1[..20], "damaged"),
            ("3cb4e732631f47e6eb961f34554b7cde", "no prefix"),
            (&vector("pbkdf2_sha256").replace("$600000$", "$6000000$"), "5000000"),
        ] {
            let refusal = protect(hash).unwrap_err();
            assert!(refusal.contains(words), "{hash}: {refusal}");
        }

        sh("yescryptctl key create second --group web --standby");
        assert_eq!(protect(&wrapped).unwrap(), wrapped);
        let apply = "yescryptctl key apply second --stdin 2>/dev/null";
        let ahead = sh(&format!("echo '{wrapped}' | {apply}"));
        assert_eq!((protect(&ahead).unwrap(), needs_rehash(&ahead)), (ahead.clone(), false));
        sh("yescryptctl key promote second");
        assert_eq!(protect(&wrapped).unwrap(), ahead);
        join(&["other"]);
        assert!(call("NeedsRehash", json!({ "hash": ahead })).unwrap_err().contains("Denied"));
    });
}

#[test]
fn a_password_that_was_cut_short_stays_wrapped_but_changes_its_rom() {
    DEBIAN_12.run(|| {
        let _service = serving("");
        let start = "x".repeat(72);
        let [right, mistyped] = ["right", "mistyped"].map(|end| format!("{start}{end}"));
        let olds =
            [hash("$2y$04$saltsaltsaltsaltsaltse", &right), sh("perl -e 'print crypt q(x)x9, ab'")];
        let wrapped = olds.map(|old| protect(&format!("{{CRYPT}}{old}")).unwrap());
        assert_eq!(wrapped.each_ref().map(|hash| new_hash(&mistyped, hash)), [None, None]);

        sh("yescryptctl rom create new --size 16M");
        append(CONF, "rom = new");
        let moved = wrapped.map(|hash| new_hash(&mistyped, &hash).unwrap());
        for hash in &moved {
            assert!(matches(&right, hash) && !matches("wrong", hash));
            assert_eq!(explained(hash)["rom"]["name"], "new");
        }
        // A newer ROM is on standby, so no hash leaves it unless the policy is exact.
        append(CONF, "rom = main");
        assert!(!needs_rehash(&moved[0]));
        append(CONF, "rehash = exact");
        assert!(new_hash(&right, &moved[0]).is_some());
    });
}

#[test]
fn an_application_may_use_passwords_of_4096_bytes() {
    DEBIAN_12.run(|| {
        let _service = serving("");
        let longest = "\u{1}".repeat(4096);
        let made = call("Hash", json!({ "password": longest })).unwrap();
        let made = made["hash"].as_str().unwrap();
        assert!(matches(&longest, made) && !matches(&longest[1..], made));
        assert!(call("Hash", json!({ "password": longest + "x" })).unwrap_err().contains("4096"));
        // libcrypt takes 511 bytes. A longer password is simply wrong, unless bcrypt ignores it.
        let long = "x".repeat(4096);
        for (setting, is_right) in [("$6$salt", false), ("$2b$04$saltsaltsaltsaltsaltse", true)] {
            let wrapped = protect(&hash(setting, &long[..511])).unwrap();
            assert_eq!(matches(&long, &wrapped), is_right);
        }
    });
}

#[test]
fn an_old_methods_memory_counts_against_the_bound() {
    DEBIAN_12.run(|| {
        let _service = serving("");
        let old = vector("{ARGON2}");
        let wrapped = protect(old).unwrap();
        assert!(matches(PASSWORD, &wrapped));
        let verify = || call("Verify", json!({ "password": PASSWORD, "hash": wrapped }));
        append(CONF, "service_memory = 4M");
        assert!(verify().unwrap_err().contains("service_memory"));
        assert!(protect(old).unwrap_err().contains("service_memory"));
        append(CONF, "max_memory = 4M");
        assert!(protect(old).unwrap_err().contains("max_memory"));
    });
}

#[test]
fn an_unknown_user_waits_as_long_as_a_wrong_password() {
    DEBIAN_12.run(|| {
        let _service = serving("");
        let plain = Client::new().hash(b"x").unwrap();
        let refusals = [
            ("Verify", json!({ "password": "y" })),
            ("Verify", json!({ "password": "y", "hash": plain })),
            ("Hash", json!({ "password": "y", "slow": true })),
        ];
        // These are lower bounds, which a slow machine cannot break.
        let all_take = |least: Duration| {
            for (method, parameters) in &refusals {
                let start = Instant::now();
                call(method, parameters.clone()).unwrap();
                assert!(start.elapsed() >= least, "{parameters}: {:?}", start.elapsed());
            }
        };
        // No processor computes bcrypt at cost 12 in under 100 ms.
        assert!(matches(PASSWORD, &protect(vector("bcrypt$")).unwrap()));
        all_take(Duration::from_millis(150));
        append(CONF, "group_refusal_time = web 900ms");
        all_take(Duration::from_millis(900));
    });
}
