#!/bin/sh
# The library's tests on aarch64, NEON included, under qemu. That shows correctness, not speed.
set -eu
cd "$(dirname "$0")/.."
target=aarch64-unknown-linux-gnu
out=$(realpath -m "${CARGO_TARGET_DIR:-target}/aarch64")

tests/harness/need.sh gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
if [ ! -d "$(rustc --print target-libdir --target $target)" ]; then
    if command -v micromamba >/dev/null; then
        [ -d "$out/rust" ] || micromamba create --quiet --yes --prefix "$out/rust" --channel conda-forge \
            rust=1.94.0 rust-std-$target=1.94.0
        PATH=$out/rust/bin:$PATH
    else
        rustup target add $target
    fi
fi

export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
# The wiping tests read /proc/self, which under qemu is qemu's.
cargo test --locked --target $target --target-dir "$out" --test library -- --skip wiping
# The rest must at least compile there.
cargo check --locked --target $target --target-dir "$out" -p pam_yescrypt -p yescrypt-helper -p yescryptd -p yescryptctl
