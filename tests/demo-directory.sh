#!/bin/bash
# What `make demo-directory` runs, inside a throw-away host: two directory servers and a client,
# each with its own files, processes, network and shared memory. It stops at the first surprise.
set -eu -o pipefail
[ -d /opt/tests ] || { echo "This changes accounts. Run make demo-directory." >&2; exit 1; }

declare -A address=([one]=10.0.0.1 [two]=10.0.0.2 [client]=10.0.0.3) keeper=()
work=/run/demo
admin=(-x -D 'cn=admin,dc=example' -w secret)
boots=0

say() { printf '\n== %s\n' "$*"; }
on() { nsenter --target "${keeper[$1]}" --mount --ipc --net --pid --root --wd "${@:2}"; }
show() { echo "$1# ${*:2}" && on "$@"; }
wait_until() {
    for _ in $(seq 600); do "$@" >/dev/null 2>&1 && return; sleep 0.1; done
    echo "Waited in vain for: $*" >&2 && exit 1
}

make_machine() {
    mkdir -p "$work/$1"/{upper,work,root}
    mount -t overlay -o "lowerdir=/,upperdir=$work/$1/upper,workdir=$work/$1/work" \
        none "$work/$1/root"
}

# This host routes between the machines.
boot() {
    local link=link$((boots += 1))
    # shellcheck disable=SC2016
    unshare --mount --ipc --net --pid --fork sh -ec 'cd "$0"; mount --rbind /dev dev
        mount -t proc proc proc; mount -t tmpfs -o mode=755 none run
        exec chroot . sleep infinity' "$work/$1/root" >/dev/null 2>&1 &
    disown
    wait_until pgrep -P $! -x sleep
    keeper[$1]=$(pgrep -P $! -x sleep)
    ip link add "$link" type veth peer name eth0 netns "${keeper[$1]}"
    ip address add 10.0.0.254/32 dev "$link"
    ip link set "$link" up
    ip route replace "${address[$1]}" dev "$link"
    on "$1" sh -ec "ip link set lo up; ip address add ${address[$1]} peer 10.0.0.254 dev eth0
        ip link set eth0 up; ip route add default via 10.0.0.254"
}

configure_server() {
    on "$1" sh -ec 'printf "rom = main\nmemory = 2M\n" >/etc/security/yescrypt.conf
        install -d -o openldap /var/lib/directory; cat >/etc/ldap/slapd.conf' <<EOF
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
moduleload /usr/lib/ldap/back_mdb
moduleload /usr/lib/ldap/syncprov
moduleload /usr/lib/yescrypt/pw-yescrypt.so
password-hash {CRYPT}
serverID ${address[$1]##*.}
database mdb
suffix dc=example
rootdn cn=admin,dc=example
rootpw secret
directory /var/lib/directory
access to attrs=userPassword by self write by * auth
access to * by * read
syncrepl rid=1 provider=ldap://${address[$2]} searchbase=dc=example type=refreshAndPersist
    retry="1 +" network-timeout=1 keepalive=1:2:1 binddn=cn=admin,dc=example credentials=secret
multiprovider on
overlay syncprov
EOF
}

serve() {
    on "$1" yescryptctl rom load >/dev/null 2>&1
    on "$1" setsid --fork /usr/libexec/yescryptd >/dev/null 2>&1
    wait_until on "$1" test -S /run/yescrypt/socket
    on "$1" slapd -u openldap -g openldap -f /etc/ldap/slapd.conf -h ldap:///
    wait_until dump "$1" -s base -b ''
}

dump() { on "$1" ldapsearch "${admin[@]}" -b dc=example "${@:2}" '(objectClass=*)' userPassword entryCSN; }
apply() { on "$1" ldapmodify "${admin[@]}" -c >/dev/null; }
stored() { dump "$1" -LLL -o ldif-wrap=no | sed -n 's/^userPassword:: //p' | sort; }
in_step() { [ "$(stored one)" = "$(stored two)" ]; }
hash_of() {
    dump "$1" -LLL -o ldif-wrap=no -b "uid=$2,dc=example" |
        sed -n 's/^userPassword:: //p' | base64 -d
    echo
}
all_under() {
    for value in $(stored "$1"); do
        base64 -d <<<"$value" | on "$1" yescryptctl explain - | grep "known here as $2\$" >/dev/null
    done
}

bind() {
    on client ldapwhoami -x -o nettimeout=1 -H "$1" -D "uid=$2,dc=example" -w "$3" >/dev/null 2>&1
}
login() {
    on client setpriv --reuid=nobody --regid=nogroup --clear-groups \
        su "$1" -c true <<<"$2" 2>/dev/null
}
change() {
    printf '%s\n' "$2" "$3" "$3" |
        on client setpriv --reuid="$1" --regid=users --clear-groups passwd 2>&1 |
        grep -o 'passwd: .*'
}
# Succeeds if both servers take the second password and refuse the first.
has_changed() {
    for server in one two; do
        bind "ldap://${address[$server]}" "$1" "$3" || return
        if bind "ldap://${address[$server]}" "$1" "$2"; then return 1; fi
    done
}

# Binds with right passwords until told to stop, and notes each result. 49 is a refusal.
load() {
    until [ -e "$work/stop" ]; do
        for user in user{1..20}; do
            bind "$1" "$user" "$user's own" && echo 0 || echo $?
        done
    done >>"$work/results"
}
served() { grep -cx 0 "$work/results"; }
has_served() { [ "$(served)" -ge "$1" ]; }
under_load() { wait_until has_served $(($(served) + 40)); }

say "Start two servers. Each builds the same ROM from one export"
mkdir "$work"
echo 1 >/proc/sys/net/ipv4/ip_forward
for machine in one two client; do make_machine $machine && boot $machine; done
configure_server one two
configure_server two one
show one yescryptctl rom create main --size 64M
show one yescryptctl key create first --group openldap
on one yescryptctl export | on two yescryptctl import
serve one
serve two

say "Fill the directory with {SSHA} users, and join a client that has nothing of ours"
{
    printf 'dn: dc=example\nobjectClass: domain\ndc: example\n\n'
    number=5000
    for user in ada user{1..20}; do
        printf '%s\n' "dn: uid=$user,dc=example" objectClass:\ {account,posixAccount} "cn: $user" \
            "uid: $user" "uidNumber: $((number += 1))" 'gidNumber: 100' 'homeDirectory: /' \
            "userPassword: $(slappasswd -s "$user's own")" ''
    done
} | on one ldapadd "${admin[@]}" >/dev/null
wait_until in_step
# shellcheck disable=SC2016
on client bash -ec 'find /etc /usr /var -iname "*yescrypt*" -prune -exec rm -r {} +
    sed -i "s/^passwd:.*/passwd: files ldap/; s/^shadow:.*/shadow: files/" /etc/nsswitch.conf
    for stack in auth account password; do
        echo "$stack required pam_ldap.so" >/etc/pam.d/common-$stack
    done
    cat >/etc/nslcd.conf; install -d -o nslcd /run/nslcd; nslcd' <<EOF
uid nslcd
gid nslcd
uri ldap://${address[one]} ldap://${address[two]}
base dc=example
bind_timelimit 2
timelimit 5
EOF
wait_until login ada "ada's own"
hash_of two user1
touch "$work/results"
load "ldap://${address[one]} ldap://${address[two]}" &
loads=($!)
load "ldap://${address[two]} ldap://${address[one]}" &
loads+=($!)

say "Migrate under load. Ada changes her password between the dump and the changes"
dump one | on one yescryptctl protect --stdin --key first >"$work/changes"
change ada "ada's own" "ada's second"
if apply one <"$work/changes"; then echo "Her stale change was taken." >&2 && exit 1; fi
wait_until in_step
all_under two first
has_changed ada "ada's own" "ada's second"
hash_of two user1
under_load

say "Rotate the key. Both servers hold it before either uses it"
show one yescryptctl key create second --group openldap --standby
on one yescryptctl export | on two yescryptctl import
show one yescryptctl key promote second
show two yescryptctl key promote second
dump one | on one yescryptctl key apply second --stdin | apply one
wait_until in_step
all_under two second
on one yescryptctl key remove first --force >/dev/null 2>&1
on two yescryptctl key remove first --force >/dev/null 2>&1
hash_of two user1
under_load

say "Kill the first server. Ada logs in and changes her password all the same"
change ada "ada's second" "ada's third"
wait_until in_step
kill -KILL "${keeper[one]}"
under_load
login ada "ada's third"
if login ada "ada's second"; then echo "Her old password works." >&2 && exit 1; fi
change ada "ada's third" "ada's fourth"

say "Bring it back. It rebuilds its ROM and catches up"
boot one
serve one
wait_until in_step
has_changed ada "ada's third" "ada's fourth"
login ada "ada's fourth"
touch "$work/stop"
wait "${loads[@]}"
refused=$(grep -cx 49 "$work/results" || true)
cut_off=$(grep -cvxE '0|49' "$work/results" || true)
say "$(served) binds succeeded, $refused were refused, and $cut_off lost their connection"
[ "$refused" = 0 ]
