#!/bin/sh
# Usage: need.sh PACKAGE...
# Installs on this machine those of the Debian packages that it lacks.
set -eu
# shellcheck source=tests/harness/common.sh
. "$(dirname "$0")/common.sh"

command -v dpkg-query >/dev/null || die "this needs a Debian machine, to install: $*"

wanted=$*
set --
for package in $wanted; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
        set -- "$@" "$package"
done
[ $# -gt 0 ] || exit 0

become_root "$@"
echo "Installing $*" >&2
# One broken third-party source should not stop us; the install says if it mattered.
apt-get -qq update >&2 || true
# Installing or upgrading any of these rewrites /etc/pam.d.
if apt-get --simulate install --no-install-recommends "$@" | grep -E '^Inst (libpam|login |passwd )' >&2; then
    die "installing $* would change this machine's PAM; upgrade the machine yourself first"
fi
DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
    install --no-install-recommends "$@" >/dev/null
