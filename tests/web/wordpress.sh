# shellcheck shell=bash
# Debian's WordPress on MariaDB and Apache, for the tests. It runs in a throw-away host.
set -eu -o pipefail
[ -d /opt/tests ] || { echo "This needs a throw-away host." >&2; exit 1; }

url=http://localhost
content=/var/lib/wordpress/wp-content

sql() { mariadb --batch --skip-column-names wordpress -e "$1"; }
stored() { sql "select user_pass from wp_users where user_login = '$1'"; }

# Runs PHP code inside WordPress, as the web server's user.
wordpress() {
    setpriv --reuid=www-data --regid=www-data --init-groups php -r "
        \$_SERVER['HTTP_HOST'] = 'localhost'; ${2:-} require '/usr/share/wordpress/wp-load.php'; $1"
}

make_site() {
    install -d -o mysql /run/mysqld
    setsid --fork mariadbd --user=mysql --skip-networking >/dev/null 2>&1
    for _ in $(seq 600); do mariadb -e 'select 1' >/dev/null 2>&1 && break; sleep 0.1; done
    mariadb -e "create database wordpress;
        grant all on wordpress.* to wordpress@localhost identified by 'secret'"
    cat >/etc/wordpress/config-default.php <<END
<?php
define('DB_PASSWORD', 'secret');
define('WP_HOME', '$url');
define('WP_SITEURL', '$url');
define('DISABLE_WP_CRON', true);
define('WP_HTTP_BLOCK_EXTERNAL', true);
END
    install -d $content/mu-plugins
    install -o www-data /dev/null /tmp/mail
    cat >$content/mu-plugins/mail.php <<'END'
<?php
add_filter('pre_wp_mail', fn ($_, $mail) => file_put_contents('/tmp/mail', $mail['message']), 1, 2);
END
    wordpress "require ABSPATH . 'wp-admin/includes/upgrade.php';
        wp_install('Blog', 'admin', 'admin@example.org', false, '', 'correct horse');" \
        "define('WP_INSTALLING', true);" >/dev/null
    sed -i 's|/var/www/html|/usr/share/wordpress|' /etc/apache2/sites-available/000-default.conf
    echo 'opcache.enable = 0' >"$(echo /etc/php/*/apache2/conf.d)/99-tests.ini"
    apache2ctl start 2>/dev/null
    curl --silent --fail --retry 20 --retry-all-errors --retry-delay 1 $url/wp-login.php >/dev/null
}

# Usage: add_user NAME HASH
add_user() {
    sql "insert into wp_users (user_login, user_nicename, user_email, user_pass, user_registered)
        values ('$1', '$1', '$1@example.org', '$2', now())"
}

# Usage: submit QUERY FIELD=VALUE... Prints the status, and leaves the page in /tmp/page.
submit() {
    local field fields=()
    for field in "${@:2}"; do fields+=(--data-urlencode "$field"); done
    curl --silent --cookie /tmp/cookies --cookie-jar /tmp/cookies --output /tmp/page \
        --write-out '%{http_code}' "${fields[@]}" "$url/wp-login.php?$1"
}

login() {
    rm -f /tmp/cookies
    submit '' >/dev/null
    local status
    status=$(submit '' "log=$1" "pwd=$2" testcookie=1)
    if grep -q wordpress_logged_in /tmp/cookies; then
        echo accepted
    elif grep -q 'is incorrect' /tmp/page; then
        echo refused
    else
        echo "status $status"
    fi
}

reset() {
    rm -f /tmp/cookies
    submit action=lostpassword "user_login=$1" >/dev/null
    local key
    key=$(grep -oP 'key=\K\w+' /tmp/mail)
    submit "action=rp&login=$1&key=$key" >/dev/null
    echo "status $(submit action=resetpass "rp_key=$key" "pass1=$2" "pass2=$2")"
}
