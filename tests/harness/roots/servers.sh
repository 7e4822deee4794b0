# shellcheck shell=sh disable=SC2034
# For trixie: programs that use PAM in ways of their own, and Fedora's tool for the stacks.
packages="$packages systemd systemd-sysv dbus systemd-container systemd-homed libpam-systemd
    iproute2 vsftpd cups-daemon polkitd cron at dovecot-imapd pwauth sasl2-bin authselect git
    libpam-pwquality cracklib-runtime wamerican-small"
customize="update-cracklib && pam-auth-update --disable pwquality &&
    systemctl disable vsftpd cups cron atd dovecot"
