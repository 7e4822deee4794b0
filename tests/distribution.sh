#!/bin/sh
# Usage: distribution.sh ARCHIVE
# Uses the project as others will, on a throw-away host with no network: from a git clone, as a
# crate, and as the source of the RPM and Arch packages. It builds everything several times.
set -eu

if [ "$1" != --inside ]; then
    cd "$(dirname "$0")/.."
    toolchain=$(rustc --print sysroot)
    root=$(tests/harness/root.sh bookworm packaging)
    exec tests/harness/start.sh --with "$1" --with tests/distribution.sh --with tests/demo.sh \
        --toolchain "$toolchain" "$root" /opt/tests/distribution.sh --inside
fi
step() { printf '\n==== %s\n' "$*"; }
export PATH="/opt/toolchain/bin:$PATH" CARGO_TERM_QUIET=true
archive=$(ls /opt/tests/*.tar.gz)
cd /opt
tar -xf "$archive"
mv pam_yescrypt-* origin
# The archive's crates stand in for the registry.
mkdir ~/.cargo
sed 's|"vendor"|"/opt/origin/vendor"|' origin/.cargo/config.toml >~/.cargo/config.toml
git -C origin init --quiet
git -C origin add . ':!vendor' ':!.cargo'
git -C origin -c user.name=test -c user.email=test@example.invalid commit --quiet -m source

step "A clone, make and make install give a working login"
git clone --quiet file:///opt/origin clone
make -s -C clone
if make -s -C clone install LIBEXECDIR=/usr/lib 2>/dev/null; then exit 1; fi
PATH=/usr/sbin:/usr/bin make -s -C clone install
/opt/tests/demo.sh | tail -n 2
if make -s -C clone uninstall; then exit 1; fi
userdel alice
userdel bob
make -s -C clone uninstall >/dev/null
test ! -e /usr/bin/yescryptctl

step "cargo install --git, and a crate that depends on the library"
cargo install --locked --git file:///opt/origin --root /opt/installed yescryptctl
/opt/installed/bin/yescryptctl --version
cargo new --vcs none user
echo 'yescrypt-rom = { git = "file:///opt/origin" }' >>user/Cargo.toml
cp origin/examples/rom.rs user/src/main.rs
(cd user && cargo run)

step "RPM, with the SELinux module"
mkdir -p ~/rpmbuild/SOURCES
cp "$archive" ~/rpmbuild/SOURCES
rm ~/.cargo/config.toml
# Debian 12 runs this bash script with dash, and gives rpmlint none of Fedora's settings.
rpmbuild --quiet -bb --nodeps --define '__brp_compress bash /usr/lib/rpm/brp-compress' \
    origin/packaging/rpm/pam_yescrypt.spec
printf 'CompressExtension = "gz"\nValidLicenses = ["MIT", "Apache-2.0", "BSD-3-Clause"]\n' >fedora.toml
rpmlint --strict --config fedora.toml --rpmlintrc origin/packaging/rpm/pam_yescrypt.rpmlintrc ~/rpmbuild/RPMS/*/*.rpm

step "Arch"
useradd -m builder
cp origin/packaging/arch/* "$archive" ~builder
setpriv --reuid=builder --regid=builder --clear-groups env HOME=/home/builder sh -c 'cd && makepkg -d >/dev/null'
bsdtar -tvf ~builder/*.pkg.tar.* | grep -E '^-rws.* root .*usr/lib/pam_yescrypt/yescrypt-helper'

step "AppArmor"
apparmor_parser -QK -I /etc/apparmor.d -I origin/packaging/apparmor origin/packaging/apparmor/yescrypt-helper
step "All good"
