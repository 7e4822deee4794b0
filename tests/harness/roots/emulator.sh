# shellcheck shell=sh disable=SC2034
# For tests/harness/root.sh: what runs a virtual machine. Installing swtpm on the real machine would
# upgrade its PAM.
packages="qemu-system-x86 swtpm"
