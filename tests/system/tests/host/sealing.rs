//! `seal`, `unseal` and `unlock`, with systemd-creds and a software TPM.

use crate::prelude::*;

/// The files on the host's disk that hold a secret of the export in /run/export.
fn in_the_clear() -> String {
    sh("sed -n 's/^\\(key\\|seed\\) = //p' /run/export* > /run/wanted; test -s /run/wanted
        grep -rlFf /run/wanted /etc /var/lib/yescrypt /var/backups /var/tmp /var/log /tmp \
        /root || true")
}

fn sealed_site() -> Tpm {
    let tpm = Tpm::start("first", 2321);
    set_up();
    sh(&format!(
        "yescryptctl export /run/export; yescryptctl seal --with tpm2 --tpm2-device {}",
        tpm.device
    ));
    tpm
}

#[track_caller]
fn only_root_gets_in(cure: &str) {
    stack("");
    log::take();
    assert_eq!(
        [login("root", PASSWORD), login("alice", PASSWORD)],
        ["SUCCESS", "AUTHINFO_UNAVAIL"]
    );
    log::expect_one(&["sealed", "yescryptctl rom load"]);
    expect("yescryptctl rom load", 2, &[cure]);
    log::expect_one(&[cure]);
    expect("yescryptctl status", 1, &[cure, "alice"]);
    expect("yescryptctl key remove main --purge", 2, &["alice"]);
    expect("yescryptctl rom remove main --purge", 2, &["alice"]);
}

#[test]
fn a_tpm_keeps_the_secrets_through_a_reboot() {
    BOTH_DEBIANS.run(|| {
        set_up();
        sh("yescryptctl key create spare; cp /var/lib/yescrypt/main.key \
            /var/lib/yescrypt/copy.bak");
        let seal = "yescryptctl seal --with tpm2 --tpm2-device swtpm:host=127.0.0.1,port=2321";
        expect(seal, 2, &["no export is known"]);
        sh("yescryptctl export /run/export; yescryptctl key remove spare");
        let before = sh("cat /var/lib/yescrypt/main.*");
        expect(seal, 2, &["cannot seal with the TPM"]);
        let tpm = Tpm::start("first", 2321);
        sh(&format!("{seal} --dry-run"));
        assert_eq!(sh("cat /var/lib/yescrypt/main.*"), before);

        expect(seal, 0, &["seal 3 secret(s)", "may linger", "rotate"]);
        expect(seal, 0, &["sealed already"]);
        assert_eq!(in_the_clear(), "");
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        // As a firmware update would.
        sh(&format!(
            "tpm2_pcrextend -T {} 7:sha256={}; rm /tmp/systemd-creds.log",
            tpm.device,
            "1".repeat(64)
        ));
        reboot();
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        assert_eq!(
            sh("wc -l < /tmp/systemd-creds.log"),
            "1",
            "a boot unseals once, and a login never"
        );
        assert_eq!(
            sh("cd /run/yescrypt-secrets; stat -fc %T .; stat -c %a .; ls | cut -c1-4"),
            "ramfs\n700\nkey-"
        );
        expect("yescryptctl status", 0, &["the TPM unseals every secret", "Every local account"]);

        sh("yescryptctl unseal; yescryptctl key restore spare");
        assert_eq!(sh("cat /var/lib/yescrypt/main.*"), before);
        drop(tpm);
        reboot();
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
    });
}

#[test]
fn everything_works_while_sealed_and_nothing_reaches_the_disk() {
    DEBIAN_12.run(|| {
        let tpm = Tpm::start("first", 2321);
        write(CONF, "memory = 1M\nrefusal_time = 0\n");
        sh(&format!("usermod -p '{}' root", cheap_hash()));
        let bob = add_account("bob", &hash("$6$salt", PASSWORD));
        stack("remember=3");
        // Every byte that any command writes to a file outside /run is looked at afterwards.
        let run = |command: &str| {
            sh(&format!("strace -Afyo /run/writes -s 9999 -e write,pwrite64 yescryptctl {command}"))
        };
        run(&format!("setup --rom-size 8M --seal tpm2 --tpm2-device {}", tpm.device));
        for command in [
            "export /run/export1",
            "protect",
            "key create next",
            "rom create next --size 8M",
            "export /run/export2",
            "key apply next",
            "key remove main",
            "rom remove next",
        ] {
            run(command);
        }
        reboot();
        for command in
            ["key restore main", "rom restore next", "rom load", "key remove main --purge"]
        {
            run(command);
        }
        let decrypt = format!(
            "systemd-creds decrypt --name=yescrypt --tpm2-device={} /var/lib/yescrypt/sealed.cred",
            tpm.device
        );
        assert_eq!(
            sh(&format!(
                "{decrypt} 2>/dev/null | grep -c '^key'; ls /run/yescrypt-secrets | wc -l"
            )),
            "1\n1"
        );
        run("import /run/export1");
        assert_eq!(in_the_clear(), "");
        assert_eq!(
            sh("grep -Ff /run/wanted /run/writes | grep -cvE '<(/run/|pipe:)' || true"),
            "0"
        );
        expect("yescryptctl export /root/export", 0, &["on a disk in the clear"]);

        let change =
            |old, new| host(&format!("uid {bob} 0")).pam("bob").change(&[old, new, new]).run();
        assert_eq!(codes(&change(PASSWORD, "new password")), "SUCCESS");
        assert!(change("new password", PASSWORD).concat().contains("already used"));
        let (_service, _watcher) =
            (Background::service(""), Background::start("exec yescryptctl rom watch"));
        flip_rom_bit(99);
        wait_until("the watcher has unsealed the seed and repaired it", || {
            attempt("yescryptctl rom check main").0 == 0
        });
        assert_eq!(raw::next_reply(&raw::post(0, &raw::verify("bob", "new password"))), MATCH);
    });
}

#[test]
fn another_tpm_or_none_locks_nobody_out_for_good() {
    BOTH_DEBIANS.run(|| {
        drop(sealed_site());
        let other = Tpm::start("other", 2321);
        // The keys are still in memory, so this is the time to hear of it.
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        expect("yescryptctl status", 1, &["the TPM does not unseal", "yescryptctl import"]);
        expect("yescryptctl key create next", 2, &["the TPM does not unseal"]);
        reboot();
        only_root_gets_in("yescryptctl import");
        expect("yescryptctl import /run/export", 0, &["afresh"]);
        reboot();
        assert!(login("alice", PASSWORD) == "SUCCESS" && in_the_clear().is_empty());

        drop(other);
        reboot();
        only_root_gets_in("yescryptctl import");
        expect("yescryptctl import /run/export", 2, &["yescryptctl unlock"]);
        sh("yescryptctl unlock /run/export; yescryptctl unseal");
        reboot();
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
    });
}

#[test]
fn a_changed_pcr_keeps_back_what_was_bound_to_it() {
    DEBIAN_12.run(|| {
        let tpm = sealed_site();
        sh(&format!("yescryptctl seal --with tpm2 --tpm2-device {} --tpm2-pcrs 0+7", tpm.device));
        expect("yescryptctl seal --with tpm2; yescryptctl status", 0, &["sealed already", "0+7"]);
        sh(&format!("tpm2_pcrextend -T {} 7:sha256={}", tpm.device, "1".repeat(64)));
        reboot();
        only_root_gets_in("yescryptctl import");
        sh("yescryptctl import /run/export");
        reboot();
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
    });
}

#[test]
fn a_secret_manager_or_a_credential_supplies_the_secrets() {
    DEBIAN_12.run(|| {
        set_up();
        sh("yescryptctl export /run/export; yescryptctl key create lost; yescryptctl key \
            remove lost");
        expect("yescryptctl seal --with external", 2, &["key lost was set aside"]);
        sh("yescryptctl key remove lost --purge; yescryptctl seal --with external");
        expect(
            "yescryptctl status",
            0,
            &["each boot needs `unlock`", "not everything could be tried"],
        );
        reboot();
        only_root_gets_in("yescryptctl unlock");
        expect("yescryptctl unlock --dry-run < /run/export", 0, &["Would put 2"]);
        sh("cat /run/export | yescryptctl unlock");
        assert_eq!(login("alice", PASSWORD), "SUCCESS");

        expect("yescryptctl key create next", 0, &["the next boot will lack it"]);
        expect("yescryptctl status", 1, &["no export is known to hold key next"]);
        for command in ["key apply next", "key remove next"] {
            expect(&format!("yescryptctl {command}"), 2, &["next boot", "export"]);
        }
        sh("yescryptctl export /run/export2; yescryptctl unlock /run/export2
            yescryptctl key apply next");
        assert_eq!(in_the_clear(), "");

        sh("yescryptctl key remove main");
        reboot();
        assert!(
            !sh("yescryptctl unlock /run/export2 > /dev/null; yescryptctl key list")
                .contains("main")
        );
        sh("yescryptctl key restore main");

        // An image that has never seen them.
        sh("rm -r /var/lib/yescrypt; mkdir /run/given; cp /run/export2 \
            /run/given/yescrypt.secrets");
        reboot();
        sh("CREDENTIALS_DIRECTORY=/run/given yescryptctl rom load; yescryptctl status");
        sh("yescryptctl key create third; yescryptctl export /run/export3");
        assert!(login("alice", PASSWORD) == "SUCCESS" && in_the_clear().is_empty());
    });
}

#[test]
fn a_key_with_no_rom_gets_its_boot_step() {
    DEBIAN_12.run(|| {
        let tpm = Tpm::start("first", 2321);
        sh(&format!(
            "usermod -p '{}' root; yescryptctl setup --rom-size none --seal tpm2 --tpm2-device {}",
            cheap_hash(),
            tpm.device
        ));
        stack("");
        add_user("alice");
        reboot();
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        sh("yescryptctl export /var/lib/yescrypt/backup");
        expect("yescryptctl seal --with external", 2, &["backup is an export"]);
        expect("systemctl disable yescrypt-rom; yescryptctl status", 1, &["nothing unseals"]);
    });
}

#[test]
fn a_failed_setup_keeps_the_boot_step_of_what_it_sealed() {
    DEBIAN_12.run(|| {
        let tpm = Tpm::start("first", 2321);
        stack("");
        add_user("alice");
        sh(&format!("usermod -p '{}' root; yescryptctl enable", cheap_hash()));
        sh("yescryptctl key create main; yescryptctl export /run/all; yescryptctl key apply main");
        let setup = "yescryptctl setup --rom-size 4096G --seal tpm2 --tpm2-device";
        expect(&format!("{setup} /dev/absent"), 2, &["rolled back"]);
        assert_ne!(attempt("systemctl is-enabled yescrypt-rom").0, 0);
        expect(&format!("{setup} {}", tpm.device), 2, &["the secrets stay sealed"]);
        sh("systemctl is-enabled yescrypt-rom");
        reboot();
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        // With the boot step enabled already, the sealing is still not called rolled back.
        sh("yescryptctl unseal");
        expect(&format!("{setup} {}", tpm.device), 2, &["the secrets stay sealed"]);
    });
}

#[test]
fn a_tpm_in_lockout_is_named_and_each_cure_works() {
    BOTH_DEBIANS.run(|| {
        let mut tpm = sealed_site();
        // Dropping it is a power cut, which counts as a failed try.
        for _ in 0..3 {
            drop(tpm);
            tpm = Tpm::start("first", 2321);
            reboot();
        }
        only_root_gets_in("dictionary-attack lockout");
        for command in ["rom load", "import /run/export"] {
            let said = expect(&format!("yescryptctl {command}"), 2, &["lockout", "unlock FILE"]);
            assert!(!said.contains("replaced") && !said.contains("import FILE"), "{said}");
        }
        reboot();
        sh("yescryptctl unlock /run/export");
        assert_eq!(login("alice", PASSWORD), "SUCCESS");

        // systemd runs the boot step again unless it exits with 0 or 2.
        let unit = read("/usr/lib/systemd/system/yescrypt-rom.service");
        assert!(unit.contains("\nRestart=on-failure\nRestartPreventExitStatus=2 "));
        let boot_step = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
        reboot();
        expect(boot_step, 75, &["tpm2_dictionarylockout --clear-lockout"]);
        sh(&format!("tpm2_dictionarylockout --clear-lockout -T {}; {boot_step}", tpm.device));
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        expect(&format!("echo > /var/lib/yescrypt/bad.rom; {boot_step}"), 2, &["bad.rom"]);
    });
}

#[test]
fn no_binding_is_made_or_trusted_that_the_next_boot_cannot_meet() {
    BOTH_DEBIANS.run(|| {
        let tpm = Tpm::start("first", 2321);
        set_up();
        let device = tpm.device.clone();
        let seal = format!("yescryptctl seal --with tpm2 --tpm2-device {device}");
        sh(&format!(
            "yescryptctl export /run/export
             for pcr in 11 16; do tpm2_pcrextend -T {device} $pcr:sha256={}; done",
            "1".repeat(64)
        ));
        for (pcrs, cause) in [("11", "PCR 11"), ("7+16", "PCR 16"), ("16", "PCR 16")] {
            for flag in ["--dry-run", ""] {
                expect(&format!("{seal} --tpm2-pcrs {pcrs} {flag}"), 2, &["next boot", cause]);
            }
        }
        sh("test ! -e /var/lib/yescrypt/sealing");

        // An earlier release chose PCR 16 by itself.
        sh(&format!(
            "{seal} --tpm2-pcrs 16 --force; sed -i 's/= 16//; s/^pcrs/& =/' \
            /var/lib/yescrypt/sealing"
        ));
        expect("yescryptctl status", 1, &["next boot", "PCR 16", "--tpm2-pcrs ''"]);
        sh("yescryptctl seal --with tpm2 --tpm2-pcrs ''; yescryptctl status");
        drop(tpm);
        let _after_a_reboot = Tpm::start("first", 2321);
        reboot();
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
    });
}

#[test]
fn a_key_that_is_still_sealed_is_neither_replaced_nor_taken_for_a_copy() {
    DEBIAN_12.run(|| {
        sh("yescryptctl key create main; yescryptctl export /run/other
            yescryptctl key remove main --purge; yescryptctl key create main
            yescryptctl export /run/ours; cp /var/lib/yescrypt/main.key /run/plain
            yescryptctl seal --with external");
        reboot();
        expect("yescryptctl import /run/other", 2, &["a different key named main"]);
        sh("install -Dm600 /run/plain /var/lib/yescrypt/removed/main@1.key");
        expect("yescryptctl key restore main", 2, &["has not been unsealed"]);
        sh("test -e /var/lib/yescrypt/removed/main@1.key");
    });
}

#[test]
fn no_secret_leaves_the_disk_for_memory_unless_an_export_has_it() {
    DEBIAN_12.run(|| {
        let _tpm = sealed_site();
        sh("yescryptctl key create late");
        // The TPM answers, but the boot step has not put the keys in memory.
        sh("rm /run/yescrypt-secrets/*");
        expect("yescryptctl seal --with external", 2, &["no export is known to hold key late"]);
        let twin = "sed -n 's/^key = //p' /run/export > /run/twin
            yescryptctl key create twin --group users --key-file /run/twin";
        expect(twin, 2, &["the same key as main"]);

        sh("yescryptctl unseal; cd /var/lib/yescrypt; mv late.key late.bak; cp main.key main.bak");
        let said = expect("yescryptctl seal --with external", 2, &["late.bak"]);
        assert!(!said.contains("main.bak"), "{said}");
    });
}

#[test]
fn a_purge_also_destroys_what_a_killed_command_has_left() {
    DEBIAN_12.run(|| {
        let key = "5a".repeat(32);
        sh(&format!("echo {key} | yescryptctl key create old --key-file -"));
        for before in ["true", "yescryptctl key remove old --force"] {
            sh(&format!("{before}; yescryptctl seal --with external --force"));
            attempt("strace -o /dev/null -e inject=rename:signal=KILL yescryptctl unseal");
            sh(&format!("grep -rl {key} /var/lib/yescrypt | grep /.old"));
        }
        sh("yescryptctl key remove old --purge --force");
        expect(&format!("grep -r {key} /var/lib/yescrypt /run/yescrypt-secrets"), 1, &[]);
    });
}

#[test]
fn a_purge_that_the_tpm_stops_is_logged_and_can_be_run_again() {
    DEBIAN_12.run(|| {
        let _tpm = sealed_site();
        sh("yescryptctl key create spare; cd /var/lib/yescrypt; cp sealing /run
            sed -i 's|^device.*|device = /dev/absent|' sealing");
        log::take();
        let purge = "yescryptctl key remove spare --purge --json";
        expect(purge, 2, &[r#""unfinished": "destroy key spare""#]);
        log::expect_one(&["failed", "destroy key spare"]);
        sh(&format!("cp /run/sealing /var/lib/yescrypt; {purge}; yescryptctl status"));
    });
}
