//! Two hosts that share one OpenLDAP server through nslcd.

use crate::prelude::*;

const SLAPD: &str = "\
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
moduleload /usr/lib/ldap/back_mdb
database mdb
suffix dc=example
rootdn cn=admin,dc=example
rootpw secret
directory /tmp/ldap
access to attrs=userPassword by * none
access to * by * read
";
const NSLCD: &str = "\
uid nslcd
gid nslcd
uri ldap://127.0.0.1/
base dc=example
binddn cn=admin,dc=example
bindpw secret
map shadow userPassword userPassword
";
const LDIF: &str = "\
dn: dc=example
objectClass: domain
dc: example

dn: uid=carol,dc=example
objectClass: account
objectClass: posixAccount
objectClass: shadowAccount
uid: carol
cn: carol
uidNumber: 5000
gidNumber: 5000
homeDirectory: /
userPassword: {CRYPT}";

/// Starts a server that has the user `carol`, with this hash.
pub fn start_directory(hash: &str) {
    write("/tmp/slapd.conf", SLAPD);
    sh("mkdir /tmp/ldap; slapd -f /tmp/slapd.conf -h ldap://127.0.0.1/");
    write("/tmp/ldif", format!("{LDIF}{hash}\n"));
    let add = "ldapadd -x -H ldap://127.0.0.1/ -D cn=admin,dc=example -w secret -f /tmp/ldif";
    wait_until("slapd takes the entry", || attempt(add).0 == 0);
}

/// Joins a host to the directory. `host` is a prefix that runs a program there.
pub fn start_nslcd(host: &str) {
    write("/tmp/nslcd.conf", NSLCD);
    write("/tmp/nsswitch.conf", "passwd: files ldap\ngroup: files ldap\nshadow: files ldap\n");
    sh(&format!("{host} sh -c 'cp /tmp/ns*.conf /etc; install -d -o nslcd /run/nslcd; nslcd'"));
    wait_until("nslcd answers", || attempt(&format!("{host} getent passwd carol")).0 == 0);
}

/// A second host with its own files, /run and shared memory, on the same loopback. Gives a prefix
/// that runs a program there.
fn second_host() -> (Background, String) {
    sh("cp -a /etc /tmp/etc");
    let mounts = "mount --bind /tmp/etc /etc; mount -t tmpfs -o mode=755 tmpfs /run; mount -t \
                  tmpfs -o mode=700 tmpfs /var/lib/yescrypt";
    let keeper = Background::start(&format!(
        "exec unshare --mount --ipc sh -ec '{mounts}; touch /tmp/ready; exec sleep 1000'"
    ));
    wait_until("the second host is up", || attempt("test -e /tmp/ready").0 == 0);
    let prefix = format!("nsenter --target {} --mount --ipc", keeper.0.id());
    (keeper, prefix)
}

#[test]
fn a_hash_made_on_one_host_verifies_on_another() {
    DEBIAN_12.run(|| {
        stack("");
        let (_second, there) = second_host();
        site();
        start_directory(&hash("", PASSWORD));
        start_nslcd("");
        start_nslcd(&there);
        let check = || pam("carol").auth(PASSWORD).auth("wrong").account();
        assert_eq!(check().code(), "SUCCESS AUTH_ERR SUCCESS");
        assert_eq!(host("user 5000").pam("carol").auth(PASSWORD).code(), "SUCCESS");
        assert_eq!(
            pam("carol").change(&["new password"; 2]).code(),
            "USER_UNKNOWN",
            "verified, not changed"
        );

        let id =
            |what: &str| sh(&format!("yescryptctl {what} list | awk 'NR == 2 {{ print $2 }}'"));
        let lacks = |what: String| {
            log::take();
            assert_eq!(codes(&pam("carol").auth(PASSWORD).run_under(&there)), "AUTHINFO_UNAVAIL");
            log::expect_one(&[&what]);
        };
        lacks(format!("needs key {}", id("key")));
        sh(&format!(
            "sed -n 's/^key = //p' /var/lib/yescrypt/main.key | {there} yescryptctl key create \
             main --key-file -"
        ));
        lacks(format!("needs ROM {} of 8 MiB", id("rom")));
        sh(&format!("yescryptctl export | {there} yescryptctl import"));
        lacks("ROM main is not loaded".into());
        sh(&format!("{there} yescryptctl rom load"));
        assert_eq!(codes(&check().run_under(&there)), "SUCCESS AUTH_ERR SUCCESS");
    });
}
