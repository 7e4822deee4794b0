//! The tool as scripts and monitoring use it.

use serde_json::{Value, json};

use crate::prelude::*;

const FILES: &str =
    "find /etc /var/lib/yescrypt /var/lib/pam /run/yescrypt* -type f -printf '%p %i %C@\\n'";

fn as_json(command: &str) -> Value {
    serde_json::from_str(&attempt(&format!("yescryptctl {command} --json 2>/dev/null")).1).unwrap()
}

#[test]
fn a_change_is_reported_and_logged_once_and_a_repeat_changes_nothing() {
    DEBIAN_12.run(|| {
        sh(&format!("usermod -p '{}' root; mkdir /run/yescrypt-roms", cheap_hash()));
        add_account("old", &hash("$6$salt", PASSWORD));
        sh("yescryptctl key create main; yescryptctl export /run/first; rm \
            /var/lib/yescrypt/main.key");
        for command in [
            "import /run/first",
            "setup --rom-size 8M",
            "key create next --if-missing",
            "rom create next --size 8M",
            "rom unload next",
            "rom load",
            "key apply next",
            "protect --force",
            "key remove main --purge --if-present",
            "rom remove next --if-present",
            "rom restore next --if-missing",
            "rom load",
            "seal --with external --force",
            "unseal",
            "disable --force",
            "enable",
        ] {
            log::take();
            let before = sh(FILES);
            let planned = as_json(&format!("{command} --dry-run"));
            assert_eq!((sh(FILES), log::take()), (before, vec![]), "{command}");
            let done = as_json(command);
            assert!(done["changed"] == true && done == planned, "{command}: {done} for {planned}");
            log::expect_one(&["yescryptctl: uid=0", done["steps"][0].as_str().unwrap()]);

            let after = sh(FILES);
            for again in [command, &format!("{command} --dry-run")] {
                let repeat = as_json(again);
                let fields = ["changed", "error", "steps"].map(|name| repeat.get(name));
                assert_eq!(
                    fields,
                    [Some(&json!(false)), Some(&json!(null)), Some(&json!([]))],
                    "{again}"
                );
            }
            assert_eq!((sh(FILES), log::take()), (after, vec![]), "{command}");
        }
        expect("yescryptctl setup", 0, &["Nothing to do"]);
        assert!(
            as_json("key create next")["error"]["cure"].as_str().unwrap().contains("--if-missing")
        );

        for export in ["export > /dev/null", "export /etc/secrets"] {
            sh(&format!("SUDO_USER=$'ada\\nforged' yescryptctl {export}"));
            log::expect_one(&["sudo_user=ada\\x0aforged: export 2 ROM(s) and 1 key(s)"]);
        }
        expect("yescryptctl export /var/backups/secrets", 0, &["travel with the hashes"]);
        expect("yescryptctl export --json", 2, &["name a file"]);
        sh("yescryptctl rom unload --force");
        log::expect_one(&["forced: unload ROM main"]);
    });
}

#[test]
fn a_step_that_hides_behind_another_is_reported_too() {
    DEBIAN_12.run(|| {
        assert_eq!(as_json("disable")["changed"], false);
        sh("test ! -e /var/lib/yescrypt/disabled");
        set_up();
        expect("yescryptctl status", 0, &["no export is known to hold"]);
        sh("yescryptctl export /run/all; yescryptctl seal --with external; ipcrm --all=shm
            touch /var/lib/yescrypt/disabled");
        for command in ["unlock /run/all", "enable"] {
            let (planned, done) = (as_json(&format!("{command} --dry-run")), as_json(command));
            assert!(done["changed"] == true && done == planned, "{command}: {done} for {planned}");
        }
        expect("yescryptctl key restore main", 2, &["here already", "--if-missing"]);
        expect("yescryptctl key create main --if-missing --group sudo", 2, &["is a site key"]);
        sh("yescryptctl key create spare");
        expect("yescryptctl key remove spare --purge", 0, &["brings key spare back"]);
    });
}

#[test]
fn what_was_undone_is_reported_as_undone() {
    DEBIAN_12.run(|| {
        sh(&format!("usermod -p '{}' root", cheap_hash()));
        append("/etc/pam.d/common-auth", "auth required pam_deny.so");
        for (command, last) in [
            ("enable", "put the stacks back"),
            ("setup --rom-size 8M", "disable yescrypt-rom.service"),
        ] {
            log::take();
            assert_eq!(as_json(command)["steps"].as_array().unwrap().last().unwrap(), last);
            log::expect_one(&["failed: ", last]);
        }
    });
}

#[test]
fn setup_names_the_keys_that_it_passes_over() {
    DEBIAN_12.run(|| {
        sh("yescryptctl key create second; yescryptctl key create third");
        let setup = "yescryptctl setup --rescue-without-password";
        expect(&format!("{setup} --dry-run"), 0, &["key main is new", "(second, third)", "--key"]);
        assert!(!sh(&format!("{setup} --key third 2>&1")).contains("is new"));
    });
}

#[test]
fn drop_ins_are_read_in_order_and_never_overridden_silently() {
    DEBIAN_12.run(|| {
        set_up();
        sh("yescryptctl key create next; cd /etc/security/yescrypt.conf.d
            printf 'memory = 4Mi ; why\\r\\nkey = main\\n' > 10-site.conf; echo 'memory = \
            2M' > 20-host.conf
            echo nonsense | tee 30-old.conf.bak > .hidden.conf");
        expect(
            "yescryptctl status",
            0,
            &["new hashes: 2 MiB", "10-site.conf sets key\n", "20-host.conf sets memory"],
        );
        let before = sh("cat /etc/shadow /etc/security/yescrypt.conf");
        for command in ["key apply next", "setup --key next"] {
            expect(&format!("yescryptctl {command}"), 2, &["10-site.conf sets `key`"]);
        }
        sh("yescryptctl key apply main; yescryptctl setup");
        assert_eq!(sh("cat /etc/shadow /etc/security/yescrypt.conf"), before);
        for path in ["yescrypt.conf.d", "yescrypt.conf.d/20-host.conf"] {
            sh(&format!("chmod o+w /etc/security/{path}"));
            expect("yescryptctl status", 1, &["others than root can write", path]);
            assert_eq!(
                pam("alice").auth(PASSWORD).change(&["new password"; 2]).code(),
                "SUCCESS AUTHTOK_ERR"
            );
            sh(&format!("chmod o-w /etc/security/{path}"));
        }
        append(CONF, "portable_users = root, rene\u{301}");
        sh("yescryptctl status");
    });
}

#[test]
fn an_image_with_root_locked_needs_no_force() {
    DEBIAN_12.run(|| {
        expect("yescryptctl setup --rom-size none", 2, &["--rescue-without-password"]);
        sh("yescryptctl setup --rom-size none --rescue-without-password");
        let status = sh("yescryptctl status");
        assert!(!status.contains("warning") && status.contains("needs no password"), "{status}");
        // A first boot applies the presets.
        sh("yescryptctl rom create main --size 8M; echo 'disable *' > \
            /usr/lib/systemd/system-preset/99-all.preset
            systemctl preset-all || true; systemctl is-enabled yescrypt-rom.service
            systemctl is-enabled yescryptd.socket");
    });
}

#[test]
fn promtool_takes_the_metrics_and_the_alerts() {
    DEBIAN_12.run(|| {
        set_up();
        add_account("guessable", &cheap_hash());
        let _service = Background::service("");
        assert_eq!(pam("alice").auth("wrong").auth(PASSWORD).code(), "AUTH_ERR SUCCESS");
        flip_rom_bit(5);
        expect(
            "yescryptctl metrics",
            0,
            &["status_ok 0", "{check=\"rom\"} 2", "damaged{rom=\"main\"} 1"],
        );
        sh("yescryptctl rom load; yescryptctl metrics --output /tmp/y.prom; promtool check \
            metrics < /tmp/y.prom");
        let page = expect(
            "stat -c %a /tmp/y.prom; cat /tmp/y.prom",
            0,
            &[
                "644",
                "status_ok 1",
                "\"unprotected\"} 1",
                "\"rom_and_key\"} 1",
                "repairs_total{rom=\"main\"} 1",
                "wrong_total 1",
                "{le=\"5\"} 2",
                "seconds_count 2",
            ],
        );
        assert!(!page.contains("alice") && !page.contains("guessable"));

        sh("echo mine > /tmp/other; ln -s other /tmp/link.prom");
        for path in ["/tmp/link.prom", "/dev/null"] {
            expect(&format!("yescryptctl metrics --output {path}"), 2, &["no regular file"]);
        }
        assert_eq!(read("/tmp/other"), "mine\n");

        write("/tmp/alerts.yml", include_str!("alerts.yml"));
        sh("cp /usr/share/doc/pam_yescrypt/examples/prometheus/* /tmp; promtool test rules \
            /tmp/alerts.yml");
        for name in sh("grep -o 'yescrypt_[a-z_]*' /tmp/yescrypt.rules.yml").lines() {
            assert!(page.contains(&format!("\n{name}")), "{name}");
        }
        sh("systemd-analyze verify --man=no --recursive-errors=no \
            /usr/lib/systemd/system/yescrypt-*");
    });
}
