#!/bin/sh
# Usage: fresh.sh [PATTERN]
# Runs the README's commands for the package, the demonstration and the tests, each on a bare Debian 13
# of its own, which has the network but no make and no compiler. Then it runs the demonstration on a
# bare Debian 12. PATTERN picks among those runs, which are named like "trixie ./run test".
set -eu
cd "$(dirname "$0")/.."
# shellcheck source=tests/harness/common.sh
. tests/harness/common.sh

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git archive --prefix=source/ --output "$work/source.tar" HEAD

# The commands stand under "Install and protect" and "Try it first".
runs=$({ sed -n 's|^\./run |trixie &|p' README.md && echo "bookworm ./run demo"; } | grep -e "${1:-.}")
printf '%s\n' "$runs" | while read -r suite command; do
    echo "==== $suite $command"
    root=$(tests/harness/root.sh "$suite" minimal)
    # The roots of the throw-away hosts are kept in the real machine's cache, since they are large.
    # Debian's installer adds the security archive, where Debian 12 has its Rust, but mmdebstrap does not.
    tests/harness/start.sh --with "$work/source.tar" --network --folder "$cache" --huge-pages \
        --cgroups "$root" env YESCRYPT_TEST_CACHE="$cache" sh -ec "
            if command -v make || command -v cc || command -v cargo; then exit 1; fi
            sed -Ei 'p; s|/? bookworm main|-security bookworm-security main|; t; d' /etc/apt/sources.list
            tar -xf /opt/tests/source.tar -C /root && cd /root/source
            $command" </dev/null
done
echo "The README's commands worked on bare machines."
