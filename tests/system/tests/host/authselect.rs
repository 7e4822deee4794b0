//! `enable` and `disable` with the real authselect.

use system_tests::host::SERVERS;

use crate::layouts::{behaviour, prepare};
use crate::prelude::*;

const COPY: &str = "/etc/authselect/custom/yescrypt";

/// Hands the host over to authselect, as on Fedora.
fn select(profile: &str) {
    prepare();
    sh(&format!(
        "mkdir -p /etc/authselect/custom /var/lib/authselect /etc/dconf/db/distro.d/locks
        rm -f /etc/pam.d/{{common-*,runuser}}; echo auth required pam_deny.so > /etc/pam.d/other
        authselect select {profile} --force"
    ));
    let includes = ["auth", "account", "password"].map(|it| format!("{it} include system-auth\n"));
    write("/etc/pam.d/test", includes.concat());
}

fn generated() -> String {
    sh("authselect current --raw; cat /etc/authselect/*-auth /etc/nsswitch.conf")
}

#[test]
fn each_profile_behaves_as_before_and_comes_back() {
    SERVERS.run(|| {
        for profile in [
            "local",
            "local with-faillock with-pwhistory without-nullok",
            "local with-faillock with-systemd-homed",
            "sssd with-faillock",
            "winbind with-faillock",
        ] {
            select(profile);
            let (stock, before) = (generated(), behaviour());
            sh("yescryptctl enable; yescryptctl enable; ! grep pam_unix /etc/pam.d/*-auth");
            assert_eq!(behaviour(), before, "{profile}");
            sh("yescryptctl disable");
            assert_eq!(generated(), stock, "{profile}");
        }
    });
}

#[test]
fn faillock_does_not_count_a_missing_rom() {
    SERVERS.run(|| {
        for profile in ["local with-faillock", "sssd with-faillock"] {
            select(profile);
            sh("yescryptctl setup --rom-size 8M");
            assert_eq!(login("alice", PASSWORD), "SUCCESS");
            sh("yescryptctl rom unload --force");
            (0..4).for_each(|_| assert_eq!(login("alice", PASSWORD), "AUTHINFO_UNAVAIL"));
            sh("yescryptctl rom load");
            assert_eq!(login("alice", PASSWORD), "SUCCESS", "{profile}");
            (0..3).for_each(|_| assert_eq!(login("alice", "wrong"), "AUTH_ERR"));
            assert_eq!(login("alice", PASSWORD), "AUTH_ERR", "{profile}");
        }
    });
}

#[test]
fn authselect_keeps_every_edit() {
    SERVERS.run(|| {
        select("local with-faillock with-pwhistory");
        for (file, edit) in [
            ("/etc/pam.d/system-auth", "$a auth optional pam_echo.so"),
            ("/etc/nsswitch.conf", "/^passwd/s/$/ ldap/"),
        ] {
            sh(&format!("sed -i --follow-symlinks '{edit}' {file}"));
            let edited = generated();
            expect("yescryptctl enable", 2, &["would overwrite", file]);
            assert_eq!(generated(), edited);
            sh("yescryptctl enable --force; yescryptctl disable");
        }
        sh("grep -r '^passwd.* ldap' /var/lib/authselect/backups");

        // What `setup` advises for pam_pwhistory, and then the way out.
        let said = expect("yescryptctl setup --rom-size 8M", 2, &["pam_pwhistory", COPY]);
        sh(said.split('`').find(|command| command.contains("sed ")).unwrap());
        sh("yescryptctl setup --rom-size 8M; yescryptctl status");
        write(CONF, "memory = 1M\n");
        let ours = generated();
        expect("yescryptctl disable", 0, &["stays selected"]);
        sh("grep '^auth  *sufficient  *pam_unix.so nullok' /etc/pam.d/system-auth
            grep 'pam_unix.so.*remember=10' /etc/pam.d/system-auth");
        expect("yescryptctl disable", 0, &["No PAM service uses"]);
        sh("yescryptctl enable");
        assert_eq!(generated(), ours);

        sh(&format!("cp -r {COPY} {COPY}-site; authselect select custom/yescrypt-site"));
        expect("yescryptctl disable", 2, &["your profile custom/yescrypt-site"]);
        expect("authselect select local; yescryptctl enable", 0, &["had your edits"]);
        sh(&format!("grep remember=10 {COPY}-[0-9]*/system-auth"));

        // The profile that it came from is gone.
        sh("yescryptctl disable; authselect create-profile gone --base-on local
            authselect select custom/gone; yescryptctl enable; rm -r /etc/authselect/custom/gone");
        expect("yescryptctl disable", 0, &["stays selected"]);
        sh("! grep pam_yescrypt /etc/pam.d/system-auth");
    });
}
