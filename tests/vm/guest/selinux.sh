# shellcheck shell=bash
# The steps of scenarios/selinux.sh.

# shellcheck source=tests/vm/guest/confined.sh
. /mnt/confined.sh

only_checks() {
    local before
    before=$(hash_of root)
    prints 0 'result 0' runcon -t test_daemon_t pam-ask bob bob-password
    prints 1 'result 7' runcon -t test_daemon_t pam-ask bob wrong-password
    prints 1 'result' runcon -t test_daemon_t pam-ask --set root Some-other-99
    [[ $(hash_of root) = "$before" ]] || fail "a confined daemon set root's password"
}

# Debian's policy has denials of its own, and so has the daemon that tries to set a password.
no_denial() {
    prints 0 '^Enforcing$' getenforce
    audited 'avc: +denied|SELINUX_ERR' >/mnt/denials
    if grep -E 'yescrypt|shadow' /mnt/denials; then fail "SELinux denied those"; fi
    prints 0 '^$' restorecon -nvR /etc/shadow* /etc/passwd* /etc/security /var/lib/yescrypt \
        /run/yescrypt*
}

first_boot() {
    set_up
    enter 'id -Z'
    shows user_u:user_r:user_t
    no_denial
}

servers() {
    serve_applications
    # shellcheck disable=SC2119
    dovecot_checks_protected_users
    prints 0 ':dovecot_auth_t:.*:dovecot_auth_t:' ps -o label= -C auth
    follow nginx.md 'Create a key'
    web_server_checks_protected_users nginx.md nginx :httpd_t:
    web_server_checks_protected_users apache.md apache2 :httpd_t:
    no_denial
}

after_reboot() {
    run systemctl start yescryptd.service
    prints 0 ':yescryptd_t:' ps -o label= -C yescryptd
    with_and_without_service
    no_denial
}
