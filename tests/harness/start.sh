#!/bin/sh
# Usage: start.sh [OPTION]... [LAYER:]ROOT COMMAND...
# Runs COMMAND in a throw-away host: new namespaces over an overlay of ROOT whose
# changes stay in memory. When COMMAND ends, the host and everything in it are gone.
#   --with FILE      copies a file into the host's /opt/tests
#   --toolchain DIR  shows a folder, read-only, as /opt/toolchain
#   --folder DIR     lets the host write one of the real machine's folders, under the same name
#   --huge-pages     lets it write the real machine's huge page controls
#   --cgroups        lets it make cgroups on the real machine
#   --network        gives it the real machine's network, name servers and local certificates
set -eu
# shellcheck source=tests/harness/common.sh
. "$(dirname "$0")/common.sh"

if [ "${1:-}" != --unshared ]; then
    become_root "$@"
    network=--net
    for word; do [ "$word" != --network ] || network=; done
    exec unshare --mount --ipc --pid $network --uts --fork --kill-child "$0" --unshared "$@"
fi
[ $$ = 1 ] || die "--unshared is for this script's own use"
shift

umask 022
# Floods of clients need more than sudo's usual 1024.
prlimit --pid $$ --nofile="$(prlimit --nofile --output HARD --noheadings --raw)":
scratch=$cache/scratch
mount -t tmpfs -o X-mount.mkdir,mode=755 tmpfs "$scratch"
mkdir -p "$scratch/upper/opt/tests"
controls=ro
cgroups=
toolchain=
folder=
while :; do
    case $1 in
    --with) install "$2" "$scratch/upper/opt/tests" && shift ;;
    --toolchain) toolchain=$2 && shift ;;
    --folder) folder=$2 && shift ;;
    --network) (cd / && cp -rL --parents etc/resolv.conf usr/local/share/ca-certificates "$scratch/upper") ;;
    --huge-pages) controls=rw ;;
    --cgroups) cgroups=yes ;;
    *) break ;;
    esac
    shift
done
layers=$1
shift

cd "$scratch"
mkdir work root
mount -t overlay -o "lowerdir=$layers,upperdir=$scratch/upper,workdir=$scratch/work" overlay root
cd root

[ -z "$toolchain" ] || mount -o bind,ro,X-mount.mkdir "$toolchain" opt/toolchain
[ -z "$folder" ] || mount -o bind,X-mount.mkdir "$folder" ".$folder"
mount -t tmpfs -o mode=755 tmpfs dev
mount -t tmpfs -o mode=755 tmpfs run
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev
mkdir -m 1777 dev/shm run/lock
mount -t devpts -o X-mount.mkdir,newinstance,ptmxmode=666,mode=620,gid=5 devpts dev/pts
ln -s pts/ptmx /proc/self/fd dev
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr

mount -t proc proc proc
mount -o "bind,$controls" proc/sys/vm proc/sys/vm
mount -t sysfs sysfs sys
mount -o "remount,bind,$controls" sys
[ -z "$cgroups" ] || mount --rbind /sys/fs/cgroup sys/fs/cgroup

echo testhost >proc/sys/kernel/hostname
pivot_root . mnt
cd /
umount --lazy /mnt
if command -v ip >/dev/null; then ip link set lo up; fi
# The shell stays, to reap orphans.
exec env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root sh -c '"$@"; exit' init "$@"
