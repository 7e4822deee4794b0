# shellcheck shell=sh
# Sourced by the scripts in this folder.

# Outside the checkout, so that clones and work trees share it. Safe to delete.
# shellcheck disable=SC2034
cache=${YESCRYPT_TEST_CACHE:-/var/cache/pam_yescrypt-tests}
PATH=$PATH:/usr/sbin:/sbin

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Runs the calling script again through sudo, unless it already is root.
become_root() {
    [ "$(id -u)" != 0 ] || return 0
    command -v sudo >/dev/null || die "this needs root; install sudo, or run it as root"
    exec sudo --preserve-env=YESCRYPT_TEST_CACHE,CARGO_TARGET_DIR "$0" "$@"
}
