# shellcheck shell=sh disable=SC2154
# Sourced by run.sh: the machine's disk, and a "stick" that carries files in and out.

tree=$work/tree

# Runs a command in the disk's tree, at full speed, before the machine first boots.
in_tree() {
    env -i PATH=/usr/sbin:/usr/bin chroot "$tree" "$@" >>"$work/tree.log" 2>&1 </dev/null ||
        { tail "$work/tree.log" >&2 && die "failed in the disk's tree: $*"; }
}

# A stock Debian with two users, and the packages in /root. It is a copy, as an overlay loses labels.
make_tree() {
    cp -a "$guest" "$tree"
    cp "$packages"/libpam-yescrypt_*.deb "$tree/root/package.deb"
    cp "$packages"/yescrypt-crypt_*.deb "$tree/root/crypt.deb"
    cp "$here"/guest/*.service "$tree/etc/systemd/system"
    in_tree sh -ec 'useradd -m alice && useradd -m bob
        echo root:root-password | chpasswd
        echo alice:alice-password | chpasswd
        echo bob:bob-password | chpasswd -c SHA512
        systemd-machine-id-setup
        systemctl enable step.service
        # Under emulation, each of these costs seconds.
        systemctl mask getty.target timers.target e2scrub_reap.service modprobe@.service \
            selinux-autorelabel-mark.service systemd-pstore.service systemd-binfmt.service \
            sys-kernel-debug.mount sys-kernel-tracing.mount sys-kernel-config.mount \
            sys-fs-fuse-connections.mount dev-mqueue.mount kmod-static-nodes.service \
            systemd-random-seed.service systemd-logind.service dbus.service dbus.socket
        sed -i "/^Requires=audit-rules/d" /usr/lib/systemd/system/auditd.service
        systemctl disable audit-rules.service
        /usr/lib/systemd/systemd-update-done
        rm /usr/lib/systemd/system-generators/*
        find /usr/lib/udev/rules.d -type f ! -name 99-systemd.rules -delete
        sed -i "s/udevadm trigger.*/udevadm trigger --action=add --subsystem-match=tpm*/" \
            /usr/lib/systemd/system/systemd-udev-trigger.service'
}

# What the tests of AppArmor and SELinux need: a log of denials, sshd, password history, and
# servers that have a user called old in a password file.
add_servers() {
    cc -Wall -o "$tree/usr/local/bin/pam-ask" "$here/pam-ask.c" -l:libpam.so.0
    in_tree sh -ec 'systemctl add-wants multi-user.target auditd.service
        sed -i "s/pam_unix.so obscure/& remember=3/" /etc/pam.d/common-password
        echo PasswordAuthentication yes >/etc/ssh/sshd_config.d/test.conf
        printf "StrictHostKeyChecking no\nKexAlgorithms curve25519-sha256\n" \
            >/etc/ssh/ssh_config.d/test.conf'
    echo 'auth_basic site; auth_basic_user_file /etc/nginx/htpasswd;' \
        >"$tree/etc/nginx/conf.d/auth.conf"
    printf '%s\n' '<Location />' 'AuthType Basic' 'AuthName site' 'Require valid-user' \
        'AuthUserFile /etc/apache2/htpasswd' '</Location>' \
        >"$tree/etc/apache2/conf-enabled/auth.conf"
    printf '%s\n' 'passdb passwd-file {' 'passwd_file_path = /etc/dovecot/users' \
        'default_password_scheme = crypt' '}' >"$tree/etc/dovecot/conf.d/50-users.conf"
    in_tree sh -ec 'sed -i /auth-system/d /etc/dovecot/conf.d/10-auth.conf
        htpasswd -nb5 old old-password | head -n 1 |
            tee /etc/dovecot/users /etc/nginx/htpasswd /etc/apache2/htpasswd'
}

make_disk() {
    mkfs.ext4 -q -d "$tree" -E lazy_itable_init=0 "$work/disk" 2G >/dev/null
    rm -rf --one-file-system "$tree"
    mkfs.ext4 -q -d "$here/guest" "$work/stick" 16M >/dev/null
}

# Copies a file that the guest left in /mnt to the work folder.
from_stick() {
    debugfs -R "cat $1" "$work/stick" 2>/dev/null >"$work/$1"
    [ -s "$work/$1" ] || die "the guest left no $1"
}
