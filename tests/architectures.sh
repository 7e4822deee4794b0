#!/bin/sh
# Usage: architectures.sh ARCHIVE [PATTERN]
# Runs the library's tests under qemu for each line of architectures.txt that PATTERN picks. That
# shows correctness, not speed. Where the Debian package declares the architecture, the programs
# must compile too. A line has Debian's name, the linker's prefix, Rust's target and qemu's name.
set -eu

if [ "$1" != --inside ]; then
    cd "$(dirname "$0")/.."
    exec tests/harness/start.sh --with "$1" --with tests/architectures.sh \
        "$(tests/harness/root.sh trixie cross)" /opt/tests/architectures.sh --inside "${2:-.}"
fi
tar -xf /opt/tests/*.tar.gz -C /root
cd /root/pam_yescrypt-*
# Emulating riscv64 takes over a quarter of an hour for the large vectors alone.
export CARGO_TERM_QUIET=true YESCRYPT_SMALL=1

declared=$(sed -n 's/^Architecture: //p' packaging/debian/control)
for architecture in $declared; do
    [ "$architecture" = amd64 ] || grep -q "^$architecture " tests/architectures.txt
done
grep -e "$2" tests/architectures.txt | while read -r architecture linker target qemu; do
    echo "==== $architecture"
    set -- --locked --target "$target" --config "target.$target.linker = '$linker-gcc'" \
        --config "target.$target.runner = 'qemu-$qemu -L /usr/$linker'"
    # The wiping tests read /proc/self, which under qemu is qemu's.
    cargo test "$@" --test library -- --skip wiping </dev/null
    if grep -q "^Architecture:.* $architecture" packaging/debian/control; then
        cargo check "$@" -p pam_yescrypt -p yescrypt-helper -p yescryptd -p yescryptctl \
            -p yescrypt-crypt -p yescrypt-slapd </dev/null
    fi
done
echo "The vectors passed on each of those architectures."
