//! Real Django and WordPress sites, and a mail panel, with our plug-ins.

use std::net::TcpStream;

use serde_json::{Value, json};
use system_tests::application::{EXAMPLES, add_group, member};
use system_tests::host::WEB;
use system_tests::manual::commands;

use crate::prelude::*;

/// Puts the scripts of tests/web where they expect to be.
fn install_scripts() {
    write("/opt/tests/django.sh", include_str!("../../../web/django.sh"));
    write("/opt/tests/hosts.sh", include_str!("../../../web/hosts.sh"));
    write("/opt/tests/visitor.py", include_str!("../../../web/visitor.py"));
    write("/opt/tests/wordpress.sh", include_str!("../../../web/wordpress.sh"));
}

fn in_django(command: &str) -> String {
    format!(". /opt/tests/django.sh; {command}")
}

#[track_caller]
fn django(command: &str) -> String {
    sh(&in_django(command))
}

#[track_caller]
fn counts(action: &str) -> Value {
    serde_json::from_str(&django(&format!("manage yescrypt {action} --json"))).unwrap()
}

fn settings(line: &str) {
    append("/srv/shop/shop/settings.py", line);
}

/// Takes a site from its own hashes to protected ones, and uses every form that has a password.
fn protect_django(wheels: &str) {
    install_scripts();
    site();
    django(&format!("make_site {wheels}; add_users 12"));
    add_group("shop");
    let service = Background::service("");
    let visit = |words: &str| django(&format!("visitor {words}"));
    let stored = |user: u32| django(&format!("stored user{user}"));
    let own = |user: u32| format!("user{user} \"user{user}'s own\"");

    // User 11 has a password that bcrypt cuts short, and user 12 has none.
    let long = "x".repeat(72);
    django(&format!(
        r#"manage shell -v 0 -c "from django.contrib.auth import hashers, models
import bcrypt
stored = 'bcrypt$' + bcrypt.hashpw(b'{long}', bcrypt.gensalt(4)).decode()
models.User.objects.filter(username='user11').update(password=stored)
models.User.objects.filter(username='user12').update(password=hashers.make_password(None))""#
    ));
    settings("INSTALLED_APPS.append('django_yescrypt')");
    expect(&in_django("manage yescrypt protect"), 1, &["PASSWORD_HASHERS"]);
    django("sed -i '$d' $site/shop/settings.py; switch_on; start_site");

    // A user moves at login even before the table is converted.
    let old: Vec<String> = (1..=12).map(stored).collect();
    assert_eq!(visit(&format!("login {}", own(7))), "accepted");
    assert!(stored(7).starts_with("yescrypt$y$"));
    assert_eq!(counts("count")["unprotected"], 10);
    let done = json!({ "converted": 10, "already_right": 1, "without_password": 1, "left": 0 });
    assert_eq!(counts("protect --batch-size 5"), done);
    assert_eq!(counts("protect")["already_right"], 11);
    assert_eq!(counts("count")["waiting_for_login"], 10);
    let statements = read("/srv/shop/database.log");
    let since_conversion = statements.split_once("yescrypt$y$").unwrap().1;
    assert!(old[..11].iter().all(|hash| !since_conversion.contains(hash)), "{since_conversion}");

    for user in 1..=6 {
        let wrapped = stored(user);
        assert_eq!(visit(&format!("login user{user} '{}'", old[user as usize - 1])), "refused");
        assert_eq!(stored(user), wrapped);
        assert_eq!(visit(&format!("login {}", own(user))), "accepted", "user{user}");
        let moved = stored(user);
        assert!(moved.starts_with("yescrypt$y$") && moved.len() < wrapped.len(), "{moved}");
    }
    let moved = stored(1);
    assert_eq!((visit(&format!("login {}", own(1))), stored(1)), ("accepted".into(), moved));
    assert_eq!(visit("login nobody wrong"), "refused");
    assert_eq!(visit(&format!("login user11 {long}mistyped")), "accepted");
    assert_eq!(visit(&format!("login user11 {long}right")), "accepted");

    assert_eq!(visit(&format!("change {} 'zwölf Boxkämpfer'", own(8))), "accepted");
    assert_eq!(visit(&format!("login {}", own(8))), "refused");
    assert_eq!(visit("login user8 'zwölf Boxkämpfer'"), "accepted");
    let longest = "long ".repeat(1000) + "end";
    assert_eq!(visit(&format!("reset user9 '{longest}'")), "accepted");
    assert_eq!(visit(&format!("login user9 '{longest}'")), "accepted");
    assert_eq!(visit(&format!("login user9 '{longest}!'")), "refused");
    let summary = "from django.contrib.auth import hashers, models; \
        print(hashers.get_hasher().safe_summary(models.User.objects.first().password))";
    expect(&in_django(&format!("manage shell -v 0 -c '{summary}'")), 0, &["yescrypt", "****"]);

    sh("yescryptctl key create second --group shop");
    assert_eq!(counts("rotate")["converted"], 11);
    assert_eq!(counts("count")["keys"].as_object().unwrap().len(), 1);
    sh("yescryptctl key remove shop --force");
    assert_eq!(visit(&format!("login {}", own(10))), "accepted");

    // Setting a password waits as a refusal does, but the rehash after a match must not.
    let spy = "from unittest import mock; from django_yescrypt import service; \
        from django.contrib.auth import hashers, models; user = models.User.objects.last(); \
        user.password = hashers.make_password(\"x\", hasher=\"pbkdf2_sha1\"); \
        spy = mock.patch.object(service, \"call\", wraps=service.call).start(); \
        user.check_password(\"x\"); user.set_password(\"y\"); \
        print([call.kwargs[\"slow\"] for call in spy.mock_calls])";
    assert_eq!(django(&format!("manage shell -v 0 -c '{spy}'")), "[False, True]");

    drop(service);
    let before = django("table");
    for attempt in
        [format!("login {}", own(1)), "login nobody x".into(), "reset user2 uvw9xyz8".into()]
    {
        assert_eq!(visit(&attempt), "status 503", "{attempt}");
    }
    expect(&in_django("manage yescrypt protect"), 1, &["yescryptd does not answer"]);
    assert_eq!(django("table"), before);
}

#[test]
fn debians_django_is_protected() {
    WEB.run(|| protect_django(""));
}

#[test]
fn the_newest_django_is_protected() {
    WEB.run(|| protect_django("/opt/tests/*.whl"));
}

#[test]
fn djangos_page_leads_there_and_back() {
    WEB.run(|| {
        install_scripts();
        site();
        django("make_site; add_users 8; $python -m pip uninstall --quiet --yes django-yescrypt");
        let page = |heading| commands("django.md", heading);
        // The host has no network, so pip builds with the setuptools that is there.
        let in_site = r#"cd $site; . venv/bin/activate; pip() { python -m pip "$@"; }
            export PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0"#;
        let stored = || django("stored user8");
        let old = stored();
        sh(&page("Create a key"));
        let _service = Background::service("");
        django(&format!("{in_site}\n{}", page("Switch it on")));
        let text = read("/usr/share/doc/pam_yescrypt/django.md");
        let lines = text.split("```").find_map(|block| block.strip_prefix("python\n")).unwrap();
        // The page says to keep the site's other hashers, and this site has an extra one.
        settings(&format!("OWN = PASSWORD_HASHERS\n{lines}PASSWORD_HASHERS += OWN"));
        write("/tmp/protect", page("Protect the users who do not log in"));
        django(&format!("{in_site}; as_site bash -e /tmp/protect; start_site"));
        assert!(stored().starts_with("yescrypt$y$"));
        assert_eq!(django("visitor login user8 wrong"), "refused");

        django(&format!("{in_site}\n{}", page("Leave")));
        assert_eq!(stored(), old);
        assert_eq!(django("visitor login user8 \"user8's own\""), "accepted");
    });
}

#[test]
fn django_leaves_what_it_could_not_check_afterwards() {
    WEB.run(|| {
        install_scripts();
        site();
        django("make_site");
        add_group("shop");
        let _service = Background::service("");
        write(
            "/srv/shop/trimming.py",
            "from django.contrib.auth.hashers import PBKDF2SHA1PasswordHasher as Base\n\
             class Hasher(Base):\n    iterations = 10\n    \
             def encode(self, typed, *rest): return super().encode(typed.strip(), *rest)\n",
        );
        settings("PASSWORD_HASHERS[1] = 'trimming.Hasher'");
        let digest = "A".repeat(43);
        let rows = [
            format!("pbkdf2_sha1$10$salt${}=", &digest[..27]),
            format!("md5$salt${:032}", 0),
            format!("pbkdf2_sha256$90000000$salt${digest}="),
            format!("pbkdf2_sha256$10${}${digest}=", "s".repeat(40)),
            "pbkdf2_sha256$10$salt$cut".into(),
        ];
        django(&format!(
            "switch_on; manage shell -v 0 -c 'from django.contrib.auth.models import User\n\
             for n, row in enumerate({rows:?}): User.objects.create(username=n, password=row)'"
        ));
        let before = django("table");
        let reasons =
            ["differs from Django's", "no hasher", "too costly", "column holds 128", "damaged"];
        assert!(expect(&in_django("manage yescrypt protect"), 1, &reasons).contains("left: 5"));
        assert_eq!(django("table"), before);
    });
}

#[test]
fn two_hosts_refuse_no_right_password_while_their_secrets_change() {
    WEB.run(|| {
        install_scripts();
        expect("bash /opt/tests/hosts.sh", 0, &["and 0 did not"]);
    });
}

#[track_caller]
fn wordpress(command: &str) -> String {
    sh(&format!(". /opt/tests/wordpress.sh; {command}"))
}

#[test]
fn wordpress_is_protected_and_leaves_again() {
    WEB.run(|| {
        install_scripts();
        site();
        let page = |heading| commands("wordpress.md", heading);
        sh(&page("Create a key"));
        let service = Background::service("");
        wordpress("make_site");
        let login = |user: &str, password: &str| wordpress(&format!("login {user} '{password}'"));
        let stored = |user: &str| wordpress(&format!("stored {user}"));

        let (long, quoted) = ("x".repeat(72), format!("\"{PASSWORD}\""));
        let phpass = "require_once ABSPATH . WPINC . \"/class-phpass.php\"; \
                      echo (new PasswordHash(8, true))->HashPassword";
        for (user, code) in [
            ("phpass", format!("{phpass}({quoted});")),
            ("md5", format!("echo md5({quoted});")),
            ("bcrypt", format!("echo password_hash({quoted}, PASSWORD_BCRYPT);")),
            ("argon2", format!("echo password_hash({quoted}, PASSWORD_ARGON2ID);")),
            ("early", format!("echo wp_hash_password({quoted});")),
            ("dormant", format!("echo wp_hash_password({quoted});")),
            ("long", format!("echo password_hash(\"{long}right\", PASSWORD_BCRYPT);")),
        ] {
            wordpress(&format!("add_user {user} \"$(wordpress '{code}')\""));
        }
        let (other_secret, dormant) = (stored("phpass"), stored("dormant"));

        sh(&page("Switch it on"));
        assert_eq!(login("early", PASSWORD), "accepted");
        assert!(stored("early").contains("$KEY."));
        expect(
            &format!("cd /root; {}", page("Protect the users who do not log in")),
            0,
            &["7 converted", "0 left"],
        );

        for user in ["admin", "phpass", "md5", "bcrypt", "argon2"] {
            let wrapped = stored(user);
            assert!(wrapped.contains("$KEY."), "{wrapped}");
            assert_eq!(login(user, "wrong"), "refused");
            assert_eq!(login(user, PASSWORD), "accepted", "{user}");
            let moved = stored(user);
            assert!(moved.contains("$KEY.") && moved.len() < wrapped.len(), "{moved}");
            assert_eq!((login(user, PASSWORD), stored(user)), ("accepted".into(), moved));
        }
        assert_eq!(login("dormant", &dormant), "refused");
        assert_eq!(login("long", &format!("{long}mistyped")), "accepted");
        assert_eq!(login("long", &format!("{long}right")), "accepted");
        assert_eq!(wordpress("reset md5 \" it's new \""), "status 200");
        assert_eq!(wordpress("login md5 \"it's new\""), "accepted");
        assert_eq!(login("md5", PASSWORD), "refused");
        // Plug-ins hash other secrets with the same functions.
        let check = format!("echo (int) wp_check_password({quoted}, getenv(\"HASH\"));");
        assert_eq!(wordpress(&format!("HASH='{other_secret}' wordpress '{check}'")), "1");

        drop(service);
        let before = stored("admin");
        assert_eq!(login("admin", PASSWORD), "status 503");
        assert_eq!(wordpress("reset admin other"), "status 503");
        assert_eq!(stored("admin"), before);
        expect("cat /var/log/apache2/error.log", 0, &["yescryptd does not answer"]);

        let _service = Background::service("");
        append("/etc/wordpress/config-default.php", "define('YESCRYPT_LEAVING', true);");
        assert_eq!(login("admin", PASSWORD), "accepted");
        attempt(&format!("cd /root; {}", page("Leave")));
        assert_eq!(stored("dormant"), dormant);
        sh("rm /var/lib/wordpress/wp-content/mu-plugins/yescrypt.php");
        assert_eq!([login("admin", PASSWORD), login("dormant", PASSWORD)], ["accepted"; 2]);
    });
}

#[test]
fn a_mail_panel_shares_dovecots_table() {
    WEB.run(|| {
        site();
        add_group("mail-hashes");
        let service = Background::service("");
        let schemes = ["ARGON2ID", "ARGON2I", "PBKDF2", "MD5", "SMD5", "SMD5.HEX", "SSHA512.HEX"];
        let sql = "sqlite3 /tmp/mail/db";
        sh(&format!("mkdir -m 777 /tmp/mail; {sql} 'create table mailbox (username, password)'"));
        for scheme in schemes {
            let old = sh(&format!("doveadm -O pw -s {scheme} -p '{PASSWORD}'"));
            write("/tmp/row", format!("insert into mailbox values ('{scheme}', '{old}');"));
            sh(&format!("{sql} </tmp/row"));
        }
        sh(&format!(
            "{sql} -csv -header 'select * from mailbox' >/tmp/old; chmod 666 /tmp/mail/db
             yescryptctl protect --stdin --key mail-hashes --sql sqlite --table mailbox </tmp/old |
                 {sql}"
        ));
        assert_eq!(sh(&format!("{sql} 'select * from mailbox' | grep -cF '{{CRYPT}}$y$'")), "7");

        let conf = "dovecot_config_version = 2.4.0\ndovecot_storage_version = 2.4.0\n\
            protocols = imap\nlisten = 127.0.0.1\nssl = no\nauth_failure_delay = 0\n\
            auth_username_format = %{user}\nlog_path = /tmp/dovecot.log\n\
            sql_driver = sqlite\nsqlite_path = /tmp/mail/db\npassdb sql {\n\
            query = SELECT password FROM mailbox WHERE username = '%{user}'\n}\n";
        sh(commands("dovecot.md", "Load the library").split("systemctl").next().unwrap());
        write("/etc/dovecot/dovecot.conf", [conf, "!include conf.d/99-yescrypt.conf\n"].concat());
        let _dovecot = Background::start("exec dovecot -F");
        wait_until("Dovecot listens", || TcpStream::connect("127.0.0.1:143").is_ok());
        let accepts =
            |user, password| attempt(&format!("doveadm auth test {user} '{password}'")).0 == 0;
        for user in schemes {
            assert!(accepts(user, PASSWORD), "{user}: {}", read("/tmp/dovecot.log"));
        }

        let change = |user: &str, old: &str| {
            let panel = format!("php {EXAMPLES}/mail-password.php sqlite:/tmp/mail/db {user}");
            attempt(&format!("printf '{old}\\nnew\\n' | {} {panel}", member("mail-hashes"))).0
        };
        assert_eq!([change("ARGON2ID", "wrong"), change("nobody", PASSWORD)], [1, 1]);
        assert_eq!(change("ARGON2ID", PASSWORD), 0);
        assert!(accepts("ARGON2ID", "new") && !accepts("ARGON2ID", PASSWORD));
        drop(service);
        assert_eq!(change("PBKDF2", PASSWORD), 75);
    });
}
