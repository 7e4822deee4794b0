//! Applications' groups, and a directory server.

use std::net::TcpStream;

use nix::unistd::{Group, setgroups};

use crate::shell::{Background, sh, wait_until, write};

/// Where the package puts the examples.
pub const EXAMPLES: &str = "/usr/share/doc/pam_yescrypt/examples/applications";
/// The arguments of OpenLDAP's tools for the root of a [`slapd`] on the usual port.
pub const ADMIN: &str = "-x -H ldap://127.0.0.1 -D cn=admin,dc=example -w secret";
/// The lines of slapd.conf that put our module to use.
pub const MODULE: &str = "moduleload /usr/lib/yescrypt/pw-yescrypt.so\npassword-hash {CRYPT}";

/// Makes a group, with a key of the same name.
pub fn add_group(name: &str) {
    sh(&format!("groupadd -f --system {name}; yescryptctl key create {name} --group {name}"));
}

/// Makes this process a member of just these groups.
pub fn join(names: &[&str]) {
    let gid = |name: &&str| Group::from_name(name).unwrap().unwrap().gid;
    setgroups(&names.iter().map(gid).collect::<Vec<_>>()).unwrap();
}

/// A prefix that runs a program as nobody, in these groups.
pub fn member(groups: &str) -> String {
    format!("setpriv --reuid=nobody --regid=nogroup --groups={groups}")
}

/// Starts slapd as its own user, with more lines of slapd.conf, and users with these passwords.
pub fn slapd(port: u16, settings: &str, users: &[(String, String)]) -> Background {
    let folder = format!("/tmp/ldap{port}");
    sh(&format!("install -d -o openldap {folder}"));
    let conf = format!(
        "include /etc/ldap/schema/core.schema\ninclude /etc/ldap/schema/cosine.schema\n\
         moduleload /usr/lib/ldap/back_mdb\n{settings}\nloglevel 0\ndatabase mdb\n\
         suffix dc=example\nrootdn cn=admin,dc=example\nrootpw secret\ndirectory {folder}\n\
         access to attrs=userPassword by self write by * auth\naccess to * by * read\n"
    );
    write(&format!("{folder}/conf"), conf);
    let mut entries = String::from("dn: dc=example\nobjectClass: domain\ndc: example\n\n");
    for (name, stored) in users {
        entries += &format!(
            "dn: uid={name},dc=example\nobjectClass: account\nobjectClass: simpleSecurityObject\n\
             uid: {name}\nuserPassword: {stored}\n\n"
        );
    }
    write(&format!("{folder}/entries"), entries);
    sh(&format!("slapadd -f {folder}/conf -l {folder}/entries; chown -R openldap {folder}"));
    let server = Background::start(&format!(
        "exec slapd -d 0 -u openldap -g openldap -f {folder}/conf -h ldap://127.0.0.1:{port}"
    ));
    wait_until("slapd listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    server
}
