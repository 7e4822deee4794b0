# shellcheck shell=sh disable=SC2154
# Sourced by run.sh: the machine's disk, and a "stick" that carries files in and out.

tree=$work/tree

# Runs a command in the disk's tree, at full speed, before the machine first boots.
in_tree() {
    env -i PATH=/usr/sbin:/usr/bin chroot "$tree" "$@" >>"$work/tree.log" 2>&1 </dev/null ||
        { tail "$work/tree.log" >&2 && die "failed in the disk's tree: $*"; }
}

# A stock Debian with the package, two users and root. It is a copy, as an overlay loses labels.
make_tree() {
    cp -a "$guest" "$tree"
    cp "$package" "$tree/tmp/package.deb"
    cp "$here"/guest/*.service "$tree/etc/systemd/system"
    in_tree dpkg -i /tmp/package.deb
    in_tree sh -ec 'rm /tmp/package.deb
        useradd -m alice && useradd -m bob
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
            systemd-random-seed.service
        /usr/lib/systemd/systemd-update-done
        rm /usr/lib/systemd/system-generators/*
        find /usr/lib/udev/rules.d -type f ! -name 99-systemd.rules -delete
        sed -i "s/udevadm trigger.*/udevadm trigger --action=add --subsystem-match=tpm*/" \
            /usr/lib/systemd/system/systemd-udev-trigger.service'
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
