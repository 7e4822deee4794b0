# shellcheck shell=sh disable=SC2034
# For bookworm: what cc.sh links against. Absolute links would lead out of the root.
packages="libc6-dev libcrypt-dev libpam0g-dev symlinks"
customize="symlinks -c /usr/lib/x86_64-linux-gnu /usr/lib64"
