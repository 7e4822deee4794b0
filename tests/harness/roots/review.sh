# shellcheck shell=sh disable=SC2034
# For trixie: Debian's tools for checking a package.
packages="$packages mount lintian autopkgtest apt-utils dpkg-dev systemd"
