//! `enable` and `disable`.

use crate::lifecycle::{logins_are_sound, with_root_password};
use crate::prelude::*;

#[test]
fn switching_keeps_the_administrators_arguments() {
    BOTH_DEBIANS.run(|| {
        with_root_password();
        sh("sed -i 's/ nullok//' /etc/pam.d/common-auth; sed -i 's/obscure yescrypt$/& \
            remember=3/' /etc/pam.d/common-password; passwd -d root");
        let edited = sh("grep -hv '^#' /etc/pam.d/common-* | xargs");
        for (command, module) in
            [("enable", "pam_yescrypt"), ("disable", "pam_unix"), ("enable", "pam_yescrypt")]
        {
            // Any package may run pam-auth-update later.
            sh(&format!(
                "yescryptctl {command}; DEBIAN_FRONTEND=noninteractive pam-auth-update --package"
            ));
            assert_eq!(
                sh("grep -hv '^#' /etc/pam.d/common-* | xargs"),
                edited.replace("pam_unix", module)
            );
            assert_eq!(login("root", ""), "AUTH_ERR");
            logins_are_sound();
        }
        write("/etc/pam.d/own", "auth required pam_yescrypt.so\n");
        expect("yescryptctl disable", 2, &["/etc/pam.d/own:1: auth required pam_unix.so"]);
    });
}

#[test]
fn a_rule_that_the_administrator_moved_comes_back_without_nullok() {
    BOTH_DEBIANS.run(|| {
        with_root_password();
        sh("yescryptctl enable; passwd -d root");
        sh("sed -i -e /^auth.*pam_yescrypt/d -e '1i auth sufficient pam_unix.so' \
            /etc/pam.d/common-auth");
        assert_eq!(login("root", ""), "AUTH_ERR");
        sh("yescryptctl disable; DEBIAN_FRONTEND=noninteractive pam-auth-update --package");
        assert_eq!(login("root", ""), "AUTH_ERR");
        logins_are_sound();
    });
}

#[test]
fn an_interrupted_switch_brings_no_nullok_back() {
    DEBIAN_12.run(|| {
        with_root_password();
        sh("sed -i 's/ nullok//' /etc/pam.d/common-auth; passwd -d root");
        let tool = "/usr/local/sbin/pam-auth-update";
        for (command, signal) in [("enable", "TERM"), ("disable", "HUP")] {
            // To the whole group, as from a terminal, just before the stacks are written.
            let then = format!("kill -{signal} -$PPID");
            write(tool, format!("#!/bin/sh\n/usr/sbin/pam-auth-update \"$@\"; {then}"));
            let status =
                sh(&format!("chmod +x {tool}; setsid yescryptctl {command} >&2 || kill -l $?"));
            assert!(status.ends_with(signal), "{status}");
            assert_eq!(read("/etc/pam.d/common-auth").contains("pam_unix"), command == "disable");
            assert_eq!(login("root", ""), "AUTH_ERR");
        }
    });
}

#[test]
fn with_no_tool_it_prints_the_lines() {
    DEBIAN_12.run(|| {
        with_root_password();
        sh("rm /usr/sbin/pam-auth-update");
        expect(
            "yescryptctl enable",
            2,
            &["/etc/pam.d/common-auth:17: auth [success=1 default=ignore] pam_yescrypt.so nullok"],
        );
        expect(
            "sed -i s/pam_unix/pam_yescrypt/ /etc/pam.d/common-*; yescryptctl enable",
            0,
            &["Done: prove"],
        );
        logins_are_sound();
    });
}

#[test]
fn no_selection_is_left_in_debconf() {
    DEBIAN_12.run(|| {
        with_root_password();
        sh("echo set libpam-runtime/profiles yescrypt | debconf-communicate -f noninteractive; \
            yescryptctl disable");
        let selection =
            || sh("echo get libpam-runtime/profiles | debconf-communicate -f noninteractive");
        assert_eq!(selection(), "0 unix");
        write(CONF, "memory = 16");
        expect("yescryptctl enable", 2, &["as they were"]);
        assert_eq!(selection(), "0 unix");
        // It is only a cache.
        write(CONF, "");
        sh("rm /var/cache/debconf/*; yescryptctl enable; yescryptctl disable");
        logins_are_sound();
    });
}

#[test]
fn disable_finds_a_machine_that_was_left_open() {
    DEBIAN_12.run(|| {
        with_root_password();
        write(
            "/usr/share/pam-configs/extra",
            "Name: Extra\nDefault: yes\nPriority: 0\nAuth-Type: Additional\nAuth:\n\toptional \
             pam_echo.so\n",
        );
        sh(&format!("{UPDATE} --package; yescryptctl enable; {UPDATE} --remove yescrypt"));
        expect("yescryptctl disable", 2, &["lets in a wrong password", "--enable unix"]);
    });
}

#[test]
fn after_a_rescue_by_hand_no_selection_is_left_to_open_the_machine() {
    BOTH_DEBIANS.run(|| {
        with_root_password();
        let update = "DEBIAN_FRONTEND=noninteractive pam-auth-update";
        sh(&format!("{update} --enable mkhomedir; sed -i 's/ nullok//' /etc/pam.d/common-auth"));
        let rules = || sh("grep -hv '^#' /etc/pam.d/common-* | xargs");
        let stock = rules();
        let rescue = |files| {
            sh(&format!("yescryptctl enable; sed -i s/pam_yescrypt/pam_unix/ /etc/pam.d/{files}"))
        };
        rescue("common-*");
        for files in ["common-*", "common-auth"] {
            rescue(files);
            sh("yescryptctl disable; ! grep yescrypt$ /var/lib/pam/auth");
            assert_eq!(rules(), stock);
        }

        // A rule of the administrator's own neither gives its arguments nor takes any.
        let own = "auth optional pam_unix.so nullok";
        rescue("common-*");
        let auth = "/etc/pam.d/common-auth";
        sh(&format!(r"sed -i -e '1i {own}' -e '/pam_permit/a {own}' -e '$a # caf\xe9' {auth}"));
        let edited = rules();
        sh("dpkg-deb -e /opt/tests/libpam-yescrypt.deb /tmp/control");
        expect("DPKG_ROOT=/ /tmp/control/prerm remove", 1, &["yescryptctl disable"]);
        sh("yescryptctl disable; DPKG_ROOT=/ /tmp/control/prerm remove");
        assert_eq!(rules(), edited);
        sh(&format!(r"grep -q $'caf\xe9' {auth}; sed -i '/{own}/d' {auth}"));

        // With other edits too, only the administrator can decide.
        rescue("common-*");
        sh("sed -i '/pam_unix/i auth optional pam_echo.so' /etc/pam.d/common-auth");
        expect("yescryptctl disable", 2, &["--force --enable unix --disable yescrypt"]);
        sh(&format!("{update} --force --enable unix --disable yescrypt"));
        expect("yescryptctl disable", 0, &["No PAM service uses"]);
        sh("echo auth required pam_yescrypt.so > /etc/pam.d/common-auth.pam-old
            DPKG_ROOT=/ /tmp/control/prerm remove");
        sh(&format!("rm /usr/share/pam-configs/yescrypt; {update} --force"));
        logins_are_sound();
    });
}

const UPDATE: &str = "DEBIAN_FRONTEND=noninteractive pam-auth-update";
const SWITCH_STATE: &str = "cat /etc/pam.d/common-* /var/lib/pam/[!s]* /var/lib/pam/session*
    echo get libpam-runtime/profiles | debconf-communicate -f noninteractive";

/// Runs a command that is killed in place of its `nth` rename. Says whether it got that far.
fn is_killed(command: &str, nth: u32) -> bool {
    let renames = "?rename,?renameat,renameat2";
    let strace = format!("strace -o /dev/null -e inject={renames}:signal=KILL:when={nth}");
    attempt(&format!("{strace} yescryptctl {command}")).0 != 0
}

#[test]
fn a_kill_at_any_step_brings_no_nullok_back_and_the_next_run_finishes() {
    DEBIAN_12.run(|| {
        with_root_password();
        write(CONF, "memory = 1M\n");
        sh("sed -i 's/ nullok/ nodelay/' /etc/pam.d/common-auth; passwd -d root");
        let after =
            |command: &str| sh(&format!("yescryptctl {command} >/dev/null; {SWITCH_STATE}"));
        let (enabled, disabled) = (after("enable"), after("disable"));
        for nth in 1.. {
            let mut kills = 0;
            for (command, wanted) in [("enable", &enabled), ("disable", &disabled)] {
                kills += u32::from(is_killed(command, nth));
                if nth % 3 == 1 {
                    sh(&format!("{UPDATE} --package"));
                }
                assert_eq!([login("root", ""), login("alice", PASSWORD)], ["AUTH_ERR", "SUCCESS"]);
                assert_eq!(&after(command), wanted, "{command}, killed at {nth}");
            }
            if kills == 0 {
                return assert!(nth > 10, "strace killed nothing after step {nth}");
            }
        }
    });
}

#[test]
fn disable_works_once_a_full_disk_has_room_again() {
    DEBIAN_12.run(|| {
        with_root_password();
        sh("mkdir /opt/var; mount -t tmpfs -o size=32M tmpfs /opt/var; cd /var
            cp -a --parents lib/pam lib/yescrypt lib/dpkg cache/debconf /opt/var
            mount --move /opt/var /var; yescryptctl enable; yescryptctl disable");
        let stock = sh(SWITCH_STATE);
        let mut failures = 0;
        for free in [0, 4, 8, 20, 40] {
            sh(&format!(
                "yescryptctl enable; cat /dev/zero > /var/full || truncate -s -{free}K /var/full"
            ));
            let (code, said) = attempt("yescryptctl disable");
            assert!(code == 0 || said.contains("as they were"), "{free}: {said}");
            failures += code;
            logins_are_sound();
            sh("rm /var/full; yescryptctl disable");
            assert_eq!(sh(SWITCH_STATE), stock, "{free}");
        }
        assert_ne!(failures, 0);
    });
}

#[test]
fn enable_repairs_a_stack_that_lets_anyone_in() {
    BOTH_DEBIANS.run(|| {
        with_root_password();
        write(
            "/usr/share/pam-configs/extra",
            "Name: Extra\nDefault: yes\nPriority: 0\nAuth-Type: Additional\nAuth:\n\toptional \
             pam_echo.so\n",
        );
        write("/etc/pam.d/own", "auth required pam_yescrypt.so\n");
        // A proof that fails is no reason to open the machine again.
        for (conf, code) in [("", 0), ("memory = 16", 2)] {
            sh(&format!("{UPDATE} --package; yescryptctl enable; {UPDATE} --remove yescrypt"));
            assert_eq!(login("root", "anything"), "SUCCESS");
            expect("yescryptctl prove --as-is", 2, &["common-auth lets in a wrong password"]);
            write(CONF, conf);
            expect("yescryptctl enable", code, &["back in the shared stacks"]);
            logins_are_sound();
        }
    });
}

#[test]
fn the_proof_leaves_no_trace() {
    BOTH_DEBIANS.run(|| {
        with_root_password();
        sh("mkdir /var/log/faillock; cd /etc/pam.d
            echo 'dir = /var/log/faillock' >> /etc/security/faillock.conf
            sed -i 's/obscure/& remember=3/' common-password
            sed -i -e '1i auth optional pam_faillock.so authfail' \\
                -e '1i auth optional pam_faillock.so authfail dir=/var/log/absent' common-auth
            yescryptctl enable; touch /opt/before");
        let traces = "find /etc /var /run /tmp -newer /opt/before; find /var/log/faillock -type f";
        log::take();
        expect("yescryptctl enable; yescryptctl prove --as-is", 0, &["Done: prove"]);
        let confined = "setpriv --bounding-set=-sys_admin yescryptctl enable";
        expect(confined, 0, &["without a mount namespace"]);
        assert_eq!(sh(traces), "");
        assert!(!std::path::Path::new("/var/log/absent").exists());
        let lines = log::take();
        assert!(lines.iter().all(|line| line.contains(" yescryptctl: ")), "{lines:#?}");

        // The control: a real failure does leave a tally.
        login("alice", "wrong");
        assert!(sh(traces).contains("/var/log/faillock/alice"));
    });
}

#[test]
fn the_proof_covers_a_change_and_names_what_stops_it() {
    DEBIAN_12.run(|| {
        with_root_password();
        let stock = sh(SWITCH_STATE);
        let no_proc = "unshare --mount sh -c 'umount -l /proc; yescryptctl enable'";
        expect(no_proc, 2, &["/proc is not mounted", "mount -t proc"]);
        assert_eq!(sh(SWITCH_STATE), stock);
        let confined = "setpriv --bounding-set -sys_admin yescryptctl status";
        expect(confined, 0, &["without a mount namespace", "not everything could be tried"]);

        sh("sed -i '/^password/s/obscure/& use_authtok/' /etc/pam.d/common-password");
        expect("yescryptctl enable", 2, &["as they were", "cannot change a password"]);
        sh("yescryptctl enable --force; yescryptctl prove --as-is");
        sh("sed -i '1i auth required pam_exec.so /bin/sleep 100' /etc/pam.d/common-auth");
        expect("yescryptctl prove --as-is", 2, &["common-auth gave no answer in time"]);
    });
}
