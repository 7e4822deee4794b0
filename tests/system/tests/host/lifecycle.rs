//! `setup`, `status` and `audit`.

use serde_json::{Value, json};

use crate::prelude::*;

const STATE: &str = "cat /etc/pam.d/common-* /etc/security/yescrypt.conf /etc/shadow /etc/passwd; \
                     ls /etc/systemd/system/*; ls /var/lib/yescrypt | grep -v removed || true; \
                     ipcs -m; echo get libpam-runtime/profiles | debconf-communicate -f \
                     noninteractive";

pub fn with_root_password() {
    sh(&format!("usermod -p '{}' root", cheap_hash()));
    add_account("alice", &cheap_hash());
    write(
        "/etc/pam.d/test",
        "@include common-auth\n@include common-account\n@include common-password\n",
    );
}

#[track_caller]
pub fn logins_are_sound() {
    assert_eq!(
        [login("alice", PASSWORD), login("alice", "wrong"), login("nemo", PASSWORD)],
        ["SUCCESS", "AUTH_ERR", "AUTH_ERR"]
    );
}

#[test]
fn setup_and_the_way_back() {
    BOTH_DEBIANS.run(|| {
        with_root_password();
        let stock = sh(STATE);
        let stacks = sh("cat /etc/pam.d/common-*");
        expect(
            "yescryptctl setup --rom-size 16M --dry-run",
            0,
            &["Would create and load ROM main", "Would put pam_yescrypt.so"],
        );
        assert_eq!(sh(STATE), stock);

        expect("yescryptctl setup --rom-size 16M", 0, &["Done: prove", "yescryptctl export"]);
        let done = sh(STATE);
        sh("yescryptctl setup --rom-size 16M");
        expect("yescryptctl setup --rom-size 32M", 2, &["a different ROM named main"]);
        assert_eq!(sh(STATE), done);
        expect("yescryptctl audit", 0, &["Of 2 hashes, 0 are protected"]);
        logins_are_sound();
        assert_eq!(login("root", PASSWORD), "SUCCESS");
        expect("yescryptctl audit --json", 0, &[r#""on_policy":2"#]);
        assert!(field("alice").contains("$KEY.") && !field("root").contains("$KEY."));
        expect("yescryptctl status", 0, &["Every local account can log in"]);

        expect("yescryptctl disable", 2, &["alice", "yescryptctl leave"]);
        sh("yescryptctl key apply --none");
        expect("yescryptctl disable", 2, &["alice"]);
        append(CONF, "rom = none\nrehash = exact");
        logins_are_sound();
        sh("yescryptctl disable; yescryptctl disable");
        assert_eq!(sh("cat /etc/pam.d/common-*"), stacks);
        logins_are_sound();
    });
}

#[test]
fn setup_needs_an_administrator_who_stays_portable() {
    DEBIAN_12.run(|| {
        add_account("alice", &cheap_hash());
        let before = sh("ipcs -m; ls /var/lib/yescrypt");
        let setup = "yescryptctl setup --rom-size 8M";
        expect(setup, 2, &["no administrator", "passwd root"]);
        sh(&format!("usermod -p '!{}' root; usermod -aG sudo alice", cheap_hash()));
        expect(setup, 2, &["--portable-user", "alice"]);
        expect(
            &format!("{setup} --portable-user $'alice\\nrehash = exact'"),
            2,
            &["no account named"],
        );
        sh("chage -E 1 alice");
        expect(&format!("{setup} --portable-user alice"), 2, &["no administrator"]);
        assert_eq!(sh("ipcs -m; ls /var/lib/yescrypt"), before);
        sh(&format!("chage -E -1 alice; {setup} --portable-user alice"));
        expect("yescryptctl status", 0, &["alice can log in without ROM or key"]);
    });
}

#[test]
fn a_failure_rolls_everything_back() {
    DEBIAN_12.run(|| {
        with_root_password();
        let profile = "/etc/pam.d/common-auth";
        let good = read(profile);
        for (harm, cause) in [
            (format!("sed -i 's/default=ignore/default=1/' {profile}"), "lets in a wrong password"),
            (
                format!("sed -i 's/success=1 default/success=1 user_unknown=1 default/' {profile}"),
                "lets in an unknown user",
            ),
            (
                format!("sed -i 's/success=1 default/default/' {profile}"),
                "refuses a right password",
            ),
        ] {
            sh(&harm);
            let before = sh(STATE);
            expect("yescryptctl setup --rom-size 8M", 2, &["rolled back", cause]);
            assert_eq!(sh(STATE), before);
            write(profile, &good);
        }
        // What can be seen beforehand is refused before the first step.
        sh("rm /usr/sbin/pam-auth-update");
        let before = sh(STATE);
        assert!(!expect("yescryptctl setup --rom-size 8M", 2, &["common-auth:"]).contains("Done"));
        assert_eq!(sh(STATE), before);
    });
}

#[test]
fn audit_shows_kinds_and_no_hash() {
    DEBIAN_12.run(|| {
        site();
        add_account("old", &format!("!{}", hash("$6$rounds=9000$saltsalt", PASSWORD)));
        append("/etc/passwd", "evil\x1b[2J name::2000:2000::/:/bin/sh");
        let (text, json) = (sh("yescryptctl audit"), sh("yescryptctl audit --json"));
        for output in [&text, &json] {
            assert!(!output.contains('$') && !output.contains('\x1b'), "{output}");
        }
        let report: Value = serde_json::from_str(&json).unwrap();
        let entry = |user: &str| {
            report["accounts"]
                .as_array()
                .unwrap()
                .iter()
                .find(|entry| entry["user"] == user)
                .unwrap()
        };
        assert_eq!(
            entry("alice"),
            &json!({
                "user": "alice", "method": "yescrypt", "cost": "1M", "rom": "main", "key": "main",
                "locked": false, "on_policy": true,
            })
        );
        assert_eq!(
            entry("old"),
            &json!({
                "user": "old", "method": "sha512crypt", "cost": "rounds=9000", "rom": null,
                "key": null, "locked": true, "on_policy": false,
            })
        );
        assert_eq!([&report["totals"]["with_hash"], &report["totals"]["on_policy"]], [2, 1]);
    });
}

#[test]
fn setup_refuses_early_and_adopts_what_is_there() {
    DEBIAN_12.run(|| {
        with_root_password();
        let setup = "yescryptctl setup --rom-size 8M";
        write("/etc/pam.d/own", "auth required pam_unix.so\n");
        expect(&format!("{setup} --dry-run"), 2, &["/etc/pam.d/own:1"]);
        sh(&format!("rm /etc/pam.d/own; {setup} --name site; yescryptctl export /root/backup"));
        logins_are_sound();

        // The key has been rotated, and then an old /etc has been restored.
        sh("yescryptctl key remove site --force");
        expect(setup, 2, &["site.key", "run `yescryptctl key restore site`"]);
        sh("yescryptctl key restore site");

        // /etc has been restored, and the secrets have not.
        sh("rm /var/lib/yescrypt/site.*");
        expect(setup, 2, &["site.rom", "import"]);
        write(CONF, "");
        expect(setup, 2, &["alice", "import"]);
        sh(&format!("yescryptctl import /root/backup; {setup}"));
        assert!(read(CONF).contains("rom = site\nkey = site"));
        logins_are_sound();
        expect(&format!("{setup} --portable-user alice"), 0, &["still need a ROM or key: alice"]);
    });
}
