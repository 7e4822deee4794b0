# shellcheck shell=sh disable=SC2034
# For trixie: the servers whose tables we convert.
packages="$packages mount iproute2 postgresql mariadb-server sqlite3 slapd ldap-utils"
