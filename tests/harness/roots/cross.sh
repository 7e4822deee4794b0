# shellcheck shell=sh disable=SC2034
# For trixie: Debian's Rust for its other architectures, their linkers, and qemu.
packages="mount build-essential rustc-web cargo-web qemu-user"
customize=true
libraries=
while read -r architecture linker _; do
    customize="$customize && dpkg --add-architecture $architecture"
    packages="$packages gcc-$linker libc6-dev-$architecture-cross"
    libraries="$libraries libstd-rust-web-dev:$architecture"
done <"$(dirname "$0")/../architectures.txt"
# Installing Rust's static libraries would bring in each architecture's LLVM, which nothing here uses.
customize="$customize && apt-get update && cd /tmp && apt-get download $libraries &&
    for deb in *.deb; do dpkg-deb --extract \$deb /; done && rm *.deb"
