#!/bin/bash
# What `make demo-web` runs, inside a throw-away host. It stops at the first surprise.
# shellcheck source=tests/web/django.sh
. /opt/tests/django.sh

# Usage: tries USER PASSWORD RESULT
tries() {
    local result
    result=$(visitor login "$1" "$2")
    echo "$1 types \"$2\": $result"
    [ "$result" = "$3" ]
}
export -f tries
sample() { psql -Atc 'select username, password from auth_user where id in (1, 3, 4, 900)'; }

say "Start a Django site with a thousand users. Ten of them keep logging in"
# shellcheck disable=SC2119
make_site
add_users 1000
start_site
sample
touch $site/results
visitor load 11 20 >>$site/results &
load=$!
under_load 10

say "Make a ROM and a key, which the site will never hold, and switch the hasher on"
show yescryptctl rom create main --size 256M
echo 'rom = main' >>/etc/security/yescrypt.conf
show yescryptctl key create shop --group shop
show yescryptctl export /run/shop.secrets
start_service
table >/root/before.csv
switch_on
reload_site

say "Protect every user, as the site's own user, while the logins go on"
show manage yescrypt protect --jobs 2
sample
show manage yescrypt count
tries user3 "not this" refused
tries user3 "user3's own" accepted
echo "That login gave user3 a hash that wraps nothing: $(stored user3)"
under_load

say "A thief has the table and the site's code, on another host. Even right passwords tell nothing"
add_host thief
on thief yescryptctl rom create main --size 256M >/dev/null 2>&1
on thief yescryptctl key create shop --group shop >/dev/null 2>&1
on thief start_service
on thief start_site
on thief tries user900 "not this" "status 503"
on thief tries user900 "user900's own" "status 503"
kill -KILL "$(cat $site/thief.pid)"

say "Leave. Dormant users get their old hashes back, and the others get new ones as they log in"
echo 'PASSWORD_HASHERS.append(PASSWORD_HASHERS.pop(0))' >>$site/shop/settings.py
reload_site
# Status 1 says that some users still need a login.
table | { yescryptctl protect --stdin --undo /root/before.csv --sql postgres --table auth_user ||
    [ $? = 1 ]; } | psql --quiet
tries user3 "user3's own" accepted
under_load
show manage yescrypt count | tee /tmp/count
grep -qx 'protected: 0' /tmp/count
sed -i '/django_yescrypt/d; /PASSWORD_HASHERS.pop/d' $site/shop/settings.py
reload_site
pkill --ns $$ -x yescryptd
sample
tries user900 "user900's own" accepted
under_load 10
end_load $load
