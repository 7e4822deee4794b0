#!/bin/sh
# Usage: stage.sh
# Prints the path of a folder that holds what `make install` installs from the present build.
set -eu
# shellcheck source=tests/harness/common.sh
. "$(dirname "$0")/common.sh"
become_root "$@"

umask 022
mkdir -p "$cache/stage"
new=$(mktemp -d "$cache/stage/new.XXXXXX")
trap 'rm -rf "$new"' EXIT
chmod 755 "$new"
MAKEFLAGS='' make -s -C "$(dirname "$0")/../.." install DESTDIR="$new" >/dev/null

# Named after its content, because a layer must not change under a running host.
stage=$cache/stage/$(tar -C "$new" --sort=name --mtime=@0 -c . | sha256sum | cut -c1-12)
mv -T "$new" "$stage" 2>/dev/null || touch -c "$stage"
find "$cache/stage" -mindepth 1 -maxdepth 1 -mtime +0 -exec rm -rf {} +
echo "$stage"
