# shellcheck shell=bash
# The steps of scenarios/apparmor.sh.

# shellcheck source=tests/vm/guest/confined.sh
. /mnt/confined.sh

only_checks() {
    local before
    run systemctl start cups.service
    prints 0 'cupsd \(enforce\)' cat "/proc/$(pidof cupsd)/attr/current"
    http_answers 200 631 /admin/conf/cupsd.conf bob:bob-password
    http_answers 401 631 /admin/conf/cupsd.conf bob:wrong-password

    before=$(hash_of root)
    prints 0 'result 0' aa-exec -p daemon pam-ask bob bob-password
    prints 1 'result' aa-exec -p daemon pam-ask --set root Some-other-99
    [[ $(hash_of root) = "$before" ]] || fail "a confined daemon set root's password"
}

# Debian's profile for cupsd has denials of its own.
no_denial() {
    prints 0 'yescrypt-check \(enforce\).*yescrypt-helper \(enforce\)' \
        sort /sys/kernel/security/apparmor/profiles
    if audited 'apparmor="DENIED"' | grep yescrypt; then fail "AppArmor denied those"; fi
}

install_and_set_up() {
    # Here, because cupsd's profile is loaded and cached already.
    run dpkg -i /root/package.deb /root/crypt.deb
    set_up
    run systemctl stop yescryptd.socket yescryptd.service
    only_checks
    no_denial
}

servers() {
    serve_applications
    # That is one more heading of dovecot.md.
    dovecot_checks_protected_users 'Under AppArmor'
    prints 0 '^dovecot \(enforce\)$' ps -o label= -C dovecot
    prints 0 '^(dovecot-auth \(enforce\).?){2,}$' ps -o label= -C auth
    follow apache.md 'Create a key'
    web_server_checks_protected_users apache.md apache2 '^(apache2 \(enforce\).?)+$'
    no_denial
}

after_reboot() {
    with_and_without_service
    no_denial

    # The same on small pages, where the ROM has another name.
    run systemctl stop yescrypt-watch.service
    run yescryptctl rom unload --force
    run unshare --mount sh -ec 'mount -o bind,ro /proc/sys /proc/sys
        mount -o remount,bind,ro /sys
        yescryptctl rom load'
    prints 0 'small pages' yescryptctl status
    log_in bob bob-password
    no_denial

    # `status` goes through the real helper, so it sees a profile that is too tight.
    mkdir -p /etc/apparmor.d/local
    echo 'deny /run/yescrypt-secrets/* r,' >/etc/apparmor.d/local/yescrypt-helper
    run apparmor_parser --replace --skip-cache /etc/apparmor.d/yescrypt-helper
    prints 1 'AppArmor' yescryptctl status
}
