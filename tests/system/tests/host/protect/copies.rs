//! The copies that `audit --check` looks for beyond the account files.

use system_tests::host::SERVERS;

use super::{exported_site, old_hash};
use crate::machine::Machine;
use crate::prelude::*;

const CHECK: &str = "yescryptctl audit --check";

#[test]
fn an_archive_or_a_log_with_an_old_hash_is_named_until_its_cure_is_followed() {
    DEBIAN_12.with_cgroups().run(|| {
        exported_site();
        let old = old_hash("$6$saltsalt", PASSWORD);
        add_account("bob", &old);
        sh("cd /var/backups; mkdir weekly; tar -cf etc.tar -C /etc shadow
            gzip < etc.tar > weekly/etc
            gzip < /etc/shadow > shadow.bak.1.gz; echo sealed > home.tar.gpg
            printf '\\037\\213cut' > broken.gz; yescryptctl protect");
        let named = ["etc.tar (", "weekly/etc (", "shadow.bak.1.gz (", "machine): bob\n"];
        assert!(!expect(CHECK, 1, &named).contains("\\x"));

        // Archives of protected hashes are no leak, although they have root's portable one.
        sh("cd /var/backups; rm -r weekly; tar -czf etc.tar -C /etc shadow passwd
            gzip < /etc/shadow > shadow.bak.1.gz");
        let unread =
            ["Not wholly searched: /var/backups/home.tar.gpg", "broken.gz, because gzip failed"];
        expect(CHECK, 0, &[unread[0], unread[1], "Searched:", "audit --stdin", "whole disk"]);

        for (path, text) in [
            ("/var/backups/users.sql", " ".repeat(70_000) + &format!("VALUES ('{old}');")),
            ("/var/backups/slapd/dump", "userPassword:: e1NTSEF9TGhLcmtNOUZ5K3ps\n".into()),
            ("/etc/bak/shadow", format!("cy:{old}:1::::::\n")),
            ("/root/.bash_history", format!("useradd -p {} cy\n", old.replace('$', "\\$"))),
        ] {
            sh(&format!("mkdir -p $(dirname {path})"));
            write(path, text);
            expect(CHECK, 1, &[&format!("Left over in {path}")]);
            sh(&format!("rm {path}"));
        }
        sh("cd /var/backups; tar -cf nested.tar shadow.bak.1.gz; head -c 999 /dev/urandom > noise
            ln -s /srv elsewhere");
        expect(CHECK, 0, &["nested.tar, because it holds", "noise, because", "elsewhere, because"]);

        write("/var/log/auth.log", format!("sudo: ada : COMMAND=/usr/sbin/useradd -p {old} cy\n"));
        expect(&format!("gzip /var/log/auth.log; {CHECK}"), 1, &["/var/log/auth.log.gz"]);
        sh("rm /var/log/auth.log.gz; yescryptctl rom unload --force");

        write("/root/old", &old);
        let machine = Machine::boot();
        machine.run("sudo useradd -p $(cat /root/old) cy; journalctl --sync; yescryptctl protect");
        let said = expect(&machine.inside(CHECK), 1, &["/var/log/journal"]);
        let cure = said.split('`').find(|part| part.starts_with("journalctl")).unwrap();
        machine.run(&format!("sleep 1; {cure}; sleep 1; {cure}; {CHECK}"));
    });
}

#[test]
fn git_history_is_searched() {
    SERVERS.run(|| {
        exported_site();
        add_account("bob", &old_hash("$6$saltsalt", PASSWORD));
        let commit = "git -C /etc init -q; git -C /etc add -A
            git -C /etc -c user.name=root -c user.email=root@testhost commit -qm daily";
        sh(&format!("({commit}) 2> /dev/null; yescryptctl protect; {commit}; git -C /etc gc -q"));
        expect(CHECK, 1, &["/etc/.git (", "): bob\n"]);
        expect(&format!("rm -r /etc/.git; {commit}; {CHECK}"), 0, &["Nothing else"]);
        expect(&format!("mkdir /etc/.hg; {CHECK}"), 0, &["Not wholly searched: /etc/.hg"]);
    });
}
