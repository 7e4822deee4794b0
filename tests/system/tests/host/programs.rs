//! Real programs and other modules, with a ROM account and the distribution's own stacks.

use crate::prelude::*;

const NEW: &str = "battery staple";

/// Gives the uids of alice, who has a ROM and a key, and of bob.
fn enabled() -> (u32, u32) {
    let users = (site(), add_user("bob"));
    sh("yescryptctl enable; sed -i 's/pam_yescrypt.so nullok/& nodelay/' /etc/pam.d/common-auth; \
        sed -i /pam_faildelay/d /etc/pam.d/login");
    users
}

#[test]
fn login_su_and_sudo() {
    BOTH_DEBIANS.run(|| {
        let (alice, bob) = enabled();
        Terminal::run("exec login")
            .answer("login: ", "alice")
            .answer("Password: ", "wrong")
            .see("Login incorrect")
            .answer("login: ", "nemo")
            .answer("Password: ", PASSWORD)
            .see("Login incorrect")
            .answer("login: ", "alice")
            .answer("Password: ", PASSWORD)
            .answer("$ ", "id -un; exit")
            .see("alice\r\n")
            .exits(0);
        log::expect_one(&["pam_yescrypt(login:session): session opened for user alice"]);

        Terminal::run(&format!("{} su alice -c id", as_user(bob)))
            .answer("Password: ", PASSWORD)
            .see("(alice)")
            .exits(0);
        write("/etc/sudoers.d/alice", "alice ALL=(ALL) ALL\n");
        Terminal::run(&format!("{} sudo id", as_user(alice)))
            .answer("password for alice: ", "wrong")
            .see("Sorry, try again.")
            .answer("password for alice: ", PASSWORD)
            .see("uid=0(root)")
            .exits(0);
    });
}

#[test]
fn passwd_and_chpasswd() {
    BOTH_DEBIANS.run(|| {
        let (alice, _) = enabled();
        let passwd = |old| {
            Terminal::run(&format!("{} passwd", as_user(alice))).answer("Current password: ", old)
        };
        let before = read("/etc/shadow");
        passwd("wrong").see("password unchanged").exits(10);
        assert_eq!(read("/etc/shadow"), before);
        passwd(PASSWORD)
            .answer("New password: ", NEW)
            .answer("Retype new password: ", NEW)
            .exits(0);
        assert_eq!(pam("alice").auth(PASSWORD).auth(NEW).code(), "AUTH_ERR SUCCESS");

        Terminal::run("passwd alice")
            .answer("New password: ", "by root")
            .answer("Retype new password: ", "by root")
            .exits(0);
        assert_eq!(login("alice", "by root"), "SUCCESS");
        sh("printf 'alice:first: one\\nbob:second one\\n' | chpasswd");
        assert_eq!([login("alice", "first: one"), login("bob", "second one")], ["SUCCESS"; 2]);
        assert!(field("alice").contains("$KEY.") && field("bob").contains("$KEY."));
    });
}

#[test]
fn sshd_on_loopback() {
    BOTH_DEBIANS.run(|| {
        enabled();
        let _sshd = Background::start(
            "mkdir -p /run/sshd; exec /usr/sbin/sshd -D -o KbdInteractiveAuthentication=yes -o \
             ListenAddress=127.0.0.1",
        );
        wait_until("sshd listens", || std::net::TcpStream::connect("127.0.0.1:22").is_ok());
        let ssh = |method: &str, command: &str| {
            Terminal::run(&format!(
                "ssh -t -o StrictHostKeyChecking=no -o PreferredAuthentications={method} \
                 alice@127.0.0.1 {command}"
            ))
        };
        for method in ["password", "keyboard-interactive"] {
            ssh(method, "id")
                .answer("assword: ", "wrong")
                .answer("assword: ", PASSWORD)
                .see("(alice)")
                .exits(0);
        }
        sh("chage -d 0 alice");
        ssh("keyboard-interactive", "id")
            .answer("Password: ", PASSWORD)
            .see("required to change")
            .answer("Current password: ", PASSWORD)
            .answer("New password: ", NEW)
            .answer("Retype new password: ", NEW)
            .see("(alice)")
            .exits(0);
        sh("chage -d 0 alice");
        ssh("password", "")
            .answer("password: ", NEW)
            .answer("Current password: ", NEW)
            .answer("New password: ", "third one")
            .answer("Retype new password: ", "third one")
            .see("updated successfully")
            .exits(0);
        assert_eq!(pam("alice").auth("third one").account().code(), "SUCCESS SUCCESS");
    });
}

#[test]
fn a_screen_locker_and_a_service_in_group_shadow() {
    BOTH_DEBIANS.run(|| {
        let (alice, bob) = enabled();
        write("/etc/pam.d/test", "@include common-auth\n@include common-account\n");
        let unlock =
            |steps: String| host(&steps).pam("alice").auth("wrong").auth(PASSWORD).account().code();
        assert_eq!(unlock(format!("user {alice}")), "AUTH_ERR SUCCESS SUCCESS");
        assert_eq!(unlock("groups 42; gid 33 33; uid 33 33".into()), "AUTH_ERR SUCCESS SUCCESS");
        assert_eq!(unlock(format!("user {bob}")), "AUTH_ERR AUTH_ERR AUTH_ERR");
    });
}

#[test]
fn the_example_stacks_with_faillock_and_pwquality() {
    BOTH_DEBIANS.run(|| {
        let alice = site();
        let example = |name: &str| {
            sh(&format!(
                "cp /usr/share/doc/pam_yescrypt/examples/pam.d/{name} /etc/pam.d/test; mkdir -p \
                 /run/faillock"
            ))
        };
        example("minimal");
        assert_eq!(
            pam("alice").auth(PASSWORD).account().call("open_session", 0).code(),
            "SUCCESS SUCCESS SUCCESS"
        );

        example("hardened");
        sh("yescryptctl rom unload --force");
        (0..6).for_each(|_| assert_eq!(login("alice", PASSWORD), "AUTHINFO_UNAVAIL"));
        sh("yescryptctl rom load");
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        (0..5).for_each(|_| assert_ne!(login("alice", "wrong"), "SUCCESS"));
        assert_eq!(login("alice", PASSWORD), "AUTH_ERR");
        sh("faillock --user alice --reset");

        let change = |answers: &[&str]| {
            host(&format!("uid {alice} 0")).pam("alice").change(answers).run().concat()
        };
        let said = change(&[PASSWORD, "abc", NEW, NEW]);
        assert!(said.contains("BAD PASSWORD") && said.ends_with("SUCCESS"), "{said}");
        assert!(change(&[NEW, PASSWORD, PASSWORD]).contains("already used"));
        assert_eq!(login("alice", NEW), "SUCCESS");
    });
}

#[test]
fn fail2ban_bans_the_right_address() {
    DEBIAN_12.run(|| {
        site();
        stack("audit");
        log::take();
        for user in [
            "alice",
            "nemo",
            "x rhost=203.0.113.9 user=y",
            "x\nDec 25 00:00:00 testhost su: forged",
        ] {
            pam(user)
                .then(&format!("set rhost ={}; set tty ={}", hex("192.0.2.7"), hex("ssh")))
                .auth("wrong")
                .run();
        }
        let lines = log::take()
            .into_iter()
            .map(|line| format!("Dec 25 00:00:00 testhost {}\n", line.split_once(' ').unwrap().1));
        write("/tmp/log", lines.collect::<String>());
        let banned = || sh("fail2ban-regex -o ip /tmp/log pam-generic | xargs");
        assert_eq!(banned(), "");
        sh("cp /usr/share/doc/pam_yescrypt/examples/fail2ban/common.local /etc/fail2ban/filter.d");
        assert_eq!(banned(), ["192.0.2.7"; 4].join(" "));
    });
}

#[test]
fn name_caches_are_flushed_after_a_change() {
    DEBIAN_12.run(|| {
        stack("");
        append("/etc/passwd", &format!("old:{}:2000:2000::/:/bin/sh", cheap_hash()));
        write(
            "/etc/nscd.conf",
            "enable-cache passwd yes\npositive-time-to-live passwd 600\ncheck-files passwd no\n",
        );
        let _nscd = Background::start("mkdir -p /run/nscd; exec nscd --foreground");
        wait_until("nscd listens", || attempt("nscd -g").0 == 0);
        // A stand-in for sssd, which needs a directory of its own.
        sh("mkdir -p /var/lib/sss/pipes; touch /var/lib/sss/pipes/nss");
        write("/usr/sbin/sss_cache", "#!/bin/sh\necho \"$@\" > /tmp/flushed\n");
        sh("chmod +x /usr/sbin/sss_cache");
        assert_eq!(pam("old").auth(PASSWORD).change(&[NEW, NEW]).code(), "SUCCESS SUCCESS");
        assert_eq!((login("old", NEW), read("/tmp/flushed")), ("SUCCESS".into(), "-U\n".into()));
        expect("yescryptctl enable", 0, &["Done: prove"]);
    });
}

#[test]
fn dovecot_on_loopback() {
    DEBIAN_12.run(|| {
        enabled();
        write(
            "/etc/dovecot/dovecot.conf",
            "protocols = imap\nlisten = 127.0.0.1\nssl = no\nauth_failure_delay = 0\n\
             mail_location = maildir:~/Maildir\n\
             passdb {\n  driver = pam\n}\nuserdb {\n  driver = passwd\n}\n",
        );
        let _dovecot = Background::start("exec dovecot -F");
        wait_until("Dovecot listens", || std::net::TcpStream::connect("127.0.0.1:143").is_ok());
        let imap = |password: &str| {
            sh(&format!(
                r#"exec 3<>/dev/tcp/127.0.0.1/143; read -r <&3
                   echo 'a LOGIN alice "{password}"' >&3; grep -m1 '^a ' <&3"#
            ))
        };
        assert!(imap(PASSWORD).starts_with("a OK"));
        let _service = Background::service("");
        sh(&format!("rm {HELPER}"));
        assert!(imap(PASSWORD).starts_with("a OK"));
        assert!(imap("wrong").starts_with("a NO [AUTHENTICATIONFAILED]"));
    });
}

#[test]
fn servers_that_go_round_pam_are_found_first() {
    BOTH_DEBIANS.run(|| {
        crate::lifecycle::with_root_password();
        let (setup, config) = ("yescryptctl setup --rom-size 8M", "/etc/ssh/sshd_config");
        sh(&format!("sed -i /^UsePAM/d {config}; {setup} --dry-run; systemctl enable ssh"));
        expect(setup, 2, &["sshd checks shadow", "UsePAM yes"]);
        sh(&format!("sed -i '1i PasswordAuthentication no' {config}; {setup} --dry-run"));
        let strict = read(config);
        write("/etc/ssh/Users.conf", "passwordAuthentication \"yes\"");
        for line in ["PasswordAuthentication yes", "PasswordAuthentication=yes", "Include Us*.conf"]
        {
            write(config, format!("{strict}Match User alice\n\t{line}\n"));
            expect(setup, 2, &["sshd checks shadow"]);
        }
        sh(&format!("sed -i '1i UsePAM yes' {config}; {setup}; yescryptctl export /root/secrets"));

        // A second sshd, with options of its own.
        let second = Background::start("exec /usr/sbin/sshd -D -p 2222 -o UsePAM=no");
        wait_until("it listens", || std::net::TcpStream::connect("127.0.0.1:2222").is_ok());
        expect("yescryptctl protect", 2, &["sshd checks shadow"]);
        expect("yescryptctl status", 1, &["-o UsePAM=yes"]);
        drop(second);

        if system_tests::host::suite() == "bookworm" {
            sh("systemctl enable dovecot; yescryptctl status");
            write("/etc/dovecot/local.conf", "passdb {\n  driver = shadow\n}\n");
            expect("yescryptctl status", 1, &["dovecot checks shadow"]);
        }
    });
}

#[test]
fn web_servers_that_read_shadow_are_found_while_enabled_or_running() {
    system_tests::host::APPLICATIONS.run(|| {
        crate::lifecycle::with_root_password();
        let setup = "yescryptctl setup --rom-size 8M --dry-run";
        let nginx = "auth_basic staff;\nauth_basic_user_file /etc/shadow;\n";
        let apache = "<Location />\n\tAuthUserFile \"/etc/shadow\"\n</Location>\n";
        for (server, file, setting, start, stop) in [
            ("nginx", "conf.d", nginx, "nginx", "nginx -s stop"),
            ("nginx", "snippets", nginx, "nginx", "nginx -s stop"),
            ("apache2", "conf-enabled", apache, "apachectl start", "apachectl stop"),
        ] {
            let (file, found) =
                (format!("/etc/{server}/{file}/staff.conf"), format!("{server} checks"));
            write(&file, "# It once read /etc/shadow.\n");
            sh(&format!("systemctl enable {server}; {setup}"));
            write(&file, setting);
            expect(setup, 2, &[&found]);
            sh(&format!("systemctl disable {server}; {setup}; {start} &>/dev/null"));
            wait_until("the running server is found", || attempt(setup).1.contains(&found));
            sh(stop);
            wait_until("it has stopped", || attempt(setup).0 == 0);
            sh(&format!("rm {file}"));
        }
    });
}

#[test]
fn a_locker_that_holds_pam_unix_is_named_before_its_users_hash_moves() {
    DEBIAN_12.run(|| {
        crate::lifecycle::with_root_password();
        let setup = "yescryptctl setup --rom-size 8M";
        // chsh stands for a locker: it runs with the user's real id, and waits at its prompt.
        let chsh = format!("{} chsh -s /bin/bash", as_user(1000));
        let locker = Terminal::run(&chsh).see("Password: ");
        let _forgotten = Terminal::run(&chsh).see("Password: ");
        expect(setup, 2, &["chsh (process", "refuses alice"]);
        sh(&format!("{setup} --force; yescryptctl export /root/secrets"));
        expect("yescryptctl protect", 2, &["still holds pam_unix"]);
        expect("yescryptctl status", 0, &["still holds pam_unix"]);
        // Automatic protection passes over her alone, though another account has the same hash.
        add_account("carol", &cheap_hash());
        let automatic = "touch /var/lib/yescrypt/.automatic; yescryptctl protect --automatic";
        expect(automatic, 2, &["refuses alice"]);
        assert!(field("carol").contains("$KEY.") && field("alice") == cheap_hash());
        sh("usermod -p '!' alice; yescryptctl protect --automatic");
        sh(&format!("usermod -p '{}' alice", cheap_hash()));
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        expect("yescryptctl status", 1, &["still holds pam_unix"]);
        add_account("bob", &cheap_hash());
        sh("yescryptctl protect");
        locker.answer("", PASSWORD).exits(1);
        let said = expect("yescryptctl status", 1, &["still holds pam_unix"]);
        sh(said.split_once("Cure: ").unwrap().1.split('`').nth(1).unwrap());
        wait_until("the cure has worked", || attempt("yescryptctl status").0 == 0);
        assert_eq!([login("alice", "wrong"), login("alice", PASSWORD)], ["AUTH_ERR", "SUCCESS"]);

        let locker = Terminal::run(&chsh).see("Password: ");
        sh("yescryptctl status");
        locker.answer("", PASSWORD).exits(0);
    });
}

#[test]
fn a_hash_that_only_pam_unix_accepts_stops_the_switch() {
    BOTH_DEBIANS.run(|| {
        crate::lifecycle::with_root_password();
        add_account("sysv", &format!("{},M.z8", sh("perl -e 'print crypt(q(secret), q(ab))'")));
        assert_eq!(login("sysv", "secret"), "SUCCESS");
        for command in ["enable", "setup --rom-size 8M"] {
            expect(&format!("yescryptctl {command}"), 2, &["ageing suffix: sysv", "vipw -s"]);
        }
        sh("sed -i s/,M.z8// /etc/shadow; yescryptctl enable");
        assert_eq!([login("sysv", "secret"), login("sysv", "wrong")], ["SUCCESS", "AUTH_ERR"]);
    });
}
