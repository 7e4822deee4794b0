# shellcheck shell=sh disable=SC2034
# Servers that can be set to read shadow by themselves. The two FTP servers cannot share a root.
packages="$packages systemd iproute2 dropbear exim4-daemon-light courier-authdaemon sasl2-bin curl"
case ${suite:?} in
bookworm) packages="$packages pure-ftpd" ;;
*) packages="$packages proftpd-core" ;;
esac
