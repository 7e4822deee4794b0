//! Debian's servers, each with a right and a wrong password: with pam_unix, and then with us.

use std::net::TcpStream;

use system_tests::host::SERVERS;

use crate::layouts::{behaviour, prepare};
use crate::machine::Machine;
use crate::prelude::*;

const SETUP: &str = "yescryptctl setup --rom-size 8M";

/// Asserts that a server gives these answers to the right and to a wrong password: with pam_unix,
/// through the helper alone, and with a ROM, a key and the service. `start` starts it afresh.
fn beside_pam_unix<T>(start: impl Fn() -> T, ask: impl Fn(&str) -> String, answers: [&str; 2]) {
    let check = |stage: &str| {
        let _server = start();
        for (password, answer) in [PASSWORD, "wrong"].into_iter().zip(answers) {
            let said = ask(password);
            assert!(said.contains(answer), "{stage}, {password}: {said}\n{:#?}", log::take());
        }
    };
    prepare();
    sh("mkhomedir_helper alice; sed -i '/^auth.*pam_unix/s/$/ nodelay/' /etc/pam.d/common-auth");
    check("pam_unix");
    sh("yescryptctl enable");
    check("the helper");
    sh(SETUP);
    assert!(login("alice", PASSWORD) == "SUCCESS" && field("alice").contains("$KEY."));
    let _service = Background::service("");
    check("the service");
}

fn listening(command: &str, port: u16) -> Background {
    let is_open = || TcpStream::connect(("127.0.0.1", port)).is_ok();
    wait_until("the port is free", || !is_open());
    let server = Background::start(command);
    wait_until("the server listens", is_open);
    server
}

/// Sends `text` to a port, and gives the first line of the reply that matches `pattern`.
fn talk(port: u16, text: &str, pattern: &str) -> String {
    let command = format!(
        "exec 3<>/dev/tcp/127.0.0.1/{port}; printf '{text}' >&3
        timeout 30 grep -a -m1 -E '{pattern}' <&3"
    );
    attempt(&command).1
}

/// It waits for any child after a SIGCHLD, and gives each session an IPC namespace with no ROM.
#[test]
fn vsftpd() {
    SERVERS.run(|| {
        sh("mkdir -p /run/vsftpd/empty
            sed -i -e 's/^listen=NO/listen=YES/' -e /^listen_ipv6/d /etc/vsftpd.conf
            echo delay_failed_login=0 >> /etc/vsftpd.conf");
        let ask =
            |password: &str| talk(21, &format!(r"USER alice\r\nPASS {password}\r\n"), "^[25]30");
        beside_pam_unix(|| listening("exec vsftpd", 21), ask, ["230 ", "530 "]);
    });
}

#[test]
fn cupsd() {
    SERVERS.run(|| {
        let start = || {
            sh("usermod -aG lpadmin alice");
            listening("exec cupsd -f", 631)
        };
        let ask = |password: &str| {
            let basic = sh(&format!("printf 'alice:{password}' | base64"));
            let head = r"GET /admin/conf/cupsd.conf HTTP/1.1\r\nHost: localhost\r\n";
            talk(631, &format!(r"{head}Authorization: Basic {basic}\r\n\r\n"), "^HTTP")
        };
        beside_pam_unix(start, ask, [" 200 ", " 401 "]);
    });
}

#[test]
fn dovecot() {
    SERVERS.run(|| {
        write(
            "/etc/dovecot/dovecot.conf",
            "dovecot_config_version = 2.4.0\ndovecot_storage_version = 2.4.0\nprotocols = imap\n\
             listen = 127.0.0.1\nssl = no\nauth_failure_delay = 0\nmail_driver = maildir\n\
             mail_path = ~/Maildir\npassdb pam {\n}\nuserdb passwd {\n}\n",
        );
        let start = || {
            attempt("doveadm stop");
            listening("exec dovecot -F", 143)
        };
        let ask = |password: &str| talk(143, &format!(r#"a LOGIN alice "{password}"\r\n"#), "^a ");
        beside_pam_unix(start, ask, ["a OK", "a NO [AUTHENTICATIONFAILED]"]);
    });
}

#[test]
fn saslauthd() {
    SERVERS.run(|| {
        let start = || {
            sh("rm -rf /run/saslauthd; mkdir /run/saslauthd");
            let server = Background::start("exec saslauthd -a pam -d -n 1 2> /dev/null");
            wait_until("saslauthd listens", || attempt("test -S /run/saslauthd/mux").0 == 0);
            server
        };
        let ask = |password: &str| attempt(&format!("testsaslauthd -u alice -p '{password}'")).1;
        beside_pam_unix(start, ask, ["0: OK", "0: NO"]);
    });
}

/// The setuid checker of Apache's and nginx's external authentication.
#[test]
fn pwauth() {
    SERVERS.run(|| {
        let ask = |password: &str| {
            let pwauth = format!("printf 'alice\\n{password}\\n' | {} pwauth", as_user(33));
            format!("exit {}", attempt(&pwauth).0)
        };
        beside_pam_unix(|| (), ask, ["exit 0", "exit 1"]);
    });
}

/// cron takes no password, so an account that has expired stands for the wrong one.
#[test]
fn cron() {
    SERVERS.run(|| {
        write("/etc/cron.d/test", "@reboot alice touch /tmp/ran\n");
        let ask = |password: &str| {
            let expiry = if password == PASSWORD { -1 } else { 1 };
            sh(&format!("chage -E {expiry} alice; rm -f /tmp/ran /run/crond.*"));
            log::take();
            let (_cron, mut lines) = (Background::start("exec cron -f"), Vec::new());
            wait_until("the job ends or is refused", || {
                lines.extend(log::take());
                lines.iter().any(|it| it.contains("session closed") || it.contains("has expired"))
            });
            sh("chage -E -1 alice; test -e /tmp/ran && echo ran || echo refused")
        };
        beside_pam_unix(|| (), ask, ["ran", "refused"]);
    });
}

#[test]
fn polkit_and_homed_on_a_booted_host() {
    SERVERS.with_cgroups().run(|| {
        prepare();
        // That unit would wait at the console for someone to make the first user.
        sh("usermod -aG sudo alice; systemctl mask systemd-homed-firstboot");
        let machine = Machine::boot();
        machine.run(&format!(
            "NEWPASSWORD=\"{PASSWORD}\" homectl create hugo --storage=directory \
             --enforce-password-policy=no --shell=/bin/sh"
        ));
        let as_alice = |command: &str| machine.inside(&format!("{} {command}", as_user(2000)));
        let check = || {
            let polkit = |password| {
                let action = "org.freedesktop.systemd1.manage-units";
                let ask =
                    format!(r#"bash -c "pkcheck -u --enable-internal-agent -p \$\$ -a {action}"#);
                let terminal =
                    Terminal::run(&as_alice(&format!("{ask}; exit\""))).see("Password: ");
                // The agent drops what is typed before one of its threads reads.
                let reads =
                    format!("grep '^{} ' /proc/$(pidof pkcheck)/task/*/syscall", libc::SYS_read);
                wait_until("the agent reads", || attempt(&reads).0 == 0);
                terminal.answer("", password)
            };
            polkit(PASSWORD).see("AUTHENTICATION COMPLETE").exits(0);
            polkit("wrong").see("AUTHENTICATION FAILED").exits(1);

            let su = || Terminal::run(&as_alice("su - hugo -c \"ls -A ~\""));
            su().answer("Password: ", PASSWORD).see(".identity").exits(0);
            let wrong = (0..5).fold(pam("hugo"), |script, _| script.typing("wrong"));
            assert_eq!(codes(&wrong.auth("wrong").run_under(&machine.enter)), "AUTH_ERR");
        };
        check();
        machine.run(SETUP);
        check();
        assert!(field("alice").contains("$KEY."));

        // homed changes this password, so we must not say that nothing can.
        let change = || pam("hugo").change(&[]).run_under(&machine.enter).concat();
        assert!(!change().contains("kept in a directory"));
        sh("sed -i /pam_systemd_home/d /etc/pam.d/common-*");
        Terminal::run(&machine.inside("passwd hugo")).see("hugo is kept in a directory").exits(10);
    });
}

/// Its package mends the password stack afterwards, but only on a line that names pam_unix.
#[test]
fn homed_installed_before_or_after_us() {
    SERVERS.bare().run(|| {
        sh("dpkg -i /opt/tests/libpam-yescrypt.deb");
        prepare();
        let before = behaviour();
        sh(SETUP);
        assert_eq!(behaviour(), before);
        // The package's own script, with the trigger that its profile sets off.
        let install =
            "export DEBIAN_FRONTEND=noninteractive; pam-auth-update --remove systemd-homed
            dpkg-reconfigure systemd-homed; grep pam_systemd_home /etc/pam.d/common-password";
        let trigger = "dpkg-trigger --no-await /usr/share/pam-configs; dpkg --configure --pending";
        sh(&format!("{install}; {trigger}; yescryptctl status"));
        assert_eq!(behaviour(), before);

        sh("sed -i '/pam_yescrypt/s/obscure/& use_authtok/' /etc/pam.d/common-password");
        expect("yescryptctl status", 1, &["no local password can be", "`yescryptctl enable`"]);
        sh("yescryptctl enable; yescryptctl status");
        assert_eq!(behaviour(), before);
    });
}

#[test]
fn a_saslauthd_that_reads_shadow_is_found_first() {
    SERVERS.run(|| {
        prepare();
        let server = Background::start("mkdir /run/saslauthd; exec saslauthd -a shadow -d -n 1");
        wait_until("saslauthd listens", || attempt("test -S /run/saslauthd/mux").0 == 0);
        expect(SETUP, 2, &["saslauthd checks shadow"]);
        drop(server);
        sh("sed -i s/^MECHANISMS=.*/MECHANISMS=shadow/ /etc/default/saslauthd
            systemctl enable saslauthd");
        expect(SETUP, 2, &["MECHANISMS=pam"]);
        sh(&format!("sed -i s/^MECHANISMS=.*/MECHANISMS=pam/ /etc/default/saslauthd; {SETUP}"));
    });
}
