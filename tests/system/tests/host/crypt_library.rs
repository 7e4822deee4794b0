//! Unmodified programs that call `crypt()`, with our library preloaded.

use std::net::TcpStream;

use system_tests::application::{EXAMPLES, add_group, member};
use system_tests::host::{APPLICATIONS, suite};

use crate::prelude::*;

const PRELOAD: &str = "LD_PRELOAD=/usr/lib/yescrypt/crypt.so";

/// Converts /tmp/old to /tmp/users under the group's key, and adds two users more: `new` with a new
/// hash, and `unmarked` with an ordinary one.
fn convert(group: &str, old: &[(&str, String)]) {
    write(
        "/tmp/old",
        old.iter().map(|(user, hash)| format!("{user}:{hash}\n")).collect::<String>(),
    );
    sh(&format!("yescryptctl protect --stdin --key {group} < /tmp/old > /tmp/users"));
    let new = sh(&format!("echo '{PASSWORD}' | yescryptctl hash --group {group}"));
    append("/tmp/users", &format!("new:{new}"));
    assert!(read("/tmp/users").lines().all(|line| line.contains("$KEY.")));
    append("/tmp/users", &format!("unmarked:{}", cheap_hash()));
}

fn dovecot(settings: &str) {
    site();
    add_group("mail-hashes");
    let service = Background::service("");
    let schemes = ["SHA512-CRYPT", "SHA256-CRYPT", "BLF-CRYPT", "MD5-CRYPT", "SSHA", "SSHA512"];
    let made = |scheme| sh(&format!("doveadm -O pw -s {scheme} -p '{PASSWORD}'"));
    let allowed = |scheme: &&str| suite() == "bookworm" || *scheme != "MD5-CRYPT";
    let mut old: Vec<_> = schemes.into_iter().filter(allowed).map(|it| (it, made(it))).collect();
    old.push(("md5", format!("{{MD5-CRYPT}}{}", hash("$1$salt", PASSWORD))));
    convert("mail-hashes", &old);
    expect("cat /tmp/users", 0, &["{SHA512-CRYPT}$y$", "BLF-CRYPT:{CRYPT}$y$", "md5:{CRYPT}$y$"]);
    let common = "protocols = imap\nlisten = 127.0.0.1\nssl = no\nauth_failure_delay = 0\n\
                  auth_username_format = %{user}\nlog_path = /tmp/dovecot.log\n\
                  service anvil {\n  unix_listener anvil-auth-penalty {\n    mode = 0\n  }\n}\n";
    let ours = read(&format!("{EXAMPLES}/dovecot.conf"));
    write("/etc/dovecot/dovecot.conf", [settings, common, &ours].concat());
    let _dovecot = Background::start("exec dovecot -F");
    wait_until("Dovecot listens", || TcpStream::connect("127.0.0.1:143").is_ok());
    let accepts = |user: &str, password: &str| {
        let reply = sh(&format!(
            r#"exec 3<>/dev/tcp/127.0.0.1/143; read -r <&3
               echo 'a LOGIN {user} "{password}"' >&3; grep -m1 '^a ' <&3"#
        ));
        reply.starts_with("a OK")
    };
    for user in old.iter().map(|(user, _)| *user).chain(["new", "unmarked"]) {
        assert!(accepts(user, PASSWORD), "{user}: {}", read("/tmp/dovecot.log"));
    }
    assert!(!accepts("new", "wrong") && !accepts("SHA512-CRYPT", "wrong"));
    assert_eq!(sh("ps -o user= -p $(pgrep -fx '/usr/lib/dovecot/auth')"), "dovecot");
    drop(service);
    log::take();
    assert!(!accepts("new", PASSWORD) && accepts("unmarked", PASSWORD));
    log::expect_one(&["cannot check a password", "yescryptd-varlink.socket"]);
}

#[test]
fn dovecot_2_3_checks_virtual_users() {
    DEBIAN_12.run(|| {
        dovecot(
            "mail_location = maildir:/tmp/mail-%u\n\
             passdb {\n  driver = passwd-file\n  args = /tmp/users\n}\n\
             userdb {\n  driver = static\n  args = uid=alice gid=alice\n}\n",
        )
    });
}

#[test]
fn dovecot_2_4_checks_virtual_users_in_its_workers() {
    APPLICATIONS.run(|| {
        dovecot(
            "dovecot_config_version = 2.4.0\ndovecot_storage_version = 2.4.0\n\
             mail_driver = maildir\nmail_path = /tmp/mail-%{user}\n\
             mail_uid = alice\nmail_gid = alice\n\
             passdb passwd-file {\n  passwd_file_path = /tmp/users\n  use_worker = yes\n\
             default_password_scheme = CRYPT\n}\n\
             userdb static {\n}\n",
        )
    });
}

#[test]
fn nginx_checks_basic_authentication() {
    APPLICATIONS.run(|| {
        site();
        add_group("www-data");
        let service = Background::service("");
        let ssha = sh(&format!("slappasswd -s '{PASSWORD}'"));
        convert("www-data", &[("sha512", hash("$6$salt", PASSWORD)), ("ssha", ssha)]);
        write(
            "/etc/nginx/sites-enabled/default",
            "server { listen 127.0.0.1:80; root /var/www/html; index index.nginx-debian.html;
                      auth_basic site; auth_basic_user_file /tmp/users; }",
        );
        let preload = sh(&format!("sed -n 's/^Environment=//p' {EXAMPLES}/nginx-service.conf"));
        write("/etc/nginx/modules-enabled/99-yescrypt.conf", "env LD_PRELOAD;\n");
        sh(&format!("{preload} /usr/sbin/nginx > /dev/null 2>&1"));
        wait_until("nginx listens", || TcpStream::connect("127.0.0.1:80").is_ok());
        // As when its package is upgraded, it executes itself anew.
        sh("/etc/init.d/nginx upgrade");
        let status = |user: &str, password: &str| {
            sh(&format!("curl -so /dev/null -w %{{http_code}} -u '{user}:{password}' 127.0.0.1"))
        };
        for user in ["sha512", "ssha", "new", "unmarked"] {
            assert_eq!([status(user, PASSWORD), status(user, "wrong")], ["200", "401"], "{user}");
        }
        drop(service);
        log::take();
        assert_eq!([status("new", PASSWORD), status("unmarked", PASSWORD)], ["500", "200"]);
        log::expect_one(&["cannot check a password", "yescryptd-varlink.socket"]);
    });
}

#[test]
fn every_function_of_libcrypt_is_served() {
    APPLICATIONS.run(|| {
        site();
        add_group("web");
        let _service = Background::service("");
        let script = "from ctypes import *; import sys
CDLL('libcrypt.so.1'); c = CDLL(None); room = create_string_buffer(32768)
calls = [(c.crypt,), (c.crypt_r, room), (c.crypt_rn, room, 32768),
         (c.crypt_ra, byref(c_void_p()), byref(c_int()))]
for function, *rest in calls:
    function.restype = c_char_p
    result = function(sys.argv[1].encode(), sys.argv[2].encode(), *rest)
    print(result and result.decode() == sys.argv[2], end=' ')";
        write("/tmp/each.py", script);
        let new = sh(&format!("echo '{PASSWORD}' | yescryptctl hash --group web"));
        for (typed, stored, result) in [
            (PASSWORD, &new, "True"),
            ("wrong", &new, "False"),
            (PASSWORD, &cheap_hash(), "True"),
            (PASSWORD, &field("alice"), "None"),
            ("wrong", &format!("{}{:*<43}", &new[..new.len() - 43], ""), "None"),
        ] {
            let each = format!("{PRELOAD} {} python3 /tmp/each.py", member("web"));
            assert_eq!(sh(&format!("{each} '{typed}' '{stored}'")), [result; 4].join(" "));
        }
    });
}
