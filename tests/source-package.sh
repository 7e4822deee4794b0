#!/bin/sh
# Usage: source-package.sh FOLDER
# Treats the Debian source package in FOLDER as Debian would. It is built twice on hosts that have
# only its build dependencies and no network, and then goes through lintian and autopkgtest.
set -eu

# Usage: build FOLDER UMASK TIME_ZONE BUILD_OPTIONS. Prints an archive of the results.
build() {
    install -d -o nobody "$1"
    cd "$1"
    umask "$2"
    setpriv --reuid=nobody --regid=nogroup --clear-groups env HOME=/nonexistent TZ="$3" \
        DEB_BUILD_OPTIONS="$4" sh -ec 'dpkg-source --extract /opt/tests/*.dsc source
            cd source && dpkg-buildpackage --no-sign' >&2
    rm -r source
    tar -c .
}

review() {
    mkdir /srv/built && cd /srv/built && tar -xf /opt/tests/first.tar
    # Rust's strings lie end to end, so lintian finds misspellings where two of them meet.
    lintian --allow-root --display-info --fail-on error,warning,info \
        --suppress-tags spelling-error-in-binary ./*.changes
    # The whole host is thrown away, which the null runner cannot know.
    autopkgtest --ignore-restrictions=breaks-testbed ./*.changes -- null
}

case $1 in
--build) shift; build "$@"; exit ;;
--review) review; exit ;;
esac

folder=$(realpath "$1")
cd "$(dirname "$0")/.."
builder=$(tests/harness/root.sh trixie builder)
reviewer=$(tests/harness/root.sh trixie review)
set -- --with tests/source-package.sh
for file in "$folder"/*.dsc "$folder"/*.tar.*; do set -- "$@" --with "$file"; done
script=/opt/tests/source-package.sh

tests/harness/start.sh "$@" "$builder" $script --build /srv/first 022 UTC '' >"$folder/first.tar"
tests/harness/start.sh "$@" --with "$folder/first.tar" "$reviewer" $script --review
tests/harness/start.sh "$@" "$builder" $script --build /var/tmp/a/longer/path 002 GMT-14 nocheck \
    >"$folder/second.tar"

for build in first second; do
    mkdir -p "$folder/$build" && tar -xf "$folder/$build.tar" -C "$folder/$build"
done
for package in "$folder"/first/*.deb; do cmp "$package" "$folder/second/${package##*/}"; done
echo "The source package passed, and both builds are identical."
