# shellcheck shell=sh disable=SC2154
# No seed or key is ever on the disk, and a failed unseal locks nobody out for good.

# Usage: disk_holds COUNT
disk_holds() {
    found=$(perl "$here/search.pl" "$work/disk" "$work/all.secrets")
    [ "$(printf %s "$found" | grep -c .)" = "$1" ] ||
        die "the raw disk should hold $1 secrets, and holds: ${found:-none}"
    echo "$scenario: the raw disk holds $1 of the 4 secrets"
}

make_tree
in_tree dpkg -i /root/package.deb
make_disk

boot set_up --tpm first
from_stick all.secrets
[ "$(grep -cE '^(seed|key) = ' "$work/all.secrets")" = 4 ] || die "the export lacks a secret"
boot same_tpm --tpm first
disk_holds 0

boot other_tpm --tpm second
boot sealed_afresh --tpm second
credential=io.systemd.credential.binary:yescrypt.secrets=$(base64 -w0 "$work/all.secrets")
boot with_credential -smbios "type=11,value=$credential"
disk_holds 0

# This ends with `unseal`, which shows that the search finds what is there.
boot without_credential
disk_holds 4
