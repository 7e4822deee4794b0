//! Protection that keeps itself up, on booted hosts.

use super::{exported_site, old_hash};
use crate::machine::Machine;
use crate::prelude::*;

#[test]
fn a_hash_that_any_tool_writes_is_protected_by_itself() {
    BOTH_DEBIANS.with_cgroups().run(|| {
        exported_site();
        sh("yescryptctl rom unload --force; yescryptctl key create unexported");
        let machine = Machine::boot();
        let old = old_hash("$6$saltsalt", PASSWORD);
        write("/root/old", &old);
        let are_protected = |what: &str| {
            let guessable = "grep -rqF -f /root/old /etc/shadow /etc/shadow- /etc/userdb";
            wait_until(what, || attempt(guessable).0 != 0);
            let state = machine.inside("systemctl is-active yescrypt-protect.service");
            wait_until("the run ends", || attempt(&state).1 == "inactive");
        };
        sh("mkdir -p /etc/userdb");
        machine.run("useradd -p $(cat /root/old) early; cp /etc/shadow /root/backup");
        assert_eq!(field("early"), old);
        machine.run("yescryptctl protect");
        are_protected("protect has run");

        // shadow-utils and the service take turns with the files, and neither loses an update.
        machine
            .run("for n in $(seq 25); do useradd -p $(cat /root/old) u$n; chage -M $n u$n; done");
        are_protected("a burst of useradd is protected");
        for number in 1..=25 {
            let line = sh(&format!("grep ^u{number}: /etc/shadow"));
            assert!(line.contains("$KEY.") && line.contains(&format!(":{number}:7:")), "{line}");
        }
        machine.run("echo u1:$(cat /root/old) | chpasswd -e");
        are_protected("chpasswd -e is protected");
        let record = format!(r#"{{"privileged": {{"hashedPassword": ["{old}"]}}}}"#);
        write("/etc/userdb/dropped.user-privileged", record.replace('/', "\\/"));
        wait_until("a user record is protected", || attempt("grep -r KEY /etc/userdb").0 == 0);
        are_protected("the run is over");
        let hash = sh(r#"grep -o '$y$[^"]*' /etc/userdb/*"#);
        write("/root/hashes", format!("{hash}\n{}\n", field("u1")));
        let verify = format!(
            "for h in $(cat /root/hashes); do echo {PASSWORD} | yescryptctl verify $h; done"
        );
        assert_eq!(machine.run(&verify).matches("match").count(), 2);
        machine.run("cp /root/backup /etc/shadow");
        are_protected("a restored backup is protected");

        // It does not set itself off, and it lets an undo stand.
        let started = "systemctl show -p InactiveExitTimestampMonotonic yescrypt-protect.service";
        let (last, shadow) = (machine.run(started), read("/etc/shadow"));
        sh("sleep 2");
        assert_eq!((machine.run(started), read("/etc/shadow")), (last, shadow));
        machine.run("yescryptctl protect --undo /root/backup; yescryptctl protect --automatic");
        assert_eq!(field("early"), old);
    });
}
