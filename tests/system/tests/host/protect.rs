//! `protect`, wrapped hashes, and `audit --check`.

use system_tests::libpam::{authenticate, unhex};
use yescrypt_core::sys::crypt;
use yescrypt_core::sys::shm::Segment;

use crate::prelude::*;

mod automatic;
mod copies;
mod leaving;

/// An account for each method, with its setting as `crypt()` takes it.
pub const METHODS: [(&str, &str); 18] = [
    ("des", "ab"),
    ("big", "ab............"),
    ("bsdi", "_J9..salt"),
    ("md5", "$1$saltsalt"),
    ("sunmd5", "$md5,rounds=100$saltsalt$"),
    ("sunbare", "$md5$saltsalt"),
    ("nt", "$3$"),
    ("sha1", "$sha1$1000$saltsaltsaltsaltsalt"),
    ("sha256", "$5$saltsaltsaltsalt"),
    ("sha512", "$6$saltsaltsaltsalt"),
    ("rounds", "$6$rounds=1000$saltsaltsaltsalt"),
    ("bcrypta", "$2a$04$saltsaltsaltsaltsaltse"),
    ("bcryptb", "$2b$04$saltsaltsaltsaltsaltse"),
    ("bcryptx", "$2x$04$saltsaltsaltsaltsaltse"),
    ("bcrypty", "$2y$04$saltsaltsaltsaltsaltse"),
    ("scrypt", "$7$86..../....saltsaltsaltsaltsaltsa"),
    ("gost", "$gy$j75$LdJMENpBABJJ3hIHjB1Bi."),
    ("short", "$y$j75$salt"),
];

pub fn old_hash(setting: &str, password: &str) -> String {
    String::from_utf8(crypt::hash(password.as_bytes(), setting.as_bytes()).unwrap().to_vec())
        .unwrap()
}

pub fn exported_site() {
    set_up();
    sh("yescryptctl export /root/secrets");
}

fn add_lines(accounts: impl Iterator<Item = (String, String)>) {
    let (mut passwd, mut shadow) = (read("/etc/passwd"), read("/etc/shadow"));
    for (uid, (name, field)) in (3000 + passwd.lines().count()..).zip(accounts) {
        passwd += &format!("{name}:x:{uid}:100::/:/bin/sh\n");
        shadow += &format!("{name}:{field}:19000:0:99999:7:::\n");
    }
    write("/etc/passwd", passwd);
    write("/etc/shadow", shadow);
}

fn add_every_method() {
    add_lines(
        METHODS.iter().map(|(name, setting)| (name.to_string(), old_hash(setting, PASSWORD))),
    );
}

/// crypt's base 64, lowest bits first.
fn decode(text: &str) -> Vec<u8> {
    let digits = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let group = |group: &[u8]| {
        let bits =
            group.iter().rev().fold(0, |high, &c| high << 6 | digits.find(c as char).unwrap());
        bits.to_le_bytes()[..group.len() - 1].to_vec()
    };
    text.as_bytes().chunks(4).flat_map(group).collect()
}

/// Checks a wrapped hash by docs/formats.md, with the system's `crypt()` and Openwall's code alone.
fn check_independently(stored: &str, password: &str) {
    let key: [u8; 32] =
        Vec::from_iter(unhex(&sh("sed -n 's/^key = //p' /var/lib/yescrypt/main.key")))
            .try_into()
            .unwrap();
    let (head, rest) = stored.split_once("KEY.").unwrap();
    assert!(rest.find('$').unwrap() + 4 <= 86);
    let bare = openwall::reencrypt(&format!("{head}{}", &rest[8..]), Some(&key), None).unwrap();
    let salt = bare.split('$').nth(3).unwrap();
    assert!(salt.starts_with("ROM.") && salt[12..].starts_with("WRAPPED.yes1"), "{salt}");
    let setting = decode(&salt[24..]).split(|&byte| byte == 0).next().unwrap().to_vec();
    let outer = format!("\0{}", old_hash(str::from_utf8(&setting).unwrap(), password));
    let rom = Segment::find(0x7965730a).unwrap().unwrap().attach_read_only().unwrap();
    let theirs =
        openwall::Openwall::default().hash(outer.as_bytes(), &bare, Some(rom.bytes()), None);
    assert_eq!(theirs, Some(bare));
}

#[test]
fn every_method_is_wrapped_and_still_works() {
    BOTH_DEBIANS.run(|| {
        set_up();
        append(CONF, "rehash = no");
        add_every_method();
        add_account("plain", &cheap_hash());
        add_account("locked", &format!("!{}", old_hash("$6$salt", PASSWORD)));
        let before = read("/etc/shadow");
        expect("yescryptctl audit --check", 1, &["des, ", "locked", "plain", "by design", "root"]);
        expect("yescryptctl status", 0, &["20 hash(es)", "yescryptctl protect"]);
        expect("yescryptctl protect", 2, &["ROM main, key main", "yescryptctl export"]);
        expect(
            "yescryptctl export /root/secrets; yescryptctl protect --dry-run",
            0,
            &["20 in /etc/shadow"],
        );
        assert_eq!(read("/etc/shadow"), before);

        expect("yescryptctl protect", 0, &["Done", "To go back"]);
        let after = sh("cat /etc/shadow /etc/shadow-; stat -c %y /etc/shadow");
        expect(
            "yescryptctl audit --check; yescryptctl protect",
            0,
            &["Nothing else", "No hash had to be"],
        );
        assert_eq!(sh("cat /etc/shadow /etc/shadow-; stat -c %y /etc/shadow"), after);
        write("/root/before", &before);
        assert_eq!(sh("cut -d: -f1,3- /etc/shadow"), sh("cut -d: -f1,3- /root/before"));
        assert!(field("locked").starts_with("!$y$") && field("root") == cheap_hash());
        sh("usermod -U locked; pwck -rq || test $? = 2");

        let everyone_logs_in = || {
            for (name, setting) in METHODS.into_iter().chain([("locked", "$6$salt")]) {
                let typed = [PASSWORD, "wrong", &old_hash(setting, PASSWORD)];
                let accepted = typed.map(|typed| authenticate("test", name, typed) == "SUCCESS");
                assert_eq!(accepted, [true, false, false], "{name}");
            }
        };
        METHODS.iter().for_each(|(name, _)| check_independently(&field(name), PASSWORD));
        everyone_logs_in();
        expect("yescryptctl audit", 0, &["wraps-bcrypt", "21 are protected and 1 are portable"]);
        expect(
            &format!("yescryptctl explain '{}'", field("rounds")),
            0,
            &["Wraps:       sha512crypt", "1000"],
        );
        expect(
            &format!("echo '{PASSWORD}' | yescryptctl verify '{}'", field("md5")),
            0,
            &["match"],
        );
        sh("yescryptctl key create next; yescryptctl key apply next; yescryptctl key remove main");
        let _service = Background::service("");
        sh(&format!("yescryptctl status; rm {HELPER}"));
        everyone_logs_in();
    });
}

#[test]
fn a_program_that_knows_no_wrapping_takes_no_old_hash_for_a_password() {
    DEBIAN_12.run(|| {
        exported_site();
        let old = old_hash("$6$salt", PASSWORD);
        add_account("bob", &old);
        sh("yescryptctl protect");
        // Such a program, as the first release was, gives the password to the outer hash.
        let policy = yescrypt_core::policy::Policy::read();
        let stored: yescrypt_rom::Hash = field("bob").parse().unwrap();
        let scheme = policy.scheme_of(stored.setting()).unwrap();
        let prepared = policy.prepare(stored.setting().clone(), &scheme).unwrap();
        let opens = |password: &str| {
            let job = prepared.job(password.as_bytes());
            yescrypt_rom::Hasher::new().hash_many(&[job]).remove(0).unwrap().matches(&stored)
        };
        assert!(!opens(&old) && opens(&format!("\0{old}")));
        let with_nul = ask("exec", &raw::verify("bob", &format!("\0{old}")));
        assert!(matches!(with_nul, Some(Reply::Unavailable(why)) if why.contains("NUL")));
    });
}

#[test]
fn the_samples_of_wrapped_hashes_open() {
    DEBIAN_12.run(|| {
        write("/tmp/export", include_str!("../../../formats/1/export"));
        sh("yescryptctl import /tmp/export; yescryptctl rom load");
        stack("");
        for (row, number) in include_str!("../../../formats/2/wrapped.tsv").lines().skip(1).zip(0..)
        {
            let [password, _old, wrapped] = row.split('\t').collect::<Vec<_>>()[..] else {
                panic!()
            };
            add_account(&format!("user{number}"), wrapped);
            assert_eq!(login(&format!("user{number}"), password), "SUCCESS");
            check_independently(wrapped, password);
        }
    });
}

#[test]
fn a_login_unwraps_where_that_is_safe_and_cleans_the_backup() {
    DEBIAN_12.run(|| {
        exported_site();
        add_every_method();
        sh("yescryptctl protect");
        for (name, _) in METHODS {
            assert_eq!([login(name, PASSWORD), login(name, PASSWORD)], ["SUCCESS"; 2]);
            // DES and its relatives may have cut the password short.
            let stays = ["des", "big", "bsdi"].contains(&name);
            assert_eq!(
                sh(&format!("yescryptctl explain '{}'", field(name))).contains("Wraps"),
                stays
            );
        }

        // The backup has the same hash, another hash of the same password, and an older password.
        for (name, backup) in [("same", "$6$a"), ("other", "$5$b"), ("older", "$1$c")] {
            add_lines([(name.into(), old_hash("$6$a", PASSWORD))].into_iter());
            let old = old_hash(backup, if name == "older" { "older" } else { PASSWORD });
            append("/etc/shadow-", &format!("{name}:!{old}:1::::::"));
            assert_eq!(login(name, PASSWORD), "SUCCESS");
            let kept = if name == "older" { old } else { field(name) };
            assert!(read("/etc/shadow-").ends_with(&format!("{name}:!{kept}:1::::::\n")));
        }
    });
}

#[test]
fn leftovers_are_covered_or_named() {
    DEBIAN_12.run(|| {
        exported_site();
        let (present, former) =
            (old_hash("$6$salt", PASSWORD), old_hash("$1$salt", "former password"));
        let bob = add_account("bob", &present);
        add_account("open", "");
        append("/etc/passwd", &format!("inpasswd:{present}:2000:2000::/:/bin/sh"));
        append("/etc/shadow", &format!("#gone:{present}:1::::::"));
        write("/etc/security/opasswd", format!("bob:{bob}:2:{former},{}\n", cheap_hash()));
        sh(&format!(
            "cd /etc; cp shadow shadow-; cp passwd passwd-; cp shadow /var/backups/shadow.bak
             cp passwd /var/backups/passwd.bak; cp shadow shadow.orig; gzip < shadow > shadow.gz
             cp security/opasswd security/opasswd.old; groupadd -p '{former}' staffroom"
        ));
        expect("yescryptctl audit --check", 1, &["shadow-", "passwd.bak", "opasswd ", "gone"]);
        expect("yescryptctl protect", 0, &["/etc/shadow.orig", "shadow.gz"]);
        assert_eq!(
            sh(r"grep -rlE '\$[16]\$salt' /etc /var/backups | sort | xargs"),
            "/etc/gshadow /etc/shadow.orig"
        );
        expect("yescryptctl protect /etc/shadow.gz", 2, &["not text"]);
        expect("yescryptctl protect /etc/shadow.typo", 2, &["does not exist"]);
        sh("rm /etc/shadow.gz; yescryptctl protect /etc/shadow.orig /etc/security/opasswd.old");
        expect("yescryptctl audit --check", 1, &["No password", "open"]);
        expect("passwd -l open; yescryptctl audit --check", 0, &["Group passwords", "staffroom"]);
        expect("yescryptctl status", 0, &["only the portable accounts"]);

        append(CONF, "rehash = no");
        stack("remember=5");
        assert_eq!(login("inpasswd", PASSWORD), "SUCCESS");
        let change =
            |new| host(&format!("uid {bob} 0")).pam("bob").change(&[PASSWORD, new, new]).run();
        assert!(change("former password").concat().contains("already used"));
        assert_eq!(codes(&change("a new password")), "SUCCESS");
        sh("yescryptctl audit --check");
    });
}

#[test]
fn what_cannot_be_wrapped_is_named_and_left() {
    DEBIAN_12.run(|| {
        exported_site();
        let most_rounds = format!("$6$rounds=999999999$saltsaltsaltsalt${}", "x".repeat(86));
        let long = old_hash(&format!("$gy$j75${}", "salt".repeat(10)), PASSWORD);
        let fields =
            [("most", most_rounds), ("long", long.clone()), ("cut", "$6$salt$cutshort".into())];
        add_lines(fields.into_iter().map(|(name, field)| (name.into(), field)));
        expect("yescryptctl protect", 1, &["only 37 fit", "): long", "damaged", "): cut"]);
        assert!(field("most").contains("$KEY.") && field("long") == long);
        expect("yescryptctl audit --check", 1, &["cut, long"]);
    });
}

#[test]
fn a_key_alone_and_the_way_back() {
    DEBIAN_12.run(|| {
        sh(&format!("usermod -p '{}' root", cheap_hash()));
        write(CONF, "memory = 1M\nrefusal_time = 0\n");
        expect("yescryptctl protect", 2, &["no ROM and no key"]);
        expect("yescryptctl setup", 2, &["--rom-size", "none"]);
        expect("yescryptctl setup --rom-size none", 0, &["yescryptctl leave", "export", "protect"]);
        assert_eq!(sh("ipcs -m | grep -c ^0x || true"), "0");
        add_every_method();
        add_account("plain", &cheap_hash());
        sh("cp /etc/shadow /root/old; yescryptctl export /root/secrets; yescryptctl protect");
        sh("yescryptctl audit --check; yescryptctl status; yescryptctl key apply --none");
        expect("yescryptctl disable", 2, &["des"]);
        // The same setting with another password is no original.
        sh(&format!(
            "sed 's|^md5:[^:]*|md5:{}|' /root/old > /root/other",
            old_hash("$1$saltsalt", "x")
        ));
        sh("yescryptctl protect --undo /root/other");
        expect("yescryptctl disable", 2, &["lacks: md5"]);
        sh("yescryptctl protect --undo /root/old; cmp /etc/shadow /root/old; yescryptctl disable");
    });
}

#[test]
fn a_yescrypt_hash_gets_the_rom_or_with_none_is_raised_by_wrap_all() {
    DEBIAN_12.run(|| {
        exported_site();
        add_account("plain", &cheap_hash());
        let with_rom = field("alice");
        sh("yescryptctl key apply main; cp /etc/shadow /root/keyed; yescryptctl protect");
        check_independently(&field("plain"), PASSWORD);
        assert_eq!(field("alice"), with_rom);
        expect("yescryptctl protect --wrap-all", 0, &["No hash had to be"]);
        sh("yescryptctl protect --undo /root/keyed; cmp /etc/shadow /root/keyed");

        append(CONF, "rom = none");
        expect("yescryptctl protect --wrap-all", 0, &["No hash had to be"]);
        append(CONF, "memory = 2M");
        expect("yescryptctl protect", 0, &["No hash had to be"]);
        expect("yescryptctl protect --wrap-all; yescryptctl audit", 0, &["wraps-yescrypt"]);
        assert_eq!(login("plain", PASSWORD), "SUCCESS");
    });
}

#[test]
fn a_kill_loses_nothing_and_a_change_meanwhile_wins() {
    DEBIAN_12.run(|| {
        exported_site();
        append(CONF, "rehash = no");
        let names: Vec<String> = (0..200).map(|number| format!("user{number}")).collect();
        add_lines(
            names.iter().map(|name| (name.clone(), old_hash(&format!("$1${name}"), PASSWORD))),
        );
        sh("cp /etc/shadow /etc/shadow-");
        let before = read("/etc/shadow");
        flip_rom_bit(1 << 20);
        expect("yescryptctl protect", 2, &["ROM main is damaged"]);
        assert_eq!(read("/etc/shadow"), before);
        sh("yescryptctl rom load");

        // It stops as it starts to hash, and is killed between shadow and its backup.
        let stops = "-e inject=clone3:signal=STOP:when=1 -e inject=rename:signal=KILL:when=2";
        let mut run =
            Background::start(&format!("exec strace -o /tmp/trace {stops} yescryptctl protect"));
        wait_until("it stops", || attempt("grep 'stopped by SIGSTOP' /tmp/trace").0 == 0);
        assert_eq!(
            pam("user7").auth(PASSWORD).change(&["new password"; 2]).code(),
            "SUCCESS SUCCESS"
        );
        sh("pkill -CONT yescryptctl");
        run.0.wait().unwrap();
        let shadow = read("/etc/shadow");
        assert!(!shadow.contains("$1$") && read("/etc/shadow-") == before);
        expect("yescryptctl protect", 0, &["hashes: 200 in /etc/shadow-"]);
        assert_eq!(sh("ls -A /etc | grep -c yescrypt- || true"), "0");
        assert_eq!(read("/etc/shadow"), shadow);
        for name in &names {
            let password = if name == "user7" { "new password" } else { PASSWORD };
            assert_eq!(authenticate("test", name, password), "SUCCESS");
        }
    });
}

#[test]
fn what_is_no_copy_of_shadow_or_no_hash_is_not_wrapped() {
    DEBIAN_12.run(|| {
        exported_site();
        let (sha, secret) = (old_hash("$6$salt", PASSWORD), format!("KEYID:{}\n", "aB".repeat(20)));
        write("/etc/passwd-s3fs", &secret);
        write("/etc/dovecot.passwd", format!("ada:{{SHA512-CRYPT}}{sha}\n"));
        write("/tmp/users.csv", format!("7,{sha}\n"));
        sh("yescryptctl audit --check; yescryptctl protect /etc/passwd-s3fs");
        assert_eq!(read("/etc/passwd-s3fs"), secret);
        for file in ["/etc/dovecot.passwd", "/tmp/users.csv"] {
            expect(&format!("yescryptctl protect {file}"), 2, &["--stdin"]);
        }
        append("/etc/shadow", &format!("# was: yy:{sha}"));
        expect("yescryptctl audit --check", 1, &["/etc/shadow"]);
        sh("yescryptctl protect; yescryptctl audit --check");

        let odd = [
            ("aged", "abJnggxhB/yWI,z/Yb".into()),
            ("few", sha.replace("$6$", "$6$rounds=10$")),
            ("ldap", "{SSHA}W6ph5Mm5Pz8GgiULbPgzG37mj9gsalt".into()),
        ];
        add_lines(odd.into_iter().map(|(name, field)| (name.into(), field)));
        expect("yescryptctl protect", 1, &["aged, few, ldap"]);
        expect(
            "sed -i /^alice/d /etc/shadow; yescryptctl status",
            1,
            &["aged, few, ldap", "or none: alice"],
        );
    });
}
