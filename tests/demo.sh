#!/bin/sh
# What `make demo` runs, inside a throw-away host.
set -eu
[ -d /opt/tests ] || { echo "This changes accounts. Run it with make demo." >&2; exit 1; }

say() { printf '\n== %s\n' "$*"; }
show() { echo "# $*" && "$@"; }

# An unprivileged user types a password at the real su, which should exit with the given status.
try() {
    status=0
    echo "$1" | setpriv --reuid=nobody --regid=nogroup --clear-groups su "${3:-alice}" -c 'echo; id' || status=$?
    [ "$status" = "$2" ]
}

# Stands in for the log daemon.
perl -MSocket -e 'socket S, AF_UNIX, SOCK_DGRAM, 0; bind S, pack_sockaddr_un "/dev/log"; $| = 1;
    print "$_\n" while defined recv S, $_, 4096, 0' >/run/log &

say "Create a ROM, and use it for new hashes (a throw-away host may not take huge pages)"
show yescryptctl rom create main --size 256M
echo 'rom = main' >>/etc/security/yescrypt.conf
show yescryptctl enable

say "Give a new user a password with the real passwd"
show useradd alice
printf 'correct horse\ncorrect horse\n' | show passwd alice

say "The stored hash"
show grep alice /etc/shadow
yescryptctl explain "$(grep alice /etc/shadow | cut -d: -f2)"

say "su with the right password"
try 'correct horse' 0
say "su with a wrong one"
try 'wrong horse' 1

say "Protect an old hash whose owner never logs in"
show useradd bob
echo 'bob:correct horse' | show chpasswd -c SHA512
show yescryptctl audit --check || true
show yescryptctl export /run/secrets
show yescryptctl protect
yescryptctl explain "$(grep bob /etc/shadow | cut -d: -f2)"
show yescryptctl audit --check
try 'correct horse' 0 bob

say "With the ROM gone, even the right one fails, and the log says why"
show yescryptctl rom unload main --force
try 'correct horse' 1
grep -o 'pam_yescrypt(su:auth): cannot.*' /run/log

say "The cure"
show yescryptctl rom load
try 'correct horse' 0
