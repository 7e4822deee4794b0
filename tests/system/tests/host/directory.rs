//! OpenLDAP with our password module, and converting its dumps.

use system_tests::application::{ADMIN, EXAMPLES, MODULE, add_group, slapd};
use system_tests::host::APPLICATIONS;
use system_tests::manual::commands;

use crate::prelude::*;

const SHA2: &str = "moduleload /usr/lib/ldap/pw-sha2";

fn bind(user: &str, password: &str) -> i32 {
    attempt(&format!("ldapwhoami -xH ldap://127.0.0.1 -D uid={user},dc=example -w '{password}'")).0
}

fn stored(user: &str) -> String {
    let search = format!("ldapsearch {ADMIN} -LLLo ldif-wrap=no -b uid={user},dc=example");
    sh(&format!("{search} | sed -n 's/^userPassword:: //p' | base64 -d"))
}

#[test]
fn a_directory_is_converted_and_loses_no_change() {
    APPLICATIONS.run(|| {
        site();
        add_group("openldap");
        let service = Background::service("");
        let made = |scheme: &str| {
            let module = "-o module-path=/usr/lib/ldap -o module-load=pw-sha2";
            sh(&format!("slappasswd {module} -h '{{{scheme}}}' -s '{PASSWORD}'"))
        };
        let schemes = ["SHA", "SSHA", "SHA256", "SSHA256", "SSHA384", "SHA512", "SSHA512"];
        let mut users: Vec<_> = schemes.map(|scheme| (scheme.to_string(), made(scheme))).into();
        users.push(("zo\u{eb}".repeat(30), format!("{{CRYPT}}{}", hash("$6$salt", PASSWORD))));
        users.push(("yes".into(), format!("{{crypt}}{}", cheap_hash())));
        let others = [
            ("busy".into(), made("SSHA")),
            ("locked".into(), format!("{{CRYPT}}!{}", cheap_hash())),
            ("md5".into(), "{NS-MTA-MD5}0123456789abcdef0123456789abcdef".into()),
        ];
        let _slapd = slapd(389, &format!("{SHA2}\n{MODULE}"), &[&users[..], &others].concat());
        let all_bind = || {
            for (user, _) in &users {
                assert_eq!([bind(user, PASSWORD), bind(user, "wrong")], [0, 49], "{user}");
            }
            assert_eq!([bind("busy", "changed"), bind("locked", PASSWORD)], [0, 49]);
        };
        let search = format!("ldapsearch {ADMIN} -b dc=example");
        let dump = format!("{search} userPassword entryCSN");
        let protect = "yescryptctl protect --stdin --key openldap > /tmp/changes";
        expect(
            &format!("{search} -z 3 userPassword entryCSN | {protect}"),
            2,
            &["Size limit exceeded"],
        );
        expect(&format!("{search} entryCSN | {protect}"), 2, &["no userPassword"]);
        expect(&format!("{dump} | {protect}"), 1, &["11 converted", "1 left", "uid=md5"]);
        let own = format!("-xH ldap://127.0.0.1 -D uid=busy,dc=example -w '{PASSWORD}'");
        sh(&format!("ldappasswd {own} -s changed"));
        let apply = format!("ldapmodify {ADMIN} -cf /tmp/changes");
        expect(&format!("{apply} || true"), 0, &["Assertion Failed"]);
        all_bind();
        expect(&format!("yescryptctl explain '{}'", stored("SSHA")), 0, &["{SSHA}", "as openldap"]);
        assert!(stored("locked").starts_with("{CRYPT}!$y$") && stored("busy").contains("$KEY."));
        expect(&format!("{dump} | {protect}"), 1, &["0 converted", "11 already right"]);

        sh("yescryptctl key create next --group openldap");
        let rotate = format!("{dump} | yescryptctl key apply next --stdin > /tmp/changes");
        expect(&rotate, 1, &["11 converted", "uid=md5"]);
        sh(&format!("{apply}; yescryptctl key remove openldap --force"));
        all_bind();

        drop(service);
        log::take();
        assert_eq!(bind("SSHA", PASSWORD), 49);
        log::expect_one(&["cannot check a password", "yescryptd-varlink.socket"]);
        let before = stored("md5");
        expect(&format!("ldappasswd {ADMIN} -s new uid=md5,dc=example"), 1, &["made no hash"]);
        assert_eq!(stored("md5"), before);
        let _service = Background::service("");
        assert_eq!(bind("SSHA", PASSWORD), 0);
    });
}

const ROOT: &str = "-QY EXTERNAL -H ldapi:///";
const DATABASE: &str = "olcDatabase={1}mdb,cn=config";

/// Debian's own slapd. Also gives its suffix, and the arguments that bind as its root.
fn debians_slapd() -> (Background, String, String) {
    sh("install -d -o openldap /run/slapd");
    let slapd = Background::start("exec slapd -d 0 -u openldap -g openldap -h ldapi:///");
    wait_until("slapd listens", || attempt(&format!("ldapwhoami {ROOT}")).0 == 0);
    modify(ROOT, &format!("dn: {DATABASE}\nreplace: olcRootPW\nolcRootPW: secret"));
    let setting = |name: &str| {
        sh(&format!("ldapsearch {ROOT} -LLLb '{DATABASE}' -s base | sed -n 's/^{name}: //p'"))
    };
    (slapd, setting("olcSuffix"), format!("-xH ldapi:/// -D {} -w secret", setting("olcRootDN")))
}

#[track_caller]
fn modify(arguments: &str, ldif: &str) {
    sh(&format!("ldapmodify {arguments} <<'END'\n{ldif}\nEND"));
}

#[test]
fn the_shipped_ldif_sets_up_debians_own_slapd() {
    DEBIAN_12.run(|| {
        site();
        add_group("openldap");
        let _service = Background::service("");
        let (slapd, suffix, admin) = debians_slapd();
        sh(&format!("ldapmodify {ROOT} -f {EXAMPLES}/slapd.ldif"));
        let ada = format!("cn=ada,{suffix}");
        modify(&format!("-a {admin}"), &format!("dn: {ada}\nobjectClass: person\nsn: L"));
        sh(&format!("ldappasswd {admin} -s hers {ada}; ldapwhoami -xH ldapi:/// -D {ada} -w hers"));
        let value = "slapcat -o ldif-wrap=no -a cn=ada | sed -n 's/^userPassword:: //p'";
        expect(&format!("{value} | base64 -d | yescryptctl explain -"), 0, &["as openldap"]);

        drop(slapd);
        sh(r"cd /etc/ldap/slapd.d/cn=config
            sed -i -e /pw-yescrypt.so/d -e '/^olcPasswordHash: {CRYPT}/d' -e '/^# CRC32/d' *.ldif
            rm /usr/lib/yescrypt/pw-yescrypt.so");
        let _slapd = debians_slapd();
        expect(&format!("ldappasswd {admin} -s new {ada}; {value} | base64 -d"), 0, &["{SSHA}"]);
    });
}

#[test]
fn a_conversion_keeps_ppolicys_locks_and_ageing_and_leaves_no_old_hash() {
    DEBIAN_12.run(|| {
        site();
        add_group("openldap");
        let _service = Background::service("");
        let (slapd, suffix, admin) = debians_slapd();
        let (policy, ada) = (format!("cn=policy,{suffix}"), format!("cn=ada,{suffix}"));
        let overlay = format!("olcOverlay={{0}}ppolicy,{DATABASE}");
        modify(ROOT, "dn: cn=module{0},cn=config\nadd: olcModuleLoad\nolcModuleLoad: ppolicy");
        modify(
            &format!("-a {ROOT}"),
            &format!("dn: {overlay}\nobjectClass: olcPPolicyConfig\nolcPPolicyDefault: {policy}"),
        );
        modify(
            &format!("-a {admin}"),
            &format!(
                "dn: {policy}\nobjectClass: device\nobjectClass: pwdPolicy\npwdLockout: TRUE\n\
                 pwdAttribute: userPassword\npwdInHistory: 3\n\n\
                 dn: {ada}\nobjectClass: person\nsn: L"
            ),
        );
        sh(&format!("ldappasswd {admin} -s first {ada}; ldappasswd {admin} -s hers {ada}"));
        let lock = "pwdAccountLockedTime";
        modify(&admin, &format!("dn: {ada}\nadd: {lock}\n{lock}: 000001010000Z"));
        sh(&format!("ldapmodify {ROOT} -f {EXAMPLES}/slapd.ldif"));
        let entry = || sh("slapcat -o ldif-wrap=no -a cn=ada");
        assert!(entry().contains("pwdHistory"));

        // Bob's password is older than the overlay, so he has none of its attributes yet.
        let bob = format!("cn=bob,{suffix}");
        let old = sh("slappasswd -s his");
        write("/tmp/bob", format!("dn: {bob}\nobjectClass: person\nsn: B\nuserPassword: {old}\n"));
        drop(slapd);
        sh("runuser -u openldap -- slapadd -n 1 < /tmp/bob; sleep 1");
        let _slapd = debians_slapd();
        let state = || sh("slapcat -o ldif-wrap=no | grep ^pwd | sort");
        let before = state();
        let recipe = |heading| {
            let given = "-x -H ldapi:/// -D cn=admin,dc=example -y /root/ldap.password";
            let script = commands("openldap.md", heading).replace(given, &admin);
            script.replace("dc=example", &suffix).replace("--key ldap", "--key openldap")
        };
        expect(&recipe("Converting the passwords"), 1, &["2 converted", "pwdHistory"]);
        assert_eq!(state(), before);
        sh(&format!("ldapwhoami -xH ldapi:/// -D {bob} -w his"));
        sh(&recipe("Deleting ppolicy's history"));
        expect(&recipe("Converting the passwords"), 0, &["2 protected"]);
        assert!(!entry().contains("pwdHistory"), "{}", entry());
        let bind = format!("ldapwhoami -xH ldapi:/// -D {ada} -w hers");
        expect(&bind, 49, &[]);
        modify(&admin, &format!("dn: {ada}\ndelete: {lock}"));
        sh(&bind);
        let value = "slapcat -o ldif-wrap=no -a cn=ada | sed -n 's/^userPassword:: //p'";
        expect(&format!("{value} | base64 -d | yescryptctl explain -"), 0, &["as openldap"]);
    });
}

#[test]
fn two_servers_migrate_rotate_and_survive_a_crash() {
    APPLICATIONS.run(|| {
        write("/tmp/demo", include_str!("../../../demo-directory.sh"));
        // To a file, since its daemons would hold a pipe open.
        let demo = "bash /tmp/demo > /tmp/said 2>&1 || failed=1; cat /tmp/said; exit ${failed:-0}";
        expect(demo, 0, &[", 0 were refused"]);
    });
}
