#!/bin/sh
# Usage: root.sh bookworm|trixie [KIND]
# Prints the path of a clean Debian root, which it makes on first use. Never write to it.
# Each KIND is a file in the folder `roots`, which adds to $packages and may set $customize.
set -eu
# shellcheck source=tests/harness/common.sh
. "$(dirname "$0")/common.sh"

suite=${1:?usage: root.sh bookworm|trixie [KIND]}
packages="libpam-modules libpam-runtime passwd login util-linux procps"
customize=true

if [ $# = 1 ]; then
    packages="$packages systemd systemd-sysv dbus sudo openssh-server openssh-client strace
        libpam-pwquality cracklib-runtime wamerican-small locales attr libcap2-bin iproute2
        systemd-container acl swtpm tpm2-tools"
    services="ssh"
    if [ "$suite" = bookworm ]; then
        packages="$packages fail2ban nscd slapd ldap-utils nslcd libnss-ldapd dovecot-imapd
            ansible-core python3-apt prometheus"
        services="$services fail2ban nscd slapd nslcd dovecot prometheus"
    fi
    # The stacks stay on pam_unix alone, and a test starts the servers it wants.
    customize="localedef -i de_DE -f UTF-8 de_DE.UTF-8 && update-cracklib &&
        pam-auth-update --disable pwquality && systemctl disable $services"
else
    # shellcheck source=/dev/null
    . "$(dirname "$0")/roots/$2.sh"
fi

root=$cache/$suite-$(echo "$packages $customize" | sha256sum | cut -c1-12)

# This machine's own Debian mirror. With none, mmdebstrap takes its default.
mirror() {
    # shellcheck disable=SC2016
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1
}

make_root() {
    echo "Making a Debian $suite root in $root (once)" >&2
    rm -rf --one-file-system "$root.new"
    url=$(mirror)
    proxy=
    eval "$(apt-config shell proxy Acquire::http::Proxy)"
    # Private namespaces: no mount outlives a failure, and no package sees this machine's name.
    # shellcheck disable=SC2016
    if ! CUSTOMIZE=$customize unshare --mount --uts --ipc mmdebstrap --mode=root --variant=apt \
        --include="$packages" ${proxy:+--aptopt="Acquire::http::Proxy \"$proxy\""} \
        --setup-hook='hostname testhost' \
        --customize-hook='chroot "$1" sh -ec "$CUSTOMIZE"' \
        --customize-hook='echo testhost >"$1/etc/hostname"; : >"$1/etc/resolv.conf"' \
        --customize-hook='echo 127.0.0.1 localhost testhost >"$1/etc/hosts"' \
        "$suite" "$root.new" ${url:+"$url"} >"$root.log" 2>&1 </dev/null; then
        tail -n 20 "$root.log" >&2
        die "mmdebstrap failed; the whole log is $root.log"
    fi
    mv "$root.new" "$root"
}

if [ ! -d "$root" ]; then
    become_root "$@"
    "$(dirname "$0")/need.sh" mmdebstrap debian-archive-keyring
    umask 022
    mkdir -p "$cache"
    exec 9>"$root.lock"
    flock 9
    [ -d "$root" ] || make_root
fi
echo "$root"
