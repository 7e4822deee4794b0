//! Servers that can be set to read shadow by themselves. The server shows whether it does, by
//! refusing a protected account, and `status` must say the same.

use std::net::TcpStream;

use system_tests::host::{self, READERS};

use crate::prelude::*;

/// Protects alice, on a host where no server starts at boot.
fn protected() {
    crate::lifecycle::with_root_password();
    add_account("bob", &cheap_hash());
    sh("rm /etc/rc2.d/S* /etc/systemd/system/multi-user.target.wants/*
        yescryptctl setup --rom-size 8M; yescryptctl export /root/secrets; yescryptctl protect");
    assert!(login("alice", PASSWORD) == "SUCCESS" && field("alice").contains("$KEY."));
}

struct Server<'a> {
    name: &'a str,
    start: &'a str,
    /// Succeeds once the server takes requests.
    is_up: &'a dyn Fn() -> bool,
    /// A command that succeeds if the server lets `$user` in with `$password`.
    log_in: &'a str,
}

impl Server<'_> {
    #[track_caller]
    fn check(&self, setting: &str, reads_shadow: bool) {
        let name = self.name;
        sh(&format!("usermod -p '{}' bob; {} &>/dev/null", cheap_hash(), self.start));
        wait_until("the server is up", self.is_up);
        let admits = |user: &str| {
            attempt(&format!("user={user} password='{PASSWORD}'; {}", self.log_in)).0 == 0
        };
        assert!(admits("bob"), "{name} refuses a portable hash: {setting}\n{:#?}", log::take());
        assert_eq!(admits("alice"), !reads_shadow, "{name}: {setting}");
        let status = attempt("yescryptctl status").1;
        let is_named = status.contains(&format!("{name} checks shadow"));
        assert_eq!(is_named, reads_shadow, "{setting}\n{status}");
        wait_until("the server has stopped", || attempt(&format!("pkill -9 {name}")).0 != 0);
    }
}

fn listens(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}

#[test]
fn ftp_servers() {
    READERS.run(|| {
        protected();
        let ftp = |name, start| Server {
            name,
            start,
            is_up: &|| listens(21),
            log_in: r#"curl -sI -u "$user:$password" ftp://127.0.0.1/"#,
        };
        if host::suite() == "bookworm" {
            for (value, reads) in [("no", false), ("yes", true), ("On", true), ("1", true)] {
                write("/etc/pure-ftpd/conf/UnixAuthentication", format!("{value}\n"));
                ftp("pure-ftpd", "/etc/init.d/pure-ftpd start").check(value, reads);
            }
            return;
        }
        for (setting, reads) in [
            ("", false),
            ("AuthPAM True\nAuthOrder mod_auth_pam.c* mod_auth_unix.c", false),
            ("AuthOrder mod_auth_unix.c mod_auth_pam.c", false),
            ("AuthOrder mod_auth_unix.c", true),
            ("AuthPAM off", true),
            ("AuthPAM \"No\"", true),
            ("authpam\tfalse", true),
            ("AuthPAM 0", true),
        ] {
            write("/etc/proftpd/conf.d/site.conf", format!("{setting}\n"));
            ftp("proftpd", "proftpd").check(setting, reads);
        }
    });
}

#[test]
fn saslauthd() {
    READERS.run(|| {
        protected();
        for (mechanism, reads) in [("-a pam", false), ("-a shadow", true), ("-ashadow", true)] {
            let start =
                format!("rm -rf /run/saslauthd; mkdir /run/saslauthd; saslauthd {mechanism}");
            Server {
                name: "saslauthd",
                start: &start,
                is_up: &|| attempt("test -S /run/saslauthd/mux").0 == 0,
                log_in: r#"testsaslauthd -u "$user" -p "$password""#,
            }
            .check(mechanism, reads);
        }
    });
}

#[test]
fn exim() {
    READERS.run(|| {
        protected();
        sh("mkdir -p /run/saslauthd; saslauthd -a pam; usermod -aG sasl,shadow Debian-exim");
        let shadow = "crypteq{$auth3}{${extract{1}{:}{${lookup{$auth2}lsearch{/etc/shadow}}}}}";
        let template = read("/etc/exim4/exim4.conf.template");
        for (condition, reads) in [("saslauthd{{$auth2}{$auth3}}", false), (shadow, true)] {
            let plain = "site:\ndriver = plaintext\npublic_name = PLAIN\nserver_prompts = :";
            let settings = format!("{template}\n{plain}\nserver_condition = ${{if {condition}}}\n");
            write("/etc/exim4/exim4.conf.template", settings);
            Server {
                name: "exim4",
                start: "update-exim4.conf; exim4 -bd",
                is_up: &|| listens(25),
                log_in: r#"curl -s -u "$user:$password" -X NOOP smtp://127.0.0.1/"#,
            }
            .check(condition, reads);
        }
    });
}

#[test]
fn dropbear() {
    READERS.run(|| {
        protected();
        // The `s` in a file's name is not the option for keys only.
        for start in ["dropbear", "dropbear -b/etc/issue"] {
            Server {
                name: "dropbear",
                start,
                is_up: &|| listens(22),
                log_in: r#"DROPBEAR_PASSWORD=$password dbclient -y -y "$user@127.0.0.1" true"#,
            }
            .check(start, true);
        }
        let _keys_only = Background::start("exec dropbear -Fs");
        wait_until("it listens", || listens(22));
        assert!(!sh("yescryptctl status").contains("dropbear"));
    });
}

/// Debian builds Courier without authshadow, so no server can show this.
#[test]
fn courier() {
    READERS.run(|| {
        protected();
        sh("systemctl enable courier-authdaemon; yescryptctl status");
        sh("sed -i '/^authmodulelist=/s/authpam/authshadow/' /etc/courier/authdaemonrc");
        expect("yescryptctl status", 1, &["authdaemond checks shadow", "authpam"]);
    });
}
