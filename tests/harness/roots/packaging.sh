# shellcheck shell=sh disable=SC2034
# The tools that build and check other distributions' packages.
packages="$packages mount build-essential git rpm rpmlint makepkg libarchive-tools fakeroot
    pacman-package-manager selinux-policy-dev apparmor file"
