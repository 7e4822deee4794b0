//! `leave`.

use system_tests::application::add_group;
use system_tests::libpam::authenticate;

use super::{METHODS, add_every_method, exported_site, old_hash};
use crate::prelude::*;

const SECRETS: &str = "cat /var/lib/yescrypt/main.*";

fn everyone_logs_in() {
    // pam_unix itself cannot check BSDi's DES.
    let names = METHODS.map(|(name, _)| name).into_iter().filter(|&name| name != "bsdi");
    for name in names.chain(["alice", "root"]) {
        assert_eq!(authenticate("test", name, PASSWORD), "SUCCESS", "{name}");
    }
    assert_eq!(authenticate("test", "alice", "wrong"), "AUTH_ERR");
}

#[test]
fn with_an_old_copy_leaving_takes_no_new_password() {
    BOTH_DEBIANS.run(|| {
        exported_site();
        add_every_method();
        add_account("locked", &format!("!{}", old_hash("$6$salt", PASSWORD)));
        sh("cp /etc/shadow /root/old");
        expect("yescryptctl protect", 0, &["19 account(s)", "yescryptctl leave", "Done"]);
        let (secrets, shadow) = (sh(SECRETS), read("/etc/shadow"));
        expect("yescryptctl leave /root/typo", 2, &["does not exist"]);
        let foreseen = expect(
            "yescryptctl leave --dry-run /root/old",
            1,
            &["Would put back", "password: alice\n"],
        );
        assert_eq!(read("/etc/shadow"), shadow);

        // Alice's hash was made with the ROM, so only her login can replace it.
        let done = expect("yescryptctl leave /root/old", 1, &["need a login", "password: alice\n"]);
        assert_eq!(foreseen.replace("Would ", "Done: "), done);
        assert_eq!(sh("grep -v ^alice: /etc/shadow"), sh("grep -v ^alice: /root/old"));
        assert_eq!(login("alice", PASSWORD), "SUCCESS");
        let steps = [r#""changed": true"#, "put pam_unix back", "check.path", "unload ROM main"];
        expect("yescryptctl leave --dry-run --json", 0, &steps);
        // A service's own file still names the module, so the package must stay.
        write("/etc/pam.d/own", "auth required pam_yescrypt.so\n");
        let said = expect("yescryptctl leave", 2, &["/etc/pam.d/own"]);
        assert!(!said.contains("no longer needs"), "{said}");
        expect("rm /etc/pam.d/own; yescryptctl leave", 0, &["no longer needs"]);
        assert_eq!(sh("yescryptctl leave --json 2> /dev/null | grep -c '\"changed\": false'"), "1");

        expect("grep -r pam_yescrypt /etc/pam.d/common-*", 1, &[]);
        expect("ipcs -m | grep ^0x || find /etc/systemd -name 'yescrypt*' | grep .", 1, &[]);
        assert_eq!(sh(SECRETS), secrets);
        sh(&format!("rm {HELPER}"));
        everyone_logs_in();
    });
}

#[test]
fn without_one_it_says_what_each_account_needs_and_locks_nobody_out() {
    DEBIAN_12.run(|| {
        exported_site();
        add_every_method();
        add_account("locked", &format!("!{}", old_hash("$6$salt", PASSWORD)));
        add_group("web");
        sh("yescryptctl protect");
        let needs = ["need a new password: des, big, bsdi\n", "NAME`: locked\n", "alice, md5, "];
        let said = expect("yescryptctl leave", 1, &needs);
        assert!(said.contains("lose the ROM too"), "{said}");
        everyone_logs_in();
        let said = expect("yescryptctl leave", 1, &needs[..2]);
        assert!(!said.contains("need a login") && !read("/etc/shadow").contains("$KEY."), "{said}");

        sh(&format!(
            "for name in des big bsdi; do echo $name:{PASSWORD} | chpasswd; done
             usermod -p ! locked"
        ));
        expect("yescryptctl leave", 1, &["applications of web"]);
        sh("yescryptctl rom check; yescryptctl key remove web --force; yescryptctl leave");
        sh(&format!("rm {HELPER}"));
        everyone_logs_in();
    });
}

#[test]
fn a_sealed_host_that_was_never_switched_is_healthy_after_leaving() {
    DEBIAN_12.run(|| {
        sh("yescryptctl key create main; yescryptctl export /run/export
            yescryptctl seal --with external");
        expect("yescryptctl leave", 0, &["keep their export"]);
        reboot();
        expect("yescryptctl status", 0, &["gone back to pam_unix"]);
    });
}
