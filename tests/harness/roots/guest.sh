# shellcheck shell=sh disable=SC2034,SC2016
# For tests/harness/root.sh: what a virtual machine boots.
packages="$packages systemd systemd-sysv udev kmod dbus sudo openssh-server openssh-client
    systemd-cryptsetup libtss2-esys-3.0.2-0t64 libtss2-rc0t64 libtss2-mu-4.0.1-0t64
    libtss2-tcti-device0t64 iproute2 strace attr auditd apparmor cups-daemon cups-client
    selinux-policy-default selinux-policy-dev policycoreutils setools tpm2-tools
    apparmor-profiles dovecot-imapd nginx-light apache2"
# The kernel is only unpacked: it has ext4, NVMe and the TPM built in, and needs no initramfs.
customize='cd /tmp && apt-get download $(apt-cache depends linux-image-cloud-amd64 |
        sed -n "s/.*Depends: //p") && dpkg -x linux-image-*.deb kernel &&
    mv kernel/boot/vmlinuz-* /boot/vmlinuz && mv kernel/usr/lib/modules /usr/lib &&
    depmod $(ls /usr/lib/modules) && rm -r kernel linux-image-*.deb &&
    systemctl disable ssh cups auditd apparmor dovecot nginx apache2'
