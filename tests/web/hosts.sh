#!/bin/bash
# Two application hosts share one database. While both take logins, one is added, the key is
# rotated and the ROM is changed, in the steps of docs/web-hashes.md. No login may fail.
# shellcheck source=tests/web/django.sh
. /opt/tests/django.sh

use_rom() { printf 'rom = %s\nmemory = 1M\n' "$1" >/etc/security/yescrypt.conf; }
export -f use_rom
counts() { on two manage yescrypt count | tee /dev/stderr | grep -x "$1" >/dev/null; }
share() { on one yescryptctl export | on two yescryptctl import; }

# shellcheck disable=SC2119
make_site
add_users 30
switch_on
add_host one
on one yescryptctl rom create old --size 8M
on one use_rom old
on one yescryptctl key create first --group shop
on one yescryptctl export >/dev/null
on one start_service
on one start_site
touch $site/results
on one visitor load 7 16 >>$site/results &
loads=($!)
on one manage yescrypt protect
under_load

say "Add a host"
add_host two
share
on two use_rom old
on two yescryptctl rom load
on two start_service
on two start_site
on two visitor load 10 19 >>$site/results &
loads+=($!)
under_load

say "Rotate the key"
on one yescryptctl key create second --group shop --standby
under_load
share
on one yescryptctl key promote second
on one manage yescrypt rotate
# The second host must neither refuse the moved hashes nor move them back.
moved=$(stored user12)
on two manage yescrypt rotate
under_load 30
[ "$(stored user12)" = "$moved" ]
on two yescryptctl key promote second
on two manage yescrypt rotate
on one yescryptctl key remove first --force
on two yescryptctl key remove first --force
counts 'unusable here: 0'
under_load

say "Change the ROM"
on one yescryptctl rom create new --size 16M
under_load
share
on two yescryptctl rom load
before=$(stored user12)
[ "$(on two visitor login user12 "user12's own")" = accepted ]
[ "$(stored user12)" = "$before" ]
on one use_rom new
has_moved() { on one visitor login user12 "user12's own" && [ "$(stored user12)" != "$before" ]; }
wait_until has_moved
under_load 30
# Again, the second host must leave the moved hashes alone.
moved=$(stored user12)
[ "$(on two visitor login user12 "user12's own")" = accepted ]
[ "$(stored user12)" = "$moved" ]
on two use_rom new
for number in {1..30}; do
    [ "$(on two visitor login "user$number" "user$number's own")" = accepted ]
done
counts 'waiting for login: 0'
on one yescryptctl rom remove old --force
on two yescryptctl rom remove old --force
under_load 30
end_load "${loads[@]}"
