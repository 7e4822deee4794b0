# shellcheck shell=bash
# What must work under AppArmor and under SELinux alike.

explain_failure() {
    journalctl --boot --no-pager --no-hostname --lines=15 _TRANSPORT=syslog
    audited 'apparmor="DENIED"|avc: +denied|SELINUX_ERR' | tail -n 30
}

set_up() {
    cheapen
    run yescryptctl setup --rom-size 16M
    run yescryptctl export /root/secrets
    run yescryptctl protect
    run yescryptctl seal --with tpm2
    log_in alice alice-password
    prints 0 'ROM.*main' yescryptctl explain "$(hash_of alice)"
}

# Usage: ask_passwd OLD NEW
ask_passwd() {
    enter passwd
    answer 'Current password: $' "$1"
    answer 'New password: $' "$2"
    answer 'Retype new password: $' "$2"
}

# Usage: everyday OLD NEW. alice logs in, uses su and ssh, and changes her password.
everyday() {
    log_in alice "$1"
    enter 'su bob -c "id -un"'
    answer 'Password: $' wrong-password
    shows 'Authentication failure'
    enter 'su bob -c "id -un"'
    answer 'Password: $' bob-password
    shows '[[:space:]]bob[[:space:]]'
    enter 'ssh bob@localhost id -un'
    answer 'password: $' bob-password
    shows '[[:space:]]bob[[:space:]]'

    ask_passwd "$1" "$2"
    shows 'updated successfully'
    ask_passwd "$2" "$1"
    await 'already used'
    # The account of the shell, through the module and with no privilege, as a screen locker asks.
    log_in alice "$2"
    enter "/usr/local/bin/pam-ask alice $2; /usr/local/bin/pam-ask alice wrong-password"
    shows 'result 0.*result 7'
    run yescryptctl status
}

requests_served() {
    yescryptctl metrics | awk '/^yescrypt.*_count / { print $2 }'
}

with_and_without_service() {
    run systemctl is-active yescrypt-rom.service yescrypt-watch.service yescryptd.socket
    run systemctl start ssh.service
    everyday alice-password Second-one-42
    (($(requests_served) >= 5)) || fail "yescryptd checked too few of those passwords"
    only_checks

    run systemctl stop yescryptd.socket yescryptd.service
    everyday Second-one-42 Yet-a-third-77
    only_checks
    prints 0 'ROM.*main' yescryptctl explain "$(hash_of bob)"
}

# Prints the audit records that match, once all have been written.
audited() {
    local mark="mark-$RANDOM"
    auditctl -m "$mark"
    timeout 120 sh -c "until grep -q $mark /var/log/audit/audit.log; do sleep 1; done" ||
        fail "auditd does not log"
    { dmesg && cat /var/log/audit/audit.log; } | grep -E "$1" || true
}
