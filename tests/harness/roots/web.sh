# shellcheck shell=sh disable=SC2034
# For trixie: Django, WordPress, their databases, and the programs whose hashes we wrap.
packages="$packages mount iproute2 curl postgresql mariadb-server gunicorn python3-django
    python3-psycopg python3-argon2 python3-bcrypt python3-werkzeug python3-pip python3-venv
    python3-setuptools wordpress apache2 apache2-utils libapache2-mod-php php-cli php-sqlite3
    dovecot-imapd dovecot-sqlite sqlite3 slapd slapd-contrib ldap-utils"
