# shellcheck shell=bash
# The step of scenarios/numa.sh.

POOLS=/sys/kernel/mm/hugepages
HALF='(4[5-9]|5[0-5])%'

# The kernel's own count of a node's pages of 2 MiB.
pages_on() { cat "/sys/devices/system/node/node$1/hugepages/hugepages-2048kB/nr_hugepages"; }

two_nodes() {
    cheapen
    run yescryptctl rom create huge --size 16M
    prints 0 '^4$' pages_on 0
    prints 0 '^4$' pages_on 1
    # That ROM is too small to take the reserved page.
    prints 0 '^1$' cat $POOLS/hugepages-1048576kB/free_hugepages

    run unshare --mount sh -ec 'mount -o bind,ro /proc/sys /proc/sys
        mount -o remount,bind,ro /sys
        yescryptctl rom create small --size 8M'
    run systemd-run --service-type=oneshot --property NUMAPolicy=bind --property NUMAMask=1 \
        yescryptctl rom create bound --size 8M

    # It does not fill its page, which every length given to the kernel must allow for.
    run yescryptctl rom create large --size 576M
    prints 0 '^0$' cat $POOLS/hugepages-1048576kB/free_hugepages
    echo 'rom = large' >>/etc/security/yescrypt.conf
    run sed -i s/pam_unix/pam_yescrypt/ /etc/pam.d/common-{auth,account,password,session*}
    echo alice:new-password | run chpasswd
    prints 0 'ROM.*large' yescryptctl explain "$(hash_of alice)"
    log_in alice new-password

    run yescryptctl status | tee /run/status
    run grep -E "huge has about $HALF on node 0, $HALF on node 1" /run/status
    run grep -E "small has about $HALF on node 0, $HALF on node 1" /run/status
    run grep 'small .* is loaded on small pages' /run/status
    run grep 'bound has about 100% on node 1' /run/status
    run grep 'large .* is loaded on huge pages of 1 GiB' /run/status

    run yescryptctl rom unload --force
    prints 0 '^0$' cat $POOLS/hugepages-2048kB/nr_hugepages
    prints 0 '^1$' cat $POOLS/hugepages-1048576kB/free_hugepages
}
