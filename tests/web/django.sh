# shellcheck shell=bash
# A Django project on PostgreSQL, for the tests and `make demo-web`. It runs in a throw-away host.
# Everything that several hosts would share is in /srv/shop.
set -eu -o pipefail
[ -d /opt/tests ] || { echo "This changes accounts, so it needs a throw-away host." >&2; exit 1; }

site=/srv/shop
python=$site/venv/bin/python
export PGHOST=$site/database PGUSER=shop PGDATABASE=shop

say() { printf '\n== %s\n' "$*"; }
show() { echo "# $*" && "$@"; }
wait_until() {
    for _ in $(seq 1200); do "$@" >/dev/null 2>&1 && return; sleep 0.1; done
    echo "Waited in vain for: $*" >&2 && exit 1
}
as_site() { setpriv --reuid=shop --regid=shop --init-groups "$@"; }
manage() { as_site "$python" $site/manage.py "$@"; }
visitor() { python3 /opt/tests/visitor.py "$@"; }
stored() { psql -Atc "select password from auth_user where username = '$1'"; }
table() { psql -c '\copy (select id, password from auth_user order by id) to stdout csv header'; }

# Usage: make_site [WHEEL...] Without wheels, the site runs on Debian's Django.
# shellcheck disable=SC2120
make_site() {
    useradd --system shop
    install -d -o shop $site $site/database
    python3 -m venv --system-site-packages --without-pip $site/venv
    # pip builds in the folder that it is given.
    cp -r /usr/share/yescrypt/django-yescrypt /tmp/package
    "$python" -m pip install --quiet --root-user-action=ignore --no-index --no-build-isolation \
        --no-compile "$@" /tmp/package

    local tools=(/usr/lib/postgresql/*/bin)
    as_site "${tools[0]}/initdb" --no-sync --auth trust $site/data >/dev/null
    as_site "${tools[0]}/pg_ctl" -D $site/data -l $site/database.log start \
        -o "-k $PGHOST -h '' -c fsync=off -c log_statement=mod" >/dev/null
    createdb shop

    as_site "$python" -m django startproject shop $site
    cat >>$site/shop/settings.py <<END
DEBUG = False
ALLOWED_HOSTS = ["127.0.0.1"]
DATABASES["default"] = {
    "ENGINE": "django.db.backends.postgresql", "HOST": "$PGHOST", "NAME": "shop", "USER": "shop"
}
EMAIL_BACKEND = "django.core.mail.backends.filebased.EmailBackend"
EMAIL_FILE_PATH = "$site/mail"
globals().pop("MAILERS", None)
LOGIN_REDIRECT_URL = "password_change"
PASSWORD_HASHERS = [
    f"django.contrib.auth.hashers.{name}PasswordHasher"
    for name in ["PBKDF2", "PBKDF2SHA1", "Argon2", "BCryptSHA256", "BCrypt", "Scrypt"]
]
END
    cat >>$site/shop/urls.py <<'END'
from django.contrib.auth.views import LoginView
from django.urls import include
urlpatterns += [
    path("accounts/login/", LoginView.as_view(template_name="admin/login.html")),
    path("accounts/", include("django.contrib.auth.urls")),
]
END
    manage migrate >/dev/null
}

# Usage: add_users COUNT. Users 1 to 6 have a hash from each of Django's hashers. The others have
# the 10,000 rounds of an old row, which are quicker to make.
add_users() {
    manage shell -v 0 -c "
from django.contrib.auth.hashers import get_hashers
from django.contrib.auth.models import User
hashers = get_hashers()
def user(number):
    name, hasher = f'user{number}', hashers[number - 1 if number <= 6 else 0]
    rounds = [] if number <= 6 else [10000]
    stored = hasher.encode(name + chr(39) + 's own', hasher.salt(), *rounds)
    return User(username=name, email=f'{name}@example.org', password=stored)
User.objects.bulk_create([user(number + 1) for number in range($1)])"
}

# What docs/django.md adds to the settings.
switch_on() {
    cat >>$site/shop/settings.py <<'END'
PASSWORD_HASHERS.insert(0, "django_yescrypt.Hasher")
INSTALLED_APPS.append("django_yescrypt")
MIDDLEWARE.append("django_yescrypt.UnavailableMiddleware")
END
}

start_service() {
    setsid --fork /usr/libexec/yescryptd >/dev/null 2>&1
    wait_until as_site python3 -c 'import socket
socket.socket(socket.AF_UNIX).connect("/run/yescrypt/varlink")'
}

start_site() {
    install -d -o shop /run/shop
    as_site "$python" -m gunicorn --daemon --chdir $site --pid /run/shop/pid --workers 2 \
        --error-logfile /run/shop/log --capture-output --bind 127.0.0.1:8000 shop.wsgi
    wait_until curl --fail http://127.0.0.1:8000/accounts/login/
}

# Has the site read its settings again, without dropping a connection.
reload_site() {
    local worker workers
    workers=$(pgrep -P "$(cat /run/shop/pid)")
    kill -HUP "$(cat /run/shop/pid)"
    for worker in $workers; do wait_until test ! -e "/proc/$worker"; done
}

# The visitors' results gather in one file.
served() { grep -cx accepted $site/results; }
has_served() { [ "$(served)" -ge "$1" ]; }
under_load() { wait_until has_served $(($(served) + ${1:-20})); }
end_load() {
    touch $site/stop
    wait "$@"
    local others
    others=$(grep -cvx accepted $site/results || true)
    say "$(served) logins with right passwords succeeded, and $others did not"
    [ "$others" = 0 ]
}

# Usage: add_host NAME. The host has its own secrets, configuration, ROMs, processes and network.
add_host() {
    # shellcheck disable=SC2016
    unshare --mount --ipc --net --pid --fork --mount-proc sh -ec 'ip link set lo up
        mount -t tmpfs -o mode=755 none /run
        mount -t tmpfs -o mode=700 none /var/lib/yescrypt
        mkdir /run/etc; cp -a /etc/security /run/etc; mount --bind /run/etc/security /etc/security
        : >/etc/security/yescrypt.conf
        exec sleep infinity' >/dev/null 2>&1 &
    disown
    wait_until pgrep -P $! -x sleep
    pgrep -P $! -x sleep >"$site/$1.pid"
}

# Usage: on NAME COMMAND... The command may be one of these functions.
on() {
    nsenter --target "$(cat "$site/$1.pid")" --mount --ipc --net --pid \
        bash -c '. /opt/tests/django.sh; "$@"' on "${@:2}"
}
