# shellcheck shell=sh disable=SC2034
# The root of `make demo`.
packages="$packages mount"
