# shellcheck shell=sh disable=SC2034
# For trixie: Debian's Rust for each of its other architectures, their linkers, and qemu.
packages="mount build-essential rustc-web cargo-web qemu-user"
customize=true
wanted=
while read -r architecture linker _; do
    customize="$customize && dpkg --add-architecture $architecture"
    wanted="$wanted libstd-rust-web-dev:$architecture gcc-$linker libc6-dev-$architecture-cross"
done <"$(dirname "$0")/../architectures.txt"
customize="$customize && apt-get update && apt-get install --yes --no-install-recommends $wanted"
