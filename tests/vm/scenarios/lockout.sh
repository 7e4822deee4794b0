# shellcheck shell=sh
# A TPM in lockout does not hold up the boot, and the secrets open by themselves once it ends.

make_tree
in_tree dpkg -i /root/package.deb
make_disk

boot seal_and_lock --tpm first
boot locked --tpm first
