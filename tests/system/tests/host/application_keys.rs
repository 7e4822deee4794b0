//! Keys that belong to a group, and the tool in the hands of its members.

use system_tests::application::{add_group, member};

use crate::prelude::*;
use crate::varlink::serving;

#[test]
fn a_groups_key_keeps_its_group_and_is_never_the_sites() {
    DEBIAN_12.run(|| {
        site();
        expect("yescryptctl key create web --group web", 2, &["groupadd"]);
        add_group("web");
        let refusal = ["belongs to group web"];
        expect("yescryptctl key apply web --force", 2, &refusal);
        expect("yescryptctl setup --name web --rom-size none --force", 2, &refusal);
        expect("yescryptctl key promote main", 2, &["belongs to no group"]);
        expect("yescryptctl key apply none", 2, &["Did you mean `--none`?"]);

        sh("yescryptctl key create spare --group web --standby");
        let listed = expect("yescryptctl key list --json", 0, &[r#""group": "web""#]);
        expect("yescryptctl key remove web", 2, &["cannot see whether group web"]);
        for round_trip in [
            "yescryptctl key remove web --force; yescryptctl key restore web",
            "yescryptctl export /tmp/e; rm /var/lib/yescrypt/*.key; yescryptctl import /tmp/e",
            "yescryptctl seal --with external; yescryptctl unlock /tmp/e",
        ] {
            sh(round_trip);
            assert_eq!(sh("yescryptctl key list --json"), listed, "{round_trip}");
        }
        sh("yescryptctl key promote spare; ! grep -r '^key =' /var/lib/yescrypt/spare.key");
        let made = "echo x | yescryptctl hash --group web | yescryptctl explain --hash-file -";
        expect(made, 0, &["known here as spare"]);

        append(CONF, "key = web");
        expect("echo x | yescryptctl hash", 2, &refusal);
    });
}

#[test]
fn members_hash_and_verify_through_the_service() {
    DEBIAN_12.run(|| {
        let service = serving("");
        let tool = |groups: &str| format!("{} yescryptctl", member(groups));
        let (web, other) = (tool("web"), tool("users"));
        sh(&format!("echo right | {web} hash > /tmp/hash; chmod 644 /tmp/hash"));
        expect("yescryptctl explain --hash-file /tmp/hash", 0, &["known here as web"]);
        expect(&format!("echo right | {web} verify --hash-file /tmp/hash"), 0, &["match"]);
        expect(&format!("(cat /tmp/hash; echo right) | {web} verify -"), 0, &["match"]);
        expect(&format!("(cat /tmp/hash; echo wrong) | {web} verify -"), 1, &["mismatch"]);
        expect(&format!("echo right | {other} verify --hash-file /tmp/hash"), 2, &["denies"]);
        expect(&format!("echo right | {other} hash --group web"), 2, &["denies"]);
        expect(&format!("echo right | {other} hash"), 2, &["needs root"]);
        drop(service);
        expect(&format!("echo right | {web} hash"), 2, &["yescryptd-varlink.socket"]);
    });
}
