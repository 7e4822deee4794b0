#!/bin/bash
# Usage: tests/vectors/web.sh >tests/vectors/web.tsv
# Has real programs hash a few passwords, in throw-away hosts. Each line of the output holds the
# program, the name of the method, the password and the hash.
# shellcheck disable=SC2016
set -euo pipefail

PASSWORDS=('correct horse' "$(printf 'a löng pässwörd ☃ %.0s' {1..6})!")

# Usage: lines PROGRAM METHOD COMMAND... The command gets the password as its last argument.
lines() {
    local password hash
    for password in "${PASSWORDS[@]}"; do
        hash=$("${@:3}" "$password")
        printf '%s\t%s\t%s\t%s\n' "$1" "$2" "$password" "$hash"
    done
}

django() {
    python3 -c 'import sys
from django.contrib.auth import hashers
hasher = getattr(hashers, sys.argv[1] + "PasswordHasher")()
print(hasher.encode(sys.argv[2], hasher.salt()))' "$@"
}
werkzeug() {
    python3 -c 'import sys, werkzeug.security as security
print(security.generate_password_hash(sys.argv[2], sys.argv[1]))' "$@"
}
wordpress() {
    php -r 'const ABSPATH = "/usr/share/wordpress/"; const WPINC = "wp-includes";
        foreach (["plugin", "pluggable", "class-phpass"] as $file)
            require ABSPATH . WPINC . "/$file.php";
        if ($argv[1] === "phpass") $wp_hasher = new PasswordHash(8, true);
        echo wp_hash_password($argv[2]);' "$@"
}
# phpBB writes the same hash with another letter.
phpbb() { wordpress phpass "$1" | sed 's/^.P/$H/'; }
php_hash() { php -r 'echo password_hash($argv[2], $argv[1]);' "$@"; }
apr1() { htpasswd -nb user "$1" | sed -n 's/^user://p'; }
dovecot() { doveadm -O pw -s "$1" -p "$2"; }
openldap() {
    local module=pw-pbkdf2
    [ "$1" != ARGON2 ] || module=argon2
    slappasswd -o module-load=$module -h "{$1}" -s "$2"
}
ds() { pwdhash -s "$1" "$2"; }

web() {
    local name
    for name in PBKDF2:pbkdf2-sha256 PBKDF2SHA1:pbkdf2-sha1 Argon2:argon2id Scrypt:scrypt \
        BCrypt:bcrypt BCryptSHA256:bcrypt-sha256 MD5:md5 SHA1:sha1; do
        lines Django "${name#*:}" django "${name%:*}"
    done
    lines WordPress wordpress-bcrypt wordpress bcrypt
    lines WordPress phpass wordpress phpass
    lines "WordPress, with phpBB's letter" phpass phpbb
    lines PHP argon2i php_hash argon2i
    lines PHP argon2id php_hash argon2id
    lines Werkzeug scrypt werkzeug scrypt
    lines Werkzeug pbkdf2-sha256 werkzeug pbkdf2
    lines Werkzeug pbkdf2-sha512 werkzeug pbkdf2:sha512:1000
    lines htpasswd apr1 apr1
    for name in ARGON2:argon2id PBKDF2:pbkdf2-sha1 PBKDF2-SHA256:pbkdf2-sha256 \
        PBKDF2-SHA512:pbkdf2-sha512 MD5:md5 SMD5:md5; do
        lines OpenLDAP "${name#*:}" openldap "${name%:*}"
    done
    for name in ARGON2I:argon2i ARGON2ID:argon2id PBKDF2:pbkdf2-sha1 PBKDF2.B64:pbkdf2-sha1 \
        MD5:md5crypt SMD5:md5 SMD5.HEX:md5 PLAIN-MD5:md5 PLAIN-MD5.B64:md5 LDAP-MD5:md5 SHA1:sha1 \
        SHA256.HEX:sha256 SSHA.B64:sha1 SSHA512.HEX:sha512; do
        lines Dovecot "${name#*:}" dovecot "${name%:*}"
    done
}

case ${1:-} in
web) web ;;
389-ds)
    lines 389-ds pbkdf2-sha256 ds PBKDF2-SHA256
    lines 389-ds pbkdf2-sha512 ds PBKDF2-SHA512
    ;;
*)
    harness=$(dirname "$0")/../harness
    for kind in web 389-ds; do
        "$harness/start.sh" --with "$0" "$("$harness/root.sh" trixie $kind)" /opt/tests/web.sh $kind
    done
    # Debian has no Drupal. This is the example in the README of bwalding/ruby-drupal-hash.
    printf 'Drupal\tdrupal7\tpassword1234\t%s\n' \
        '$S$DeIZ1KTE.VzRvudZ5.xgOakipuMFrVyPmRdWTjAdYieWj27NMglI'
    ;;
esac
