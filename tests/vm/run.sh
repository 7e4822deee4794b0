#!/bin/sh
# Usage: run.sh FOLDER SCENARIO
# Runs scenarios/SCENARIO.sh, which installs the Debian packages in FOLDER on a disk and boots that
# under emulation. What happens inside is guest/SCENARIO.sh. The logs stay in the test cache.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/harness/common.sh
. "$here/../harness/common.sh"

if [ "${1:-}" != --unshared ]; then
    [ -f "$here/scenarios/${2:-}.sh" ] || die "usage: run.sh FOLDER SCENARIO; see $here/scenarios"
    become_root "$@"
    "$here/../harness/need.sh" e2fsprogs
    guest=$("$here/../harness/root.sh" trixie guest)
    emulator=$("$here/../harness/root.sh" trixie emulator)
    mkdir -p "$cache/vm"
    # No mount and no process outlives the run, and none has a network.
    exec flock "$cache/vm/$2.lock" unshare --mount --ipc --uts --net --pid --fork --kill-child \
        --mount-proc "$0" --unshared "$@" "$guest" "$emulator"
fi
[ $$ = 1 ] || die "--unshared is for this script's own use"
packages=$2 scenario=$3 guest=$4 emulator=$5
work=$cache/vm/$scenario

umask 022
rm -rf --one-file-system "$work"
mkdir "$work"
# shellcheck source=tests/vm/disk.sh
. "$here/disk.sh"
# shellcheck source=tests/vm/machine.sh
. "$here/machine.sh"
# shellcheck source=/dev/null
. "$here/scenarios/$scenario.sh"
rm "$work/disk"
echo "$scenario: passed"
