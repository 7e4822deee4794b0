# shellcheck shell=sh disable=SC2154
# Our SELinux module, enforcing, with Debian's policy.

make_tree
add_servers
in_tree dpkg -i /root/package.deb /root/crypt.deb
mkdir "$tree/root/daemon"
cp "$here/daemon.te" "$tree/root/daemon"
heading='SELinux'
# shellcheck disable=SC2016
in_tree sh -ec "cd /root; $(sed -n "/^## $heading\$/,/^## /p" "$here/../../docs/confinement.md" |
    sed -n '/^```sh$/,/^```$/p' | grep -v '^```')"
# alice is a confined user, and bob is not.
in_tree sh -ec 'make -C /root/daemon -f /usr/share/selinux/devel/Makefile daemon.pp
    echo alice:user_u:s0 >/var/lib/selinux/default/active/seusers.local
    semodule --noreload -i /root/daemon/daemon.pp
    sed -i "/^Environment=/a SELinuxContext=unconfined_u:unconfined_r:unconfined_t:s0-s0:c0.c1023" \
        /etc/systemd/system/step.service
    rm -f /.autorelabel'
env -i PATH=/usr/sbin:/usr/bin chroot "$tree" \
    setfiles -F /etc/selinux/default/contexts/files/file_contexts /
make_disk

boot first_boot --tpm only --kernel 'lsm=landlock,selinux enforcing=1 audit=1'
boot servers --tpm only --kernel 'lsm=landlock,selinux enforcing=1 audit=1'
boot after_reboot --tpm only --kernel 'lsm=landlock,selinux enforcing=1 audit=1'
