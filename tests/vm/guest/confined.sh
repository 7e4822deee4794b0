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

# Usage: follow PAGE HEADING... Runs the commands that the manual prints under each heading.
follow() {
    local heading
    for heading in "${@:2}"; do
        run : "$1" "$heading"
        # shellcheck disable=SC2016
        sed -n "/^## $heading\$/,/^## /p" "/usr/share/doc/libpam-yescrypt/$1" |
            sed -n '/^```sh$/,/^```$/p' | grep -v '^```' >/root/commands
        bash -e /root/commands <<<ada-password
    done
}

serve_applications() {
    run systemctl enable yescryptd-varlink.socket
    run systemctl restart yescryptd
}

# Usage: dovecot_checks_protected_users [HEADING]. HEADING is a further step of its page.
dovecot_checks_protected_users() {
    local in_worker
    follow dovecot.md 'Create a key' 'Load the library' "$@" 'Add a user' 'Convert the users'
    prints 0 '^2$' grep -c 'KEY\.' /etc/dovecot/users
    for in_worker in no yes; do
        echo "passdb_use_worker = $in_worker" >/etc/dovecot/conf.d/51-worker.conf
        run systemctl restart dovecot
        prints 0 'auth succeeded' doveadm auth test ada ada-password
        prints 0 'auth succeeded' doveadm auth test old old-password
    done
    prints 77 'auth failed' doveadm auth test old wrong-password
}

# Usage: web_server_checks_protected_users PAGE UNIT LABEL
web_server_checks_protected_users() {
    follow "$1" 'Load the library' 'Add a user' 'Convert the users'
    prints 0 '^2$' grep -c 'KEY\.' "/etc/$2/htpasswd"
    prints 0 "$3" ps -o label= -C "$2"
    http_answers 200 80 / ada:ada-password
    http_answers 200 80 / old:old-password
    http_answers 401 80 / old:wrong-password
    run systemctl stop "$2"
}

# Usage: http_answers STATUS PORT PATH USER:PASSWORD
http_answers() {
    local server
    exec {server}<>"/dev/tcp/127.0.0.1/$2"
    printf '%s\r\n' "GET $3 HTTP/1.0" 'Host: localhost' \
        "Authorization: Basic $(printf %s "$4" | base64)" '' >&"$server"
    prints 0 " $1 " head -n 1 <&"$server"
    exec {server}>&-
}

# Prints the audit records that match, once all have been written.
audited() {
    local mark="mark-$RANDOM"
    auditctl -m "$mark"
    timeout 120 sh -c "until grep -q $mark /var/log/audit/audit.log; do sleep 1; done" ||
        fail "auditd does not log"
    { dmesg && cat /var/log/audit/audit.log; } | grep -E "$1" || true
}
