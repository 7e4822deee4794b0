# shellcheck shell=sh disable=SC2034
# For trixie: the servers that load our plug-ins, and what boots them.
packages="$packages mount iproute2 slapd ldap-utils libpam-ldapd libnss-ldapd nslcd
    dovecot-imapd nginx-light apache2 apache2-utils bubblewrap curl python3-minimal
    libpython3-stdlib php-cli systemd systemd-sysv systemd-container dbus"
customize="pam-auth-update --disable ldap && systemctl disable slapd nslcd dovecot nginx apache2"
