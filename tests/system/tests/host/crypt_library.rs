//! The recipes for Dovecot, nginx and Apache, run as the manual prints them on a booted host.

use system_tests::host::{APPLICATIONS, suite};
use system_tests::manual;

use crate::machine::Machine;
use crate::plugins::http_status;
use crate::prelude::*;

/// A line that `protect` must leave, so that it exits with 1.
const UNKNOWN: &str = "odd:{UNKNOWN}c2FsdA==";

/// A booted host on which one page of the manual is being followed.
struct Reader {
    machine: Machine,
    page: &'static str,
}

impl Reader {
    /// Boots with this server running, and the service switched on.
    fn boot(server: &str, page: &'static str) -> Self {
        site();
        sh(&format!("systemctl enable {server} yescrypt-rom yescryptd-varlink.socket"));
        Self { machine: Machine::boot(), page }
    }

    #[track_caller]
    fn follow(&self, heading: &str) {
        self.machine.follow(&manual::commands(self.page, heading));
    }

    /// Follows the page up to the conversion of `file`, which has these users and one odd line.
    fn protect(&self, file: &str, users: &[(&str, String)]) {
        for (user, hash) in users {
            append(file, &format!("{user}:{hash}"));
        }
        append(file, UNKNOWN);
        // Configuration tools often make the file a link.
        sh(&format!("mv {file} {file}.real; ln -s {file}.real {file}"));
        let owner = || sh(&format!("test -L {file}; stat -Lc %U:%G:%a {file}"));
        let before = owner();
        for heading in ["Create a key", "Load the library", "Add a user", "Convert the users"] {
            self.follow(heading);
        }
        assert_eq!(sh(&format!("grep -vF '$KEY.' {file}")), UNKNOWN);
        assert_eq!(owner(), before);
        append(file, &format!("ordinary:{}", cheap_hash()));
    }

    fn stop_the_service(&self) {
        self.machine.run("systemctl stop yescryptd-varlink.socket yescryptd.socket yescryptd");
    }
}

/// `passdb` is all that Debian's own configuration gains.
fn dovecot(passdb: &str, when_away: &str) {
    sh("sed -i /auth-system/d /etc/dovecot/conf.d/10-auth.conf
        install -m 640 -g dovecot /dev/null /etc/dovecot/users");
    write("/etc/dovecot/conf.d/50-users.conf", passdb);
    let schemes = ["SHA512-CRYPT", "SHA256-CRYPT", "BLF-CRYPT", "SSHA", "SSHA512"];
    let made = |scheme| sh(&format!("doveadm -O pw -s {scheme} -p '{PASSWORD}'"));
    let names = schemes.map(str::to_lowercase);
    let mut old: Vec<_> = names.iter().map(String::as_str).zip(schemes.map(made)).collect();
    old.push(("md5", format!("{{MD5-CRYPT}}{}", hash("$1$salt", PASSWORD))));
    let reader = Reader::boot("dovecot", "dovecot.md");
    reader.protect("/etc/dovecot/users", &old);

    let login = |user: &str, password: &str| {
        reader.machine.run(&format!(
            r#"exec 3<>/dev/tcp/127.0.0.1/143; read -r <&3
               echo "a LOGIN {user} \"{password}\"" >&3; grep -m1 "^a " <&3"#
        ))
    };
    let answers = |user: &str, password: &str, wanted: &str| {
        let reply = login(user, password);
        let log = || reader.machine.run("journalctl -n 30");
        assert!(reply.contains(wanted), "{user} on {}: {reply}\n{}", suite(), log());
    };
    for user in old.iter().map(|(user, _)| *user).chain(["ada", "ordinary"]) {
        answers(user, PASSWORD, "a OK");
    }
    // Dovecot delays each further failure from one address, until it restarts.
    let restart = || reader.machine.run("systemctl restart dovecot");
    for wrong in ["wrong", &"x".repeat(600)] {
        answers("ada", wrong, "[AUTHENTICATIONFAILED]");
        restart();
    }
    reader.stop_the_service();
    answers("ordinary", PASSWORD, "a OK");
    answers("ada", PASSWORD, when_away);
    expect(&reader.machine.inside("journalctl"), 0, &["yescrypt: cannot check a password"]);
    reader.follow("Stop using it");
    answers("ordinary", PASSWORD, "a OK");
    expect("grep -r yescrypt /etc/dovecot", 1, &[]);
}

#[test]
fn dovecot_2_3() {
    DEBIAN_12.with_cgroups().run(|| {
        dovecot(
            "passdb {\n  driver = passwd-file\n  args = /etc/dovecot/users\n}\n\
             userdb {\n  driver = static\n  args = uid=alice gid=alice home=/home/alice\n}\n",
            "[AUTHENTICATIONFAILED]",
        )
    });
}

#[test]
fn dovecot_2_4_in_its_workers() {
    APPLICATIONS.with_cgroups().run(|| {
        dovecot(
            "passdb passwd-file {\n  passwd_file_path = /etc/dovecot/users\n  use_worker = yes\n\
             default_password_scheme = crypt\n}\n\
             userdb static {\n  fields {\n    uid = alice\n    gid = alice\n\
             home = /home/alice\n  }\n}\n",
            "[UNAVAILABLE]",
        )
    });
}

/// `reexecute` is what the server's package does on an upgrade.
fn web_server(server: &str, page: &'static str, reexecute: &str, when_away: &str) {
    let file = format!("/etc/{server}/htpasswd");
    sh(&format!("install -m 640 -g www-data /dev/null {file}"));
    let made = |flag| sh(&format!("htpasswd -nb{flag} x '{PASSWORD}' | cut -s -d: -f2"));
    let old = [("bcrypt", made("B")), ("sha512", made("5")), ("sha1", made("s"))];
    let reader = Reader::boot(server, page);
    reader.protect(&file, &old);
    reader.machine.run(reexecute);

    let status = |user: &str, typed: &str| http_status(&reader.machine.enter, user, typed);
    for user in ["bcrypt", "sha512", "sha1", "ada", "ordinary"] {
        let statuses = [PASSWORD, "wrong", &"x".repeat(600)].map(|typed| status(user, typed));
        assert_eq!(statuses, ["200", "401", "401"], "{user}");
    }
    reader.stop_the_service();
    assert_eq!([status("ada", PASSWORD), status("ordinary", PASSWORD)], [when_away, "200"]);
    expect(&reader.machine.inside("journalctl"), 0, &["yescrypt: cannot check a password"]);
    reader.follow("Stop using it");
    assert_eq!(status("ordinary", PASSWORD), "200");
    expect(&reader.machine.inside(&format!("pgrep {server} | xargs pmap | grep yescrypt")), 1, &[]);
}

#[test]
fn nginx() {
    APPLICATIONS.with_cgroups().run(|| {
        write(
            "/etc/nginx/conf.d/auth.conf",
            "auth_basic site; auth_basic_user_file /etc/nginx/htpasswd;",
        );
        web_server("nginx", "nginx.md", "/etc/init.d/nginx upgrade", "500");
    });
}

#[test]
fn apache() {
    APPLICATIONS.with_cgroups().run(|| {
        write(
            "/etc/apache2/conf-enabled/auth.conf",
            "<Location />\nAuthType Basic\nAuthName site\nAuthUserFile /etc/apache2/htpasswd\n\
             Require valid-user\n</Location>\n",
        );
        web_server("apache2", "apache.md", "systemctl reload apache2", "401");
    });
}
