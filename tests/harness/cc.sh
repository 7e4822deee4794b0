#!/bin/sh
# The linker of the tests on a machine that is newer than Debian 12. It links against Debian 12's
# libraries, or the programs would not start on the tests' Debian 12 hosts.
set -eu
root=$("$(dirname "$0")/root.sh" bookworm libraries)
libraries=$root/usr/lib/x86_64-linux-gnu
exec cc --sysroot="$root" -B"$libraries" -L"$libraries" "$@"
