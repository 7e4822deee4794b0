# shellcheck shell=sh disable=SC2154
# The package's AppArmor files beside Debian's own profiles for cupsd and Dovecot.

make_tree
add_servers
# Debian's other profiles are for programs that are not here, and take minutes to load.
find "$tree/etc/apparmor.d" -maxdepth 1 -type f ! -name usr.sbin.cupsd ! -name unix-chkpwd -delete
# Dovecot's profiles come in complain mode. The two that the recipe concerns are made to enforce.
for name in sbin.dovecot lib.dovecot.auth lib.dovecot.anvil lib.dovecot.config lib.dovecot.log \
    lib.dovecot.stats; do
    cp "$tree/usr/share/apparmor/extra-profiles/usr.$name" "$tree/etc/apparmor.d"
done
sed -i 's/ flags=(complain)//; s/complain,//' "$tree/etc/apparmor.d/usr.sbin.dovecot" \
    "$tree/etc/apparmor.d/usr.lib.dovecot.auth"
# They are older than Dovecot 2.4, which needs these rules with or without our library.
echo 'owner /tmp/doveconf.* rw,' >"$tree/etc/apparmor.d/local/usr.sbin.dovecot"
echo '/run/dovecot/dovecot.conf.binary r,' >"$tree/etc/apparmor.d/local/usr.lib.dovecot.auth"
# Debian leaves Apache's profile to the administrator. This one has what Apache itself needs.
cat >"$tree/etc/apparmor.d/apache2" <<END
include <tunables/global>
profile apache2 /usr/sbin/apache2 flags=(attach_disconnected) {
  include <abstractions/base>
  include <abstractions/nameservice>
  include <abstractions/authentication>
  capability chown dac_override kill net_bind_service setgid setuid,
  signal,
  /usr/sbin/apache2 mr,
  /etc/{apache2/,apache2/**,mime.types} r,
  /var/www/** r,
  /{run,run/lock,var/cache,var/log}/apache2/** rwk,
}
END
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

boot install_and_set_up --tpm only --kernel 'lsm=landlock,apparmor audit=1'
boot servers --tpm only --kernel 'lsm=landlock,apparmor audit=1'
boot after_reboot --tpm only --kernel 'lsm=landlock,apparmor audit=1'
