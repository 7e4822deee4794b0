//! Each shipped library, loaded by its real server.

use std::net::TcpStream;
use std::thread;

use system_tests::application::{MODULE, add_group, member, slapd};
use system_tests::host::APPLICATIONS;
use system_tests::manual;

use crate::prelude::*;

const PRELOAD: &str = "LD_PRELOAD=/usr/lib/yescrypt/crypt.so";

/// Makes a site whose service serves this group. Also gives a hash under the group's key.
fn serve(group: &str) -> (Background, String) {
    site();
    add_group(group);
    let service = Background::service("");
    (service, sh(&format!("echo '{PASSWORD}' | yescryptctl hash --group {group}")))
}

#[test]
fn each_crypt_function_fails_as_libxcrypt_does() {
    APPLICATIONS.run(|| {
        let (_service, protected) = serve("web");
        let ordinary = cheap_hash();
        write("/tmp/calls.py", include_str!("crypt_calls.py"));
        let calls = |preload: &str, typed: &str, setting: &str, stored: &str| {
            let script = format!("{preload} {} python3 /tmp/calls.py", member("web"));
            sh(&format!("{script} '{typed}' '{setting}' '{PASSWORD}' '{stored}'"))
        };
        let libxcrypt = |typed: &str, setting: &str| calls("", typed, setting, &ordinary);
        let ours = |typed: &str, setting: &str| calls(PRELOAD, typed, setting, &protected);

        let (long, longest) = ("x".repeat(512), "x".repeat(511));
        for typed in [PASSWORD, &long, "NULL"] {
            let wanted = libxcrypt(typed, &ordinary);
            assert_eq!(ours(typed, &protected), wanted, "{typed}");
            assert_eq!(calls(PRELOAD, typed, &ordinary, &ordinary), wanted, "{typed}");
        }
        assert_eq!(ours(&long, &protected).matches("*0 ERANGE").count(), 4);
        for setting in ["NULL", "*0", ""] {
            assert_eq!(ours(PASSWORD, setting), libxcrypt(PASSWORD, setting), "{setting}");
        }

        // None of these may give anything that a program would store as a new hash.
        let refusal = libxcrypt(PASSWORD, "$y$malformed");
        assert_eq!(refusal, "*0 *0 EINVAL\n*0 *0 EINVAL\nnull *0 EINVAL\nnull *0 EINVAL");
        for typed in ["wrong", "", &longest] {
            assert_eq!(ours(typed, &protected), refusal, "{typed}");
        }
        let (setting, _digest) = protected.rsplit_once('$').unwrap();
        for broken in [setting, &protected[..protected.len() - 1], &format!("{setting}$*0")] {
            assert_eq!(ours(PASSWORD, broken), refusal, "{broken}");
        }
        // The group may not use the site's key.
        assert_eq!(ours(PASSWORD, &field("alice")), ["null *0 EIO"; 4].join("\n"));
    });
}

/// The status of a request for the web server's front page.
pub fn http_status(prefix: &str, user: &str, password: &str) -> String {
    sh(&format!("{prefix} curl -so /dev/null -w %{{http_code}} -u '{user}:{password}' 127.0.0.1"))
}

#[test]
fn nginx_refuses_protected_and_unknown_users_alike() {
    APPLICATIONS.run(|| {
        let (service, protected) = serve("www-data");
        write("/tmp/users", format!("ada:{protected}\nbob:{}\n", cheap_hash()));
        write("/etc/nginx/conf.d/auth.conf", "auth_basic site; auth_basic_user_file /tmp/users;");
        let _nginx = Background::start(&format!("{PRELOAD} exec nginx -g 'daemon off;'"));
        wait_until("nginx listens", || TcpStream::connect("127.0.0.1:80").is_ok());
        let statuses = |typed: &str| ["ada", "bob", "nemo"].map(|it| http_status("", it, typed));

        assert_eq!(statuses(PASSWORD), ["200", "200", "401"]);
        for wrong in ["wrong", "", &"x".repeat(600)] {
            assert_eq!(statuses(wrong), ["401"; 3], "{wrong}");
        }
        drop(service);
        log::take();
        assert_eq!(statuses(PASSWORD), ["500", "200", "401"]);
        log::expect_one(&["cannot check a password", "yescryptd-varlink.socket"]);
    });
}

fn bind(password: &str) -> i32 {
    attempt(&format!("ldapwhoami -xH ldap://127.0.0.1 -D uid=ada,dc=example -w '{password}'")).0
}

#[test]
fn slapd_goes_on_while_the_service_is_frozen() {
    APPLICATIONS.run(|| {
        let (_service, protected) = serve("openldap");
        let _slapd = slapd(389, MODULE, &[("ada".into(), format!("{{CRYPT}}{protected}"))]);
        assert_eq!([bind(PASSWORD), bind("wrong")], [0, 49]);

        sh("kill -STOP $(pidof yescryptd)");
        log::take();
        // There are more binds than slapd has threads.
        thread::scope(|scope| {
            for _ in 0..40 {
                scope.spawn(|| assert_eq!(bind(PASSWORD), 49));
            }
            expect("ldapsearch -xH ldap://127.0.0.1 -b dc=example", 0, &["uid=ada"]);
        });
        let lines = log::take();
        let count = |part: &str| lines.iter().filter(|line| line.contains(part)).count();
        assert_eq!(count("does not answer"), 40, "{lines:#?}");
        // Each of slapd's 16 threads waits only once.
        assert!(count("still does not answer") >= 40 - 16, "{lines:#?}");

        sh("kill -CONT $(pidof yescryptd)");
        wait_until("binds work again", || bind(PASSWORD) == 0);
        assert_eq!([bind(PASSWORD), bind("wrong")], [0, 49]);
    });
}

/// A stand-in for a service whose queue is long: it replies to pings, and is slow with the check.
const BUSY_SERVICE: &str = r#"
import socket, threading, time
def serve(client):
    if b"Verify" in client.recv(8192):
        time.sleep(4)
    client.sendall(b'{"parameters": {"match": true}}\0')
listener = socket.socket(socket.AF_UNIX)
listener.bind("/run/yescrypt/varlink")
listener.listen()
while True:
    threading.Thread(target=serve, args=[listener.accept()[0]]).start()
"#;

#[test]
fn a_busy_service_is_not_taken_for_a_frozen_one() {
    APPLICATIONS.run(|| {
        write("/tmp/busy.py", BUSY_SERVICE);
        let _busy = Background::start("mkdir /run/yescrypt; exec python3 /tmp/busy.py");
        wait_until("it listens", || !attempt("ss -Hxl src /run/yescrypt/varlink").1.is_empty());
        assert!(yescrypt_client::Client::new().matches(b"right", "any hash").unwrap());
    });
}

/// Perl that prints `yes`, `no` or `unavailable` for each line's password, against its argument.
const CHECKER: &str = r#"$| = 1; while (<STDIN>) { chomp; $got = crypt $_, $ARGV[0];
    print !defined $got ? "unavailable" : $got eq $ARGV[0] ? "yes" : "no", "\n" }"#;

#[test]
fn a_container_is_served_across_restarts() {
    APPLICATIONS.run(|| {
        let (service, protected) = serve("web");
        write("/tmp/contain", manual::commands("crypt.md", "In a container"));
        let contained = |groups: &str| {
            format!("{} sh /tmp/contain perl -e '{CHECKER}' '{protected}'", member(groups))
        };
        let container = Terminal::run(&format!("exec {}", contained("web")));
        let container = container.answer("", PASSWORD).see("yes").answer("", "wrong").see("no");
        drop(service);
        let container = container.answer("", PASSWORD).see("unavailable");
        let _service = Background::service("");
        container.answer("", PASSWORD).see("yes").answer("", "\x04").exits(0);

        let once = |groups: &str| sh(&format!("echo '{PASSWORD}' | {}", contained(groups)));
        assert_eq!([once("web"), once("users")], ["yes", "unavailable"]);

        // In the container, root and all other users have one number. So if others could have made
        // the socket, it gets no password.
        sh("chmod 1777 /run/yescrypt");
        assert_eq!(once("web"), "unavailable");
    });
}
