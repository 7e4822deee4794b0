//! Telling a directory's user why their password cannot be changed here.

use std::fs;

use yescrypt_protocol::Escaped;

use crate::libpam::Pam;

/// Modules that change passwords which are kept elsewhere.
const CHANGERS: [&str; 7] =
    ["pam_sss", "pam_ldap", "pam_krb5", "pam_winbind", "pam_systemd_home", "pam_lsass", "pam_vas"];

/// libpam has loaded all of a service's modules by now, but will not list them.
fn another_module_may_serve() -> bool {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    CHANGERS.iter().any(|module| maps.contains(&format!("/{module}")))
}

/// For a user who is not in /etc/passwd. It says nothing where the change may yet succeed.
pub fn explain(pam: &mut Pam<'_>, user: &[u8]) {
    if pam.uid_of(user).is_none() || another_module_may_serve() {
        return;
    }
    let text = format!(
        "The account {} is kept in a directory, not in /etc/passwd. Change its password there, \
         for example with ldappasswd.",
        Escaped(user)
    );
    pam.complain(text.into_bytes());
}
