//! `--stdin` through the installed tool and the service. The converter's rules have unit tests.

use serde_json::{Value, json};
use system_tests::application::{add_group, join};

use crate::prelude::*;
use crate::protect::{METHODS, old_hash};

const PROTECT: &str = "yescryptctl protect --stdin";

#[test]
fn every_method_in_a_table_gets_the_rom_and_can_be_checked_rotated_and_put_back() {
    DEBIAN_12.run(|| {
        site();
        add_group("web");
        join(&["web"]);
        let _service = Background::service("");
        let usual = ("usual", "$y$j75$LdJMENpBABJJ3hIHjB1Bi.");
        let row = |(name, setting)| format!("{name};\"{}\";é\r\n", old_hash(setting, PASSWORD));
        let rows: String = METHODS.into_iter().chain([usual]).map(row).collect();
        write("/tmp/in", format!("\u{feff}Name;Password;Note\r\n{rows}nobody;;\r\n"));
        expect(&format!("{PROTECT} < /tmp/in"), 1, &["line 2 (des)", "--bare", "3 left"]);
        let counts = "19 converted, 0 already right, 1 without a password, 0 left";
        expect(&format!("{PROTECT} --bare des < /tmp/in > /tmp/out"), 0, &[counts]);
        expect(&format!("{PROTECT} < /tmp/out | cmp - /tmp/out"), 0, &["19 already right"]);

        sh("yescryptctl key create next --group web; yescryptctl rom create new --size 8M");
        append(CONF, "rom = new");
        let audit = "yescryptctl audit --stdin --check";
        expect(&format!("{audit} < /tmp/out"), 0, &["(usual)", "old key web", "old ROM main"]);
        sh("yescryptctl key apply next --stdin < /tmp/out > /tmp/moved");
        let said: Value = sh(&format!("{audit} --json < /tmp/moved")).parse().unwrap();
        assert_eq!([&said["keys"], &said["roms"]], [&json!({"next": 19}), &json!({"main": 19})]);
        let counts = ["records", "protected", "unprotected", "without_password"];
        assert_eq!(counts.map(|name| said[name].as_u64().unwrap()), [20, 19, 0, 1]);
        expect(&format!("{audit} < /tmp/in"), 1, &["19 unprotected"]);

        let mut client = yescrypt_client::Client::new();
        for hash in read("/tmp/moved").split('"').skip(1).step_by(2) {
            assert!(client.matches(PASSWORD.as_bytes(), hash).unwrap());
            assert!(!client.matches(b"wrong", hash).unwrap());
        }
        expect("yescryptctl key apply --none --stdin < /tmp/moved", 1, &["no server", "19 left"]);
        sh(&format!("{PROTECT} --bare des --undo /tmp/in < /tmp/moved | cmp - /tmp/in"));
        sh("yescryptctl key remove web --force");
        expect(&format!("{audit} < /tmp/out"), 1, &["missing:", "19 protected"]);
    });
}

#[test]
fn a_table_gets_only_a_key_that_some_application_can_check() {
    DEBIAN_12.run(|| {
        site();
        write("/tmp/in", format!("{}\n", old_hash("$6$salt", PASSWORD)));
        expect(&format!("{PROTECT} < /tmp/in"), 2, &["--group"]);
        expect(&format!("{PROTECT} --key main < /tmp/in"), 0, &["only pam_yescrypt"]);
        add_group("web");
        let explain = "2> /dev/null | yescryptctl explain -";
        expect(&format!("{PROTECT} < /tmp/in {explain}"), 0, &["known here as web"]);
        expect(&format!("{PROTECT} < /etc/shadow"), 2, &["--key"]);
        add_group("mail");
        expect(&format!("{PROTECT} < /tmp/in"), 2, &["--key"]);
    });
}

#[test]
fn a_dry_run_and_json_give_the_counts_and_lost_output_is_an_error() {
    DEBIAN_12.run(|| {
        site();
        add_group("web");
        sh("yescryptctl export /root/secrets");
        write("/tmp/in", format!("ada:{}\nbob\x1b[2J:secret\n", old_hash("$6$salt", PASSWORD)));
        for rest in ["--dry-run --json 2> /dev/null", "--json 2>&1 > /tmp/out"] {
            let said: Value =
                expect(&format!("{PROTECT} < /tmp/in {rest}"), 1, &[]).parse().unwrap();
            assert_eq!([&said["converted"], &said["left"]], [1, 1]);
            assert_eq!(said["left_records"][0]["lines"], json!([2]));
        }
        assert!(read("/tmp/out").starts_with("ada:$y$"));
        let said = expect(&format!("{PROTECT} --dry-run < /tmp/in"), 1, &["line 2 (bob\\x1b"]);
        assert!(!said.contains("$y$") && !said.contains("secret"), "{said}");

        expect(&format!("{PROTECT} < /tmp/in >&-"), 2, &["closed"]);
        expect(&format!("{PROTECT} < /tmp/in > /dev/full"), 2, &["line 1", "No space"]);
        expect(&format!("iconv -t UTF-16 /tmp/in | {PROTECT}"), 2, &["UTF-16"]);
        flip_rom_bit(1 << 20);
        let many = format!("yes $(head -n 1 /tmp/in) | head -n 50 | {PROTECT} > /tmp/out");
        expect(&many, 2, &["ROM main is damaged"]);
        assert_eq!(read("/tmp/out"), "");
    });
}

#[test]
fn a_record_may_have_64_mib() {
    DEBIAN_12.run(|| {
        site();
        add_group("web");
        let hash = old_hash("$6$salt", PASSWORD);
        let table = |size: usize| {
            let note = format!("{:1023}\n", "a note").repeat(size >> 10);
            format!("id,pw,note\n1,{hash},\"{note}\"\n2,{hash},\n")
        };
        write("/tmp/in", table((64 << 20) - 1024));
        expect(&format!("{PROTECT} < /tmp/in > /tmp/out"), 0, &["2 converted"]);
        sh("cmp <(sed 's/,[$][^,]*,//' /tmp/in) <(sed 's/,[$][^,]*,//' /tmp/out)");
        write("/tmp/in", table(65 << 20));
        expect(&format!("{PROTECT} < /tmp/in > /tmp/out"), 2, &["line 2", "64 MiB"]);
    });
}
