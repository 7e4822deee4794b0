# shellcheck shell=sh disable=SC2154
# The package's AppArmor files beside Debian's own profile for cupsd.

make_tree
add_servers
# Debian's other profiles are for programs that are not here, and take minutes to load.
find "$tree/etc/apparmor.d" -maxdepth 1 -type f ! -name usr.sbin.cupsd ! -name unix-chkpwd -delete
# A confined root daemon, with only what pam_unix needs to check passwords.
cat >"$tree/etc/apparmor.d/daemon" <<END
include <tunables/global>
profile daemon {
  include <abstractions/base>
  include <abstractions/nameservice>
  include <abstractions/authentication>
  capability audit_write,
  /usr/local/bin/pam-ask mr,
}
END
in_tree sh -ec 'systemctl enable apparmor && usermod -aG lpadmin bob'
make_disk

boot install_and_set_up --tpm only --kernel 'lsm=apparmor audit=1'
boot after_reboot --tpm only --kernel 'lsm=apparmor audit=1'
