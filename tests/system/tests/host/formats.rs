//! What earlier releases stored. Never regenerate these samples: they stand for users' files.

use system_tests::application::add_group;

use crate::prelude::*;

#[test]
fn what_the_first_release_stored_still_opens() {
    DEBIAN_12.run(|| {
        let files = [
            ("main.rom", include_str!("../../../formats/1/main.rom")),
            ("main.seed", include_str!("../../../formats/1/main.seed")),
            ("main.key", include_str!("../../../formats/1/main.key")),
        ];
        stack("");
        add_account("alice", include_str!("../../../formats/1/hash").trim());
        let request: Vec<u8> =
            system_tests::libpam::unhex(include_str!("../../../formats/1/request.hex").trim())
                .collect();
        let works = || {
            sh("yescryptctl rom load; yescryptctl rom check");
            assert_eq!(
                ask("exec", &request).map(|reply| hex(reply.encode())).as_deref(),
                Some("797363210102010000")
            );
            sh("yescryptctl rom unload --force; rm /var/lib/yescrypt/main.*");
        };
        files.iter().for_each(|(name, text)| write(&format!("/var/lib/yescrypt/{name}"), text));
        works();
        write("/tmp/export", include_str!("../../../formats/1/export"));
        sh("yescryptctl import /tmp/export");
        works();
    });
}

macro_rules! second {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../formats/2/", $name)))),*] };
}

/// Both the site's hash and the application's match their password, and the keys keep their roles.
fn the_second_releases_hashes_match() {
    sh("yescryptctl rom load; yescryptctl rom check");
    for row in include_str!("../../../formats/2/keyed.tsv").lines().skip(1) {
        let (_, hash) = row.split_once('\t').unwrap();
        expect(&format!("echo 'stored password' | yescryptctl verify '{hash}'"), 0, &["match"]);
        expect(&format!("echo 'other password' | yescryptctl verify '{hash}'"), 1, &["mismatch"]);
    }
    let roles = sh("yescryptctl key list 2>/dev/null | awk '/^web/ { print $1, $4, $5 }'");
    assert_eq!(roles, "web yes web\nweb-next no web");
}

#[test]
fn the_second_releases_export_and_application_key_still_open() {
    DEBIAN_12.run(|| {
        add_group("web");
        let [(_, export), (_, key)] = second!["export", "web.key"];
        write("/tmp/export", export);
        write("/var/lib/yescrypt/web.key", key);
        expect("yescryptctl import /tmp/export", 0, &["key web is here already", "add key main"]);
        the_second_releases_hashes_match();
        assert_eq!(sh("yescryptctl export 2>/dev/null"), export.trim_end());
    });
}

#[test]
fn what_the_second_release_sealed_still_opens() {
    BOTH_DEBIANS.run(|| {
        // It was sealed by Debian 12's systemd, to the software TPM whose state this is.
        write("/tmp/state", include_str!("../../../formats/2/swtpm-state.base64"));
        sh("mkdir -p /tmp/tpm-stored /var/lib/yescrypt/removed
            base64 -d /tmp/state > /tmp/tpm-stored/tpm2-00.permall");
        let _tpm = Tpm::start("stored", 2321);
        for (name, text) in second![
            "sealed/sealing",
            "sealed/sealed.cred",
            "sealed/main.rom",
            "sealed/main.seed",
            "sealed/main.key",
            "sealed/web.key",
            "sealed/web-next.key",
            "sealed/removed/retired@1798516429989683.key"
        ] {
            write(&name.replace("sealed/", "/var/lib/yescrypt/"), text);
        }
        the_second_releases_hashes_match();
        expect("yescryptctl seal --with tpm2", 0, &["sealed already"]);

        sh("yescryptctl key restore retired; yescryptctl unseal");
        let [(_, export), (_, key)] = second!["export", "web.key"];
        assert_eq!(sh("yescryptctl export 2>/dev/null"), export.trim_end());
        assert_eq!(read("/var/lib/yescrypt/web.key"), key);
    });
}
