//! Upgrading a booted host from each earlier release. `make test-upgrades` builds their packages.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use crate::machine::Machine;
use crate::prelude::*;

const ROOTS: &str = "root's own";
const TPM: &str = "swtpm:host=127.0.0.1,port=2321";

/// A TPM that is there before the secrets are unsealed. It has no resource manager, so it is
/// emptied after each call.
const TPM_UNIT: &str = "[Unit]\nDefaultDependencies=no\nBefore=yescrypt-rom.service\n\
    [Service]\nType=forking\nStateDirectory=tpm\n\
    ExecStart=swtpm socket --daemon --tpm2 --tpmstate dir=/var/lib/tpm --server type=tcp,port=2321 \
    --ctrl type=tcp,port=2322 --flags not-need-init,startup-clear\n\
    [Install]\nWantedBy=sysinit.target\n";

/// An application that checks its user's password with `crypt()`, until /run/stop exists.
const APPLICATION: &str = r#"open F, "/opt/hash"; chomp($hash = <F>);
    do { $checks++; crypt("correct horse", $hash) eq $hash or die "check $checks was refused\n" }
        until -e "/run/stop" or @ARGV;
    print "$checks\n""#;

fn boot_with(release: &str) -> Machine {
    sh("systemctl enable ssh; rm -f /usr/sbin/policy-rc.d
        useradd -m -u 2000 alice; useradd -m bob");
    write("/etc/pam.d/test", "@include common-auth\n@include common-account\n");
    let machine = Machine::boot();
    machine.passwd("root", ROOTS);
    machine.passwd("alice", PASSWORD);
    machine.run(&format!(
        "echo bob:{PASSWORD} | chpasswd -c SHA512; apt-get install --yes /opt/tests/{release}.deb"
    ));
    machine
}

/// Runs `upgrade` while root's programs and a user's own keep checking right passwords.
fn under_logins(machine: &Machine, upgrade: impl FnOnce()) {
    let is_over = AtomicBool::new(false);
    let keep_trying = |script: Script| {
        let mut codes = Vec::new();
        while !is_over.load(Relaxed) {
            codes.push(machine.pam(script.clone()));
        }
        assert!(codes.iter().all(|code| code == "SUCCESS SUCCESS"), "{codes:?}");
        codes.len()
    };
    // A screen locker has loaded the old module, and uses it only after the upgrade.
    let locker = host("user 2000; no_new_privs").pam("alice").account().then("await /run/stop");
    thread::scope(|scope| {
        let locker = scope.spawn(|| machine.pam(locker.auth("wrong").auth(PASSWORD)));
        let loops = [pam("alice"), host("user 2000").pam("alice")]
            .map(|script| scope.spawn(|| keep_trying(script.auth(PASSWORD).account())));
        wait_until("the locker runs", || {
            attempt("pgrep -u 2000 pam-driver | xargs pmap | grep -q pam_yescrypt").0 == 0
        });
        let upgraded = std::panic::catch_unwind(std::panic::AssertUnwindSafe(upgrade));
        is_over.store(true, Relaxed);
        machine.run("touch /run/stop");
        upgraded.unwrap();
        let logins: usize = loops.into_iter().map(|each| each.join().unwrap()).sum();
        println!("{logins} logins during the upgrade, and none was refused");
        assert!(logins > 10);
        assert_eq!(locker.join().unwrap(), "SUCCESS AUTH_ERR SUCCESS");
    });
}

#[track_caller]
fn everyone_logs_in(machine: &Machine) {
    machine.is_sound();
    let both = pam("bob").auth(PASSWORD).then("end").pam("root").auth(ROOTS);
    assert_eq!(machine.pam(both), "SUCCESS SUCCESS");
}

/// The upgraded host is healthy, now and after a reboot, and can change a password.
fn stays_healthy(machine: Machine, also: impl Fn(&Machine)) {
    let check = |machine: &Machine| {
        assert_eq!(machine.run("yescryptctl --version"), "yescryptctl 0.2.0");
        everyone_logs_in(machine);
        machine.run("yescryptctl status");
        machine.passwd("alice", PASSWORD);
        assert!(field("alice").contains("$KEY."));
        also(machine);
    };
    check(&machine);
    check(&machine.reboot());
}

#[test]
fn from_the_first_release() {
    BOTH_DEBIANS.bare().with_cgroups().run(|| {
        let machine = boot_with("12f6ce3");
        machine.run("yescryptctl setup --rom-size 64M; systemctl enable --now yescryptd.socket");
        machine.passwd("alice", PASSWORD);
        assert!(field("alice").contains("$KEY."));
        let machine = machine.reboot();
        machine.is_sound();

        under_logins(&machine, || {
            machine.run("apt-get install --yes /opt/tests/libpam-yescrypt.deb");
        });
        stays_healthy(machine, |_| ());
    });
}

#[test]
fn from_the_second_release_with_sealed_secrets_and_an_application() {
    BOTH_DEBIANS.bare().with_cgroups().run(|| {
        Tpm::flush_after_each_call();
        write("/etc/systemd/system/tpm.service", TPM_UNIT);
        write("/opt/application.pl", APPLICATION);
        sh("systemctl enable tpm; groupadd --system shop");
        let machine = boot_with("4e87322");
        machine.run(&format!(
            "yescryptctl setup --rom-size 64M --seal tpm2 --tpm2-device {TPM}
            yescryptctl key create shop --group shop; yescryptctl export /root/secrets
            yescryptctl protect; systemctl enable yescryptd-varlink.socket
            echo {PASSWORD} | yescryptctl hash --group shop > /opt/hash"
        ));
        let application = "env LD_PRELOAD=/usr/lib/yescrypt/crypt.so \
            setpriv --reuid=nobody --groups=shop perl /opt/application.pl";
        let machine = machine.reboot();
        machine.is_sound();
        // Bob's hash stays as the old release wrapped it, until after the upgrade.
        let wrapped = field("bob");
        assert!(wrapped.contains("$KEY."));

        thread::scope(|scope| {
            let checks = scope.spawn(|| machine.run(application));
            wait_until("the application runs", || {
                attempt("grep -ls yescrypt/crypt.so /proc/[0-9]*/maps | grep -q .").0 == 0
            });
            under_logins(&machine, || {
                let install = "apt-get install --yes /opt/tests/libpam-yescrypt.deb";
                expect(&machine.inside(install), 0, &["Install yescrypt-crypt"]);
                machine.run("apt-get install --yes /opt/tests/yescrypt-crypt.deb");
            });
            println!("{} checks by the application, and none was refused", checks.join().unwrap());
        });
        assert_eq!(field("bob"), wrapped);
        stays_healthy(machine, |machine| _ = machine.run(&format!("{application} once")));
    });
}
