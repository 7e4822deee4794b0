#!/bin/sh
# Usage: fresh.sh [PATTERN]
# Runs the README's commands for the package, the demonstration and the tests, each on a bare Debian 13
# of its own, which has the network but no make and no compiler. PATTERN picks among those commands.
set -eu
cd "$(dirname "$0")/.."
# shellcheck source=tests/harness/common.sh
. tests/harness/common.sh

root=$(tests/harness/root.sh trixie minimal)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git archive --prefix=source/ --output "$work/source.tar" HEAD

# They stand under "Install and protect" and "Try it first".
commands=$(grep '^\./run ' README.md | grep -e "${1:-.}")
printf '%s\n' "$commands" | while read -r command; do
    echo "==== $command"
    # The roots of the throw-away hosts are kept in the real machine's cache, since they are large.
    tests/harness/start.sh --with "$work/source.tar" --network --folder "$cache" --huge-pages \
        --cgroups "$root" env YESCRYPT_TEST_CACHE="$cache" sh -ec "
            if command -v make || command -v cc || command -v cargo; then exit 1; fi
            tar -xf /opt/tests/source.tar -C /root && cd /root/source
            $command" </dev/null
done
echo "The README's commands worked on a bare Debian 13."
