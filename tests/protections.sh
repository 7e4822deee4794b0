#!/bin/sh
# Usage: protections.sh [PATTERN]
# Takes each protection in tests/protections/*.txt out of a copy of the source, one at a time, and
# checks that its test then fails. PATTERN picks lines. Each line has the start of a test's name, a
# file, and a Perl edit that takes one protection out of that file.
set -eu
cd "$(dirname "$0")/.."
original=$PWD
built=$(realpath "${CARGO_TARGET_DIR:-target}")
copy=$built/protections/source

rm -rf "$copy" && mkdir -p "$copy"
git ls-files -z | tar --null --files-from - -c | tar -x --touch -C "$copy"
cd "$copy"
export CARGO_TARGET_DIR="$built/protections" CARGO_TERM_QUIET=true RUSTFLAGS=-Awarnings
export CARGO_PROFILE_RELEASE_LTO=false CARGO_PROFILE_RELEASE_CODEGEN_UNITS=64 CARGO_INCREMENTAL=1
# Only the hash needs optimising here, and each build is then several times as quick.
mkdir -p .cargo
cat >.cargo/config.toml <<END
[profile.release]
opt-level = 0
package = { yescrypt-rom.opt-level = 3, sha2.opt-level = 3 }
END
cp -r "$built/for-tests" "$CARGO_TARGET_DIR"
build_tests() {
    cargo test --locked -p system-tests --test host --no-run --message-format=json </dev/null |
        sed -n 's/.*"executable":"\([^"]*deps\/host-[^"]*\)".*/\1/p'
}
# These tests have the edited code linked in, so they are built again whenever that changes.
rebuild_for() {
    case $1 in code_in_the_parsers_place | the_fence_shuts | a_busy_service) build_tests >/dev/null ;; esac
}
tests=$(build_tests)

chosen=$(grep -hv '^#' tests/protections/*.txt | grep -e "${1:-.}")

# A failure shows something only if the test passes with the protection in.
make -s
printf '%s\n' "$chosen" | cut -d ' ' -f 1 | sort -u | xargs "$tests" --quiet --test-threads=4

printf '%s\n' "$chosen" | {
    status=0
    while read -r test file edit; do
        # Only these tests use the package and the module that panics.
        case $test in a_panic* | its_whole_life | upgrades_keep) goal=for-tests ;; *) goal=all ;; esac
        perl -0pi -e "$edit" "$file"
        rebuild_for "$test"
        if cmp -s "$file" "$original/$file"; then
            verdict="THE EDIT CHANGES NOTHING"
        elif ! make -s $goal </dev/null >/dev/null; then
            verdict="DOES NOT BUILD"
        elif "$tests" "$test" </dev/null 2>&1 | grep -q 'it failed inside a host'; then
            verdict=caught
        else
            verdict="NOT CAUGHT"
        fi
        printf '%s: %s %s\n' "$verdict" "$file" "$edit"
        [ "$verdict" = caught ] || status=1
        cp "$original/$file" "$file"
        rebuild_for "$test"
    done
    exit $status
}
