//! The plug-ins' Debian packages, which must never take a library from under a server.

use crate::prelude::*;

const MAIN: &str = "/opt/tests/libpam-yescrypt.deb";
const PLUGINS: &str = "/opt/tests/yescrypt-crypt.deb /opt/tests/yescrypt-slapd.deb";

/// Installs a package that is laid out as 0.1.0 was, with both libraries in it.
fn install_the_single_package() {
    sh(&format!(
        "dpkg-deb -R {MAIN} /opt/old; for each in {PLUGINS}; do dpkg -x $each /opt/old; done
         rm -rf /opt/old/usr/share/doc/yescrypt-* /opt/old/usr/share/lintian
         sed -i 's/^Version:.*/Version: 0.1.0/' /opt/old/DEBIAN/control
         dpkg-deb -Znone -b /opt/old /opt/old.deb; dpkg -i /opt/old.deb"
    ));
    assert_eq!(libraries(), "crypt.so pw-yescrypt.so");
}

fn libraries() -> String {
    sh("ls /usr/lib/yescrypt 2> /dev/null | xargs")
}

#[test]
fn an_upgrade_keeps_just_the_libraries_that_servers_load() {
    DEBIAN_12.bare().run(|| {
        install_the_single_package();
        write("/etc/ldap/slapd.conf", "moduleload /usr/lib/yescrypt/pw-yescrypt.so\n");
        sh(&format!("dpkg --unpack {MAIN}"));
        assert_eq!(libraries(), "pw-yescrypt.so");
        expect("dpkg --configure -a", 0, &["yescrypt-slapd"]);
        assert_eq!(libraries(), "pw-yescrypt.so");
        assert_eq!(sh("dpkg-divert --list '/usr/lib/yescrypt/*'"), "");

        sh(&format!("dpkg -i {PLUGINS}"));
        write("/etc/dovecot/local.conf", "# LD_PRELOAD=/usr/lib/yescrypt/crypt.so\n");
        expect("dpkg -r yescrypt-crypt yescrypt-slapd", 1, &["/etc/ldap/slapd.conf"]);
        assert_eq!(libraries(), "pw-yescrypt.so");
        sh("rm /etc/ldap/slapd.conf; dpkg -r yescrypt-slapd");
        assert_eq!(libraries(), "");
    });
}

#[test]
fn one_run_of_apt_hands_the_libraries_to_their_new_packages() {
    DEBIAN_12.bare().run(|| {
        install_the_single_package();
        write("/etc/dovecot/local.conf", "LD_PRELOAD=/usr/lib/yescrypt/crypt.so\n");
        sh(&format!("apt-get install --yes {MAIN} {PLUGINS}"));
        assert_eq!(libraries(), "crypt.so pw-yescrypt.so");
        assert_eq!(sh("dpkg -S yescrypt/crypt.so"), "yescrypt-crypt: /usr/lib/yescrypt/crypt.so");
        expect("dpkg -r yescrypt-crypt", 1, &["/etc/dovecot/local.conf"]);
    });
}
