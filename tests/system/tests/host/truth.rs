//! `status` says that all is well only when it is, and a command is done only when it is.

use crate::prelude::*;

#[test]
fn status_tries_the_shared_stacks() {
    DEBIAN_12.run(|| {
        set_up();
        log::take();
        expect("yescryptctl status", 0, &["Every local account can log in", "2 kind(s) of hash"]);
        assert_eq!(log::take(), [""; 0], "it leaves no line for fail2ban to count");
        for (edit, cause) in [
            ("1i auth sufficient pam_permit.so", "lets in"),
            ("1i auth requisite pam_deny.so", "right password"),
        ] {
            sh(&format!("sed -i '{edit}' /etc/pam.d/common-auth"));
            expect("yescryptctl status", 1, &["common-auth", cause]);
            sh("sed -i 1d /etc/pam.d/common-auth");
        }
    });
}

#[test]
fn status_goes_through_the_real_helper_and_service() {
    DEBIAN_12.run(|| {
        set_up();
        let service = Background::service("exec unshare --ipc /usr/libexec/yescryptd");
        expect("yescryptctl status", 0, &["yescryptd leaves alice", "not loaded"]);
        sh(&format!("kill -STOP {}", service.0.id()));
        expect("yescryptctl status", 1, &["yescryptd does not answer"]);
        drop(service);
        // As under a profile that denies the ROM to the helper alone.
        sh(&format!("cp {HELPER} /usr/libexec/real"));
        sh(&format!("cp /usr/bin/false {HELPER}; chmod 4755 {HELPER}"));
        expect("yescryptctl status", 1, &["the helper cannot check alice"]);
    });
}

#[test]
fn a_rescuer_whose_hash_is_refused_is_none() {
    DEBIAN_12.run(|| {
        sh(&format!("usermod -p '{}' root", hash("$y$j9T$LdJMENpBABJJ3hIHjB1Bi.", PASSWORD)));
        write(CONF, "max_memory = 8M\nmemory = 4M");
        expect("yescryptctl setup --rom-size 8M", 2, &["no administrator"]);
    });
}

#[test]
fn what_is_unwise_is_a_warning() {
    DEBIAN_12.run(|| {
        set_up();
        let good = read(CONF);
        for (lines, warnings) in [
            ("rom = none\nkey = \"\"", &["get no ROM", "get no key"][..]),
            ("portable_users = root, Admin", &["portable_users do not exist: Admin"]),
            ("verify_groups = nosuch", &["verify_groups do not exist: nosuch"]),
            ("kernel = abacus", &["no kernel abacus"]),
            ("refusal_time = 0.1ms", &["over refusal_time"]),
        ] {
            write(CONF, format!("{good}{lines}\n"));
            expect("yescryptctl status", 0, warnings);
        }
        write(CONF, good.replace("memory = 1M", ""));
        add_account("open", "");
        sh("sed -i 's/pam_yescrypt.so/& rounds=3/' /etc/pam.d/common-password");
        expect("yescryptctl status", 0, &["no password: open", "new hashes: 4 MiB"]);
    });
}

#[test]
fn output_that_goes_nowhere_is_a_failure() {
    DEBIAN_12.run(|| {
        site();
        for command in ["export", "key apply --none --stdin < /etc/shadow"] {
            let closed = "exec 3> >(true); wait $!";
            expect(&format!("{closed}; yescryptctl {command} >&3"), 2, &["Broken pipe"]);
        }
        let encoded = "grep alice /etc/shadow | base64 | yescryptctl key apply --none --stdin";
        expect(encoded, 2, &["not clear"]);
    });
}

#[test]
fn without_setuid_a_hash_that_the_service_cannot_check_is_a_fault() {
    DEBIAN_12.run(|| {
        set_up();
        add_account("large", &hash("$y$j9T$LdJMENpBABJJ3hIHjB1Bi.", PASSWORD));
        append(CONF, "service_memory = 8M");
        let _service = Background::service("");
        expect("yescryptctl status", 0, &["leaves large"]);
        sh(&format!("chmod u-s {HELPER}"));
        expect("yescryptctl status", 1, &["leaves large", "screen lockers refuse"]);
    });
}
