//! The Debian package's whole life, on a system that boots under systemd-nspawn.

use crate::machine::Machine;
use crate::prelude::*;
use crate::switching::{EXTRA, as_an_earlier_release};

const PACKAGE: &str = "/opt/tests/libpam-yescrypt.deb";
const ROOTS: &str = "root's own";

#[test]
fn its_whole_life() {
    BOTH_DEBIANS.bare().with_cgroups().run(|| {
        sh("systemctl enable ssh; useradd -m alice; rm -f /usr/sbin/policy-rc.d");
        write("/etc/pam.d/test", "@include common-auth\n");
        let machine = Machine::boot();
        machine.passwd("root", ROOTS);
        machine.passwd("alice", PASSWORD);
        let stacks = || sh("cat /etc/pam.d/*");
        let stock = stacks();

        machine.run(&format!("dpkg -i {PACKAGE}"));
        assert_eq!(stacks(), stock);
        machine.is_sound();
        machine.run("yescryptctl setup --rom-size 64M");
        machine.passwd("alice", PASSWORD);
        assert!(field("alice").contains("$KEY."));
        machine.is_sound();
        assert!(!machine.accepts("alice", "wrong"));

        let machine = machine.reboot();
        machine.is_sound();
        machine.run("yescryptctl status");
        let time = |property: &str, unit: &str| {
            machine
                .run(&format!("systemctl show --value -p {property}TimestampMonotonic {unit}"))
                .parse::<u64>()
                .unwrap()
        };
        for login in ["ssh", "systemd-user-sessions"] {
            assert!(time("ExecMainExit", "yescrypt-rom") <= time("InactiveExit", login));
        }

        // The service, in its sandbox, for hosts that the helper cannot serve.
        machine.run(
            "systemctl enable --now yescryptd.socket; systemd-analyze verify \
             --recursive-errors=no --man=no yescrypt-rom.service yescryptd.socket \
             yescryptd.service",
        );
        println!(
            "{}",
            machine.run(
                "systemd-analyze security --threshold=25 yescryptd | tail -1; exit $PIPESTATUS"
            )
        );
        for confinement in ["-p PrivateIPC=yes", "-p User=alice -p NoNewPrivileges=yes"] {
            let unit = format!("{} systemd-run --quiet --pipe --wait {confinement}", machine.enter);
            assert_eq!(
                codes(&pam("alice").auth("wrong").auth(PASSWORD).run_under(&unit)),
                "AUTH_ERR SUCCESS"
            );
        }

        // Applications are served once their socket is on, though the service was running before.
        let hash = "echo x | setpriv --reuid=alice --init-groups yescryptctl hash --group alice";
        machine.run("yescryptctl key create app --group alice; test ! -e /run/yescrypt/varlink");
        machine.run("systemctl enable yescryptd-varlink.socket; systemctl restart yescryptd");
        assert!(machine.run(hash).contains("$KEY."));
        machine.run("systemctl stop yescryptd");
        assert!(machine.run(hash).contains("$KEY."));
        machine.run("systemctl disable --now yescryptd-varlink.socket");
        machine.run("yescryptctl key remove app --purge --force");

        let segment = || machine.run("ipcs -m | grep ^0x7965730a | cut -c1-21");
        let (loaded, service) = (segment(), machine.run("pidof yescryptd"));
        sh(&format!(
            "dpkg-deb -R {PACKAGE} /opt/newer; sed -i 's/^Version:.*/&+1/' \
             /opt/newer/DEBIAN/control; dpkg-deb -Znone -b /opt/newer /opt/newer.deb"
        ));
        machine.run("dpkg -i /opt/newer.deb; systemctl stop yescrypt-rom");
        machine.is_sound();
        assert!(segment() == loaded && machine.run("pidof yescryptd") != service);

        // A root service under a strict filter, as polkit's helper is, with only the helper to ask.
        machine.run("systemctl disable --now yescryptd.socket");
        let strict = "-p NoNewPrivileges=yes -p CapabilityBoundingSet= -p ProtectSystem=strict -p \
                      PrivateNetwork=yes -p MemoryDenyWriteExecute=yes -p \
                      SystemCallFilter=@system-service -p SystemCallFilter=~@privileged";
        assert_eq!(
            codes(&pam("alice").auth(PASSWORD).run_under(&format!(
                "{} systemd-run --quiet --pipe --wait {strict}",
                machine.enter
            ))),
            "SUCCESS"
        );

        sh("mv /var/lib/yescrypt/main.seed /root");
        let machine = machine.reboot();
        assert_eq!(machine.run("systemctl is-failed yescrypt-rom"), "failed");
        assert_eq!(
            machine
                .pam(pam("alice").auth(PASSWORD).then("end").pam("root").auth("wrong").auth(ROOTS)),
            "AUTH_ERR AUTH_ERR SUCCESS"
        );
        Terminal::run("exec sulogin")
            .answer("root password", "wrong")
            .see("incorrect")
            .answer("root password", ROOTS)
            .answer("# ", "id; exit")
            .see("uid=0")
            .exits(0);
        machine.run("mv /root/main.seed /var/lib/yescrypt; systemctl restart yescrypt-rom");
        machine.is_sound();

        expect(&machine.inside("dpkg -r libpam-yescrypt"), 1, &["need a ROM or key", "alice"]);
        machine.is_sound();
        machine.run("yescryptctl key apply --none");
        append(CONF, "rom = none\nrehash = exact");
        machine.is_sound();
        let secrets = sh("cat /var/lib/yescrypt/*");
        for step in ["-r libpam-yescrypt", "-P libpam-yescrypt", &format!("-i {PACKAGE}")] {
            machine.run(&format!("dpkg {step}"));
            machine.is_sound();
            assert_eq!(
                (stacks(), sh("cat /var/lib/yescrypt/*")),
                (stock.clone(), secrets.clone()),
                "{step}"
            );
        }
        machine.run("yescryptctl setup --rom-size 64M");
        machine.is_sound();
        assert!(field("alice").contains("$KEY.") && sh("cat /var/lib/yescrypt/*") == secrets);
    });
}

#[test]
fn with_no_setuid_bit_through_an_upgrade() {
    DEBIAN_12.bare().with_cgroups().run(|| {
        sh("systemctl enable ssh; useradd -m -u 2000 alice; rm -f /usr/sbin/policy-rc.d");
        write("/etc/pam.d/test", "@include common-auth\n@include common-account\n");
        let machine = Machine::boot();
        machine.passwd("root", ROOTS);
        machine.run(&format!(
            "dpkg -i {PACKAGE}; dpkg-statoverride --update --add root root 755 {HELPER}
            systemctl disable --now yescryptd.socket"
        ));
        let cure = "systemctl enable --now yescryptd.socket";
        expect(&machine.inside("yescryptctl enable"), 2, &["is not setuid", cure]);
        machine.run(&format!("{cure}; yescryptctl setup --rom-size 8M; dpkg -i {PACKAGE}"));
        machine.passwd("alice", "an older one");

        let machine = machine.reboot();
        assert_eq!(sh(&format!("stat -c %a {HELPER}")), "755");
        machine.run("yescryptctl status");
        let as_alice = |command| machine.inside(&format!("{} {command}", as_user(2000)));
        Terminal::run(&as_alice("passwd"))
            .answer("Current password: ", "an older one")
            .answer("New password: ", PASSWORD)
            .answer("Retype", PASSWORD)
            .exits(0);
        assert!(field("alice").contains("$KEY."));
        Terminal::run(&as_alice("su -c id")).answer("Password: ", ROOTS).see("uid=0").exits(0);
        machine.is_sound();
        let locker = || host("user 2000").pam("alice").auth("wrong").auth(PASSWORD).account();
        assert_eq!(machine.pam(locker()), "AUTH_ERR SUCCESS SUCCESS");

        machine.run("systemctl disable yescryptd.socket");
        expect(&machine.inside("yescryptctl status"), 1, &["will fail after a reboot"]);
        machine.run("systemctl disable --now yescryptd.socket");
        expect(&machine.inside("yescryptctl status"), 1, &["is not setuid"]);
        assert_eq!(machine.pam(locker()), "AUTH_ERR AUTH_ERR AUTH_ERR");
        machine.is_sound();
    });
}

/// Rebuilds an installed package from its files, as its next version. `unix` is its stock profile.
const NEXT_LIBPAM_RUNTIME: &str = r"mkdir -p /opt/runtime/DEBIAN; cd /opt/runtime
    dpkg -L libpam-runtime | grep ^/ | while read -r file; do
        [ ! -f $file ] || cp --parents $file .; done
    rm -f usr/share/pam/unix.distrib; cp /opt/unix usr/share/pam-configs/unix
    for part in postinst templates conffiles; do
        cp /var/lib/dpkg/info/libpam-runtime.$part DEBIAN/$part; done
    dpkg -s libpam-runtime | grep -E '^(Package|Version|Architecture|Maintainer|Description)' |
        sed 's/^Version.*/&+1/' > DEBIAN/control
    dpkg-deb -Znone -b . /opt/runtime.deb";

#[test]
fn upgrades_keep_the_switch_and_the_host_notices_what_undoes_it() {
    BOTH_DEBIANS.bare().with_cgroups().run(|| {
        sh("systemctl enable ssh; useradd -m alice; rm -f /usr/sbin/policy-rc.d");
        write("/usr/share/pam-configs/extra", EXTRA);
        sh("cp /usr/share/pam-configs/unix /opt");
        sh(NEXT_LIBPAM_RUNTIME);
        let machine = Machine::boot();
        machine.passwd("root", ROOTS);
        machine.passwd("alice", PASSWORD);

        // The package as an earlier release had it, with a profile of its own, and selected.
        sh(&format!(
            "dpkg-deb -R {PACKAGE} /opt/earlier; cd /opt/earlier; rm DEBIAN/triggers
            install -D /dev/null usr/share/pam-configs/yescrypt
            dpkg-deb -Znone -b . ../earlier.deb"
        ));
        machine.run("dpkg -i /opt/earlier.deb; pam-auth-update --package --remove yescrypt");
        sh(&as_an_earlier_release("nullok follow_profile", "unix"));
        machine.run("yescryptctl key create main; yescryptctl key apply main --force");
        let stacks = || sh("cat /etc/pam.d/common-{auth,account,password,session}");
        let switched = stacks();
        // Another package may run pam-auth-update between our unpacking and our postinst.
        machine.run(&format!("dpkg --unpack {PACKAGE}; pam-auth-update --package"));
        machine.is_sound();
        machine.run("dpkg --configure --pending; test ! -e /usr/share/pam-configs/yescrypt");
        machine.run("dpkg --no-triggers -i /opt/runtime.deb; pam-auth-update --remove yescrypt");
        assert_eq!(stacks(), switched);
        assert!(field("alice").contains("$KEY.") && switched.contains("remember=5"));
        machine.is_sound();
        machine.run("dpkg --configure --pending; yescryptctl status");
        machine.run("systemctl enable --now yescrypt-metrics.timer");

        // An upgrade must not end a rescue by hand while the module is still broken.
        machine.run(&format!(
            "sed -i s/pam_yescrypt/pam_unix/ /etc/pam.d/common-auth; cp -a {HELPER} /opt/helper
            install -m 4755 /bin/false {HELPER}; dpkg-reconfigure libpam-yescrypt
            grep ^auth.*pam_unix /etc/pam.d/common-auth; mv /opt/helper {HELPER}; yescryptctl enable
            systemctl start yescrypt-check.service yescrypt-metrics.service"
        ));

        // Two other tools undo the switch, each in its own way.
        let metrics = || read("/var/lib/prometheus/node-exporter/yescrypt.prom");
        assert!(metrics().contains("yescrypt_status_ok 1"));
        machine.run(
            "sed -i \"1i UsePAM no\" /etc/ssh/sshd_config; systemctl restart ssh
            cp /opt/unix /usr/share/pam-configs; pam-auth-update --package",
        );
        wait_until("the log and the metrics say so", || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            metrics().contains("yescrypt_status_ok 0")
        });
        let log = machine.run("journalctl -p err -t yescryptctl");
        assert!(log.contains("pam_unix, which") && log.contains("sshd checks shadow"), "{log}");
        assert!(!machine.accepts("alice", PASSWORD));
        let said = expect(&machine.inside("yescryptctl status"), 1, &[]);
        for cure in said.lines().filter_map(|line| line.trim().strip_prefix("Cure: run `")) {
            if cure.starts_with("yescryptctl enable") || cure.starts_with("sed") {
                write("/opt/cure", cure.split('`').next().unwrap());
                machine.run("sh -e /opt/cure");
            }
        }
        machine.run("yescryptctl status");
        machine.is_sound();
    });
}
