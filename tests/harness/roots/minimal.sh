# shellcheck shell=sh disable=SC2034
# A bare Debian: the root of `make demo`, and the machine of `make test-fresh`.
packages="$packages mount"
