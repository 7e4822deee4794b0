#!/bin/sh
# Usage: released.sh WORK OUT [PROFILE]
# Builds the first release's helper in the folder WORK, as OUT/first-release-helper.
set -eu
cd "$(dirname "$0")/.."
commit=12f6ce3

[ ! -e "$2/first-release-helper" ] || exit 0
if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
    echo "SKIPPED: the test against release $commit, which this checkout lacks; fetch its history" >&2
    exit 0
fi
mkdir -p "$1"
git archive "$commit" | tar -x -C "$1"
cargo build --profile "${3:-dev}" --quiet --locked --manifest-path "$1/Cargo.toml" --target-dir "$1/target" \
    --package yescrypt-helper --bin yescrypt-helper
install "$1/target/${3:-debug}/yescrypt-helper" "$2/first-release-helper"
