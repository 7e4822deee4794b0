#!/bin/sh
# Fails if the module or the setuid program has a crate that tests/dependencies.txt does not give
# a reason for, or if a licence or source is not allowed.
set -eu
cd "$(dirname "$0")/.."

for package in pam_yescrypt yescrypt-helper; do
    cargo tree --locked --package "$package" --edges normal --prefix none --format '{p}' |
        grep -v ' (/' | cut -d' ' -f1 | sort -u | while read -r crate; do
        grep -qE "^$package .*\b$crate( |:)" tests/dependencies.txt ||
            { echo "$package has gained $crate; remove it, or give the reason in tests/dependencies.txt" && exit 1; }
    done
done

packaging/crates.py check
