# shellcheck shell=sh disable=SC2034
# For trixie: what Debian's builders would have for our source package, and nothing more.
packages="mount build-essential"
customize="apt-get satisfy --yes --no-install-recommends \
    '$(sed -n 's/^Build-Depends: //p' "$(dirname "$0")/../../packaging/debian/control")'"
