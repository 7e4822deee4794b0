#!/bin/sh
# Usage: dist.sh FOLDER VERSION
# Leaves in FOLDER an archive of what is committed, with every crate that it needs. The packaging
# inside it names those crates and their licences.
set -eu
cd "$(dirname "$0")/.."
version=$2
name=pam_yescrypt-$version
time=$(git log -1 --format=%ct)
umask 022

rm -rf "$1" && mkdir -p "$1/$name/.cargo"
git -c tar.umask=022 archive HEAD | tar -x -C "$1/$name"
cd "$1/$name"
spec=packaging/rpm/pam_yescrypt.spec

if ! head -n 1 packaging/debian/changelog | grep -qF "($version-" ||
    ! grep -qx "Version: *$version" $spec || ! grep -qx "pkgver=$version" packaging/arch/PKGBUILD
then
    echo "Give Cargo.toml's version, $version, to the Debian, RPM and Arch packages too." >&2
    exit 1
fi

cargo vendor --quiet --locked --respect-source-config --versioned-dirs vendor >/dev/null
packaging/crates.py prune vendor

packaging/crates.py copyright >>packaging/debian/copyright
cp packaging/debian/copyright COPYRIGHT
licences=$(packaging/crates.py licences)
sed -i "s/@LICENCES@/$licences/" $spec packaging/arch/PKGBUILD
while IFS= read -r line; do
    printf '%s\n' "$line"
    # shellcheck disable=SC2086
    case $line in '# Crates of '*) packaging/crates.py bundled ${line#'# Crates of '} ;; esac
done <$spec >$spec.new
mv $spec.new $spec

cat >.cargo/config.toml <<END
[source.crates-io]
replace-with = "vendored"

[source.vendored]
directory = "vendor"
END
cd ..
tar --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$time" -czf "$name.tar.gz" "$name"
rm -rf "$name"
