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

#[test]
fn what_an_application_needs_is_guarded_and_watched() {
    DEBIAN_12.run(|| {
        set_up();
        add_group("web");
        expect("yescryptctl status", 0, &["nothing serves web", "yescryptd-varlink.socket"]);
        sh("systemctl enable yescryptd-varlink.socket");
        expect("yescryptctl status", 1, &["yescryptd does not answer web"]);
        let _service = Background::service("");
        expect("yescryptctl status", 0, &["serves web, whose hashes cannot be tried"]);
        // The ping that `status` has sent is no refused application.
        expect("yescryptctl metrics", 0, &["yescrypt_service_denied_total 0"]);
        expect("groupmod -n www web; yescryptctl status", 1, &["has no group web"]);

        sh("userdel alice; yescryptctl rom create next --size 8M");
        append(CONF, "rom = next");
        for command in ["rom unload main", "rom remove main --purge", "disable --removing"] {
            expect(&format!("yescryptctl {command}"), 2, &["the applications of web"]);
        }
        sh("yescryptctl key remove web --force; yescryptctl disable --removing");
    });
}

#[test]
fn an_applications_key_is_guarded_while_it_is_sealed_or_refused() {
    DEBIAN_12.run(|| {
        sh("yescryptctl rom create main --size 8M; systemctl enable yescryptd-varlink.socket");
        add_group("web");
        let _service = Background::service("");
        let unready = ["hashes of web get no ROM", "nothing loads the ROMs at boot"];
        expect("yescryptctl status", 1, &unready);
        sh("yescryptctl export /run/all; yescryptctl seal --with external
            rm /run/yescrypt-secrets/*");
        for command in ["key remove web --purge", "rom remove main", "disable --removing"] {
            expect(&format!("yescryptctl {command}"), 2, &["refused", " web "]);
        }
        expect("yescryptctl key create web --if-missing", 2, &["belongs to group web"]);
        assert!(!expect("yescryptctl status", 1, &["serves web"]).contains("standby"));
        expect("yescryptctl setup --name web --rom-size none --dry-run", 2, &["no site key"]);
        for harm in ["chmod 660", "chown daemon"] {
            sh(&format!("{harm} /var/lib/yescrypt/web.key"));
            expect("yescryptctl key remove web --purge", 2, &["refused", " web "]);
        }
    });
}

#[test]
fn a_conversion_takes_no_hash_from_its_owner_and_lets_none_stall_the_service() {
    DEBIAN_12.run(|| {
        let _service = serving("");
        let (protect, mut client) = ("yescryptctl protect --stdin", yescrypt_client::Client::new());
        let convert = |old: &str| sh(&format!("echo '{old}' | {protect} --key web 2>/dev/null"));
        let ours = convert("{SHA}qUqP5cyxm6YcTAhz05Hph5gvu9M=");
        assert!(ours.starts_with("{CRYPT}"));
        assert!(client.verify(b"test", Some(&ours)).unwrap().matches);
        let dovecots = convert(&format!("{{SHA512-CRYPT}}{}", hash("$6$salt", "test")));
        assert!(dovecots.starts_with("{SHA512") && client.matches(b"test", &dovecots).unwrap());
        sh(&format!("echo test | yescryptctl verify '{dovecots}'"));
        let large = cheap_hash().replace("$j75$", "$jFT$");
        expect(&format!("echo '{large}' | {protect} --key web"), 1, &[&large, "too costly"]);
        let costly = format!("echo '$6$rounds=999999999$salt${:086}' | {protect}", 0);
        expect(&format!("{costly} --key web"), 1, &["1 left", "too costly"]);
        let keyed = format!("{costly} --key main 2>/dev/null");
        let bare = format!("{keyed} | yescryptctl key apply --none --stdin 2>/dev/null");
        expect(&format!("{bare} | yescryptctl key apply web --stdin"), 1, &["too costly"]);
        // An application can still edit a hash's cost by itself.
        let edited = format!("$y$jFT${}", ours.splitn(4, '$').last().unwrap());
        let refusal = client.verify(b"test", Some(&edited)).err().unwrap();
        assert!(refusal.to_string().contains("too costly"), "{refusal}");

        let settings = read(CONF);
        append(CONF, "time = 520");
        let slow = client.hash(b"test").unwrap();
        append(CONF, "typo = 1");
        assert!(client.matches(b"test", &slow).unwrap());
        write(CONF, settings);

        expect(&format!("echo '{ours}' | {protect} --key main"), 1, &[&ours, "under key web"]);
        let site = field("alice");
        expect(&format!("echo '{site}' | {protect} --key web"), 1, &[&site, "under key main"]);
        let dump = "dn: a=b\\nuserPassword:\\n\\ndn: a=c\\nuserPassword:: eA==\\n";
        expect(&format!("printf '{dump}' | {protect} --key main"), 2, &["belongs to no group"]);
        let missed = "# extended LDIF\\n\\nsearch: 2\\nresult: 32 No such object\\n";
        expect(&format!("printf '{missed}' | {protect} --key web"), 2, &["check the base"]);
    });
}
