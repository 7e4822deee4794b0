//! Converting live tables and a directory on the real servers, by the manual's own commands.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use system_tests::application::{EXAMPLES, add_group};
use system_tests::host::DATABASES;
use system_tests::manual::commands;
use yescrypt_core::policy::digests;

use crate::prelude::*;
use crate::protect::old_hash;

const ODD_IDS: [&str; 8] = [
    "o'brien",
    "back\\slash\\",
    "'); DROP TABLE auth_user; --",
    "\"quoted, and\ttabbed",
    "two\nlines\r\n\\! touch /tmp/forged\n.shell touch /tmp/forged",
    "zo\u{eb} \u{1f511}",
    "$6$ %s :var ?",
    "007",
];

struct Server {
    /// Its heading in the manual, its name for `--sql`, and the heading of its purge.
    names: [&'static str; 3],
    start: &'static str,
    client: &'static str,
    /// Prints the table `TABLE` as the manual's recipe does.
    dump: &'static str,
    /// Text from the hex digits `HEX`, and the hex digits of the column `id`.
    from_hex: &'static str,
    id_in_hex: &'static str,
    data: &'static str,
}

impl Server {
    fn sql(&self, statements: &str) -> String {
        let file = format!("/tmp/{:?}.sql", thread::current().id());
        write(&file, statements);
        sh(&format!("{} < '{file}'", self.client))
    }

    fn text(&self, text: &str) -> String {
        self.from_hex.replace("HEX", &hex(text.as_bytes()))
    }

    fn insert(&self, table: &str, id: &str, value: &str) -> String {
        format!("INSERT INTO {table} VALUES ({}, '{value}');\n", self.text(id))
    }

    fn change(&self, table: &str, id: &str, value: &str) -> String {
        format!("UPDATE {table} SET password = '{value}' WHERE id = {};\n", self.text(id))
    }

    /// Each row's password, by its id in hex.
    fn rows(&self, table: &str) -> BTreeMap<String, String> {
        let rows = self.sql(&format!("SELECT {}, password FROM {table};", self.id_in_hex));
        let pairs = rows.lines().filter_map(|row| row.split_once(['|', '\t']));
        pairs.map(|(id, password)| (id.into(), password.trim().into())).collect()
    }

    /// A pipeline that prints the statements of a command for a table.
    fn statements(&self, from: &str, command: &str, table: &str) -> String {
        let (dump, name) = (self.dump.replace("TABLE", from), self.names[1]);
        format!("{dump} | yescryptctl {command} --stdin --sql {name} --table {table}")
    }

    fn check(&self) {
        site();
        add_group("shop");
        sh(&format!("({}) > /tmp/started 2>&1 || cat /tmp/started /nowhere", self.start));
        let olds = self.is_converted_while_users_change_it();
        self.is_purged_of(&olds);
        self.is_rotated_and_put_back();
        self.keeps_a_change_to_a_value_with_no_salt();
        self.survives_a_statement_that_is_cut_off();
    }

    /// Gives every old hash that the table has had.
    fn is_converted_while_users_change_it(&self) -> Vec<String> {
        let id =
            |number: usize| ODD_IDS.get(number).map_or(number.to_string(), |id| id.to_string());
        let fresh = |salt: usize| old_hash(&format!("$1${salt:08}"), &format!("password {salt}"));
        let mut expected: BTreeMap<_, _> = (0..400).map(|at| (id(at), fresh(at))).collect();
        let mut olds = Vec::from_iter(expected.values().cloned());
        let inserts = expected.iter().map(|(id, hash)| self.insert("auth_user", id, hash));
        self.sql(&format!(
            "CREATE TABLE auth_user (id varchar(100) PRIMARY KEY, password varchar(255));
             BEGIN; {} COMMIT;",
            inserts.collect::<String>()
        ));
        if self.names[1] == "postgres" {
            self.sql("ANALYZE auth_user;");
        }

        let (recipe, is_done) = (commands("converting.md", self.names[0]), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                for turn in (0..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                    let [changed, added] = [id(399 - turn % 300), id(1000 + turn)];
                    let [one, other] = [fresh(10_000 + turn), fresh(20_000 + turn)];
                    let change = self.change("auth_user", &changed, &one);
                    self.sql(&(change + &self.insert("auth_user", &added, &other)));
                    olds.extend([one.clone(), other.clone()]);
                    expected.extend([(changed, one), (added, other)]);
                }
            });
            let result = attempt(&recipe);
            is_done.store(true, Ordering::Relaxed);
            assert!(result.0 == 0 && result.1.contains(" 0 left"), "{result:?}");
        });
        let rows = self.rows("auth_user");
        assert!(ODD_IDS.iter().all(|id| rows[&hex(id.as_bytes())].contains("$KEY.")), "{rows:?}");

        // These changes are sure to fall between the dump and its statements. One keeps its salt.
        let [ada, bob] = ["ada", "bob"].map(|id| self.insert("auth_user", id, &fresh(1)));
        self.sql(&(ada + &bob));
        sh(&format!("{} > /tmp/stale", self.statements("auth_user", "protect", "auth_user")));
        for (id, value) in
            [("ada", old_hash("$1$00000001", "new")), ("bob", format!("!{}", fresh(1)))]
        {
            self.sql(&self.change("auth_user", id, &value));
            olds.push(value.clone());
            expected.insert(id.into(), value);
        }
        sh(&format!("{} < /tmp/stale; test ! -e /tmp/forged", self.client));
        let audit =
            self.dump.replace("TABLE", "auth_user") + " | yescryptctl audit --stdin --check";
        expect(&audit, 1, &["(ada)", "(bob)", "2 unprotected"]);
        sh(&format!("{recipe}\n{audit}"));

        // An undo gives a row's old hash back only if the row still has that password.
        let wanted = expected.iter().map(|(id, hash)| (hex(id.as_bytes()), hash.clone())).collect();
        let file = |rows: &BTreeMap<String, String>| -> String {
            rows.iter().map(|(id, hash)| format!("{id}:{hash}\n")).collect()
        };
        write("/tmp/wanted", file(&wanted));
        write("/tmp/present", file(&self.rows("auth_user")));
        sh("yescryptctl protect --stdin --undo /tmp/wanted < /tmp/present | cmp - /tmp/wanted");
        olds
    }

    fn is_purged_of(&self, olds: &[String]) {
        let digests: Vec<&str> = olds.iter().map(|hash| &hash[hash.len() - 22..]).collect();
        write("/tmp/digests", digests.join("\n"));
        let search = format!("grep -rlaFf /tmp/digests {}", self.data);
        // Debian's SQLite clears what it frees, but its write-ahead log may still have it.
        if self.names[1] != "sqlite" {
            sh(&search);
        }
        let before = self.rows("auth_user");
        let purge = commands("converting.md", self.names[2]);
        sh(&format!("({purge}) > /tmp/purged 2>&1 || cat /tmp/purged /nowhere"));
        expect(&search, 1, &[]);
        assert_eq!(self.rows("auth_user"), before);
    }

    fn is_rotated_and_put_back(&self) {
        let (old, client) = (old_hash("$6$saltsaltsaltsalt", PASSWORD), self.client);
        self.sql(&format!(
            "CREATE TABLE fixed (id integer PRIMARY KEY, password char(200));
             CREATE TABLE narrow (id integer PRIMARY KEY, password varchar(110));
             INSERT INTO fixed VALUES (1, '{old}'), (2, NULL);
             INSERT INTO narrow VALUES (1, '{old}');"
        ));
        let (dump, run) = (self.dump.replace("TABLE", "fixed"), |command: &str| {
            sh(&format!("{} | {client}", self.statements("fixed", command, "fixed")));
        });
        sh(&format!("{dump} > /tmp/before"));
        run("protect");
        sh("yescryptctl key create next --group shop");
        expect(
            &self.statements("fixed", "protect --key shop", "fixed"),
            2,
            &["key next has taken"],
        );
        expect(&format!("{dump} | yescryptctl audit --stdin"), 0, &["(1)", "old key shop"]);
        run("key apply next");
        let json = sh(&format!("{dump} | yescryptctl audit --stdin --json | tr -d ' \\n'"));
        assert!(json.contains(r#""keys":{"next":1}"#) && json.contains(r#""without_password":1"#));
        run("protect --undo /tmp/before");
        sh(&format!("{dump} | sort | cmp - <(sort /tmp/before)"));

        // SQLite has no narrow columns.
        if self.names[1] != "sqlite" {
            let narrow = format!("{} | {client}", self.statements("narrow", "protect", "narrow"));
            let (code, said) = attempt(&narrow);
            assert!(code != 0 && said.contains("too long"), "{said}");
            assert_eq!(self.sql("SELECT password FROM narrow;"), old);
        }
    }

    fn keeps_a_change_to_a_value_with_no_salt(&self) {
        self.sql(&format!(
            "CREATE TABLE clear (id varchar(9), password varchar(255)); {}{}
             CREATE TABLE old AS SELECT id, password FROM clear;",
            self.insert("clear", "a", "hunter2"),
            self.insert("clear", "b", "hunter2"),
        ));
        let statements = self.statements("old", "protect --bare plain", "clear");
        expect(&statements, 1, &["--snapshot", "2 left"]);
        self.sql(&self.change("clear", "b", "HUNTER2"));
        sh(&format!("{statements} --snapshot old | tee /tmp/logged | {}", self.client));
        let rows = Vec::from_iter(self.rows("clear").into_values());
        sh(&format!("echo hunter2 | yescryptctl verify '{}'", rows[0]));
        assert!(rows[1] == "HUNTER2" && !read("/tmp/logged").contains("hunter"));
    }

    fn survives_a_statement_that_is_cut_off(&self) {
        sh(&format!("{} > /tmp/all", self.statements("auth_user", "key apply next", "auth_user")));
        let (before, all) = (self.rows("auth_user"), read("/tmp/all"));
        let statement = all.lines().last().unwrap();
        for (end, _) in statement.match_indices(' ') {
            write("/tmp/cut", &statement[..end]);
            attempt(&format!("{} < /tmp/cut", self.client));
        }
        let after = self.rows("auth_user");
        assert!(before.iter().filter(|(id, hash)| after[*id] != **hash).count() <= 1);
    }
}

#[test]
fn postgresql() {
    DATABASES.run(|| {
        Server {
            names: ["PostgreSQL", "postgres", "Purging PostgreSQL"],
            start: "service postgresql start
                    cd /; runuser -u postgres -- createuser -s root
                    createdb -E UTF8 -T template0 shop",
            client: "psql -qAt shop",
            dump: r"psql shop -c '\copy (select id, password from TABLE) to stdout csv header'",
            from_hex: "convert_from(decode('HEX', 'hex'), 'UTF8')",
            id_in_hex: "encode(convert_to(id, 'UTF8'), 'hex')",
            data: "/var/lib/postgresql",
        }
        .check();
    });
}

#[test]
fn mariadb() {
    DATABASES.run(|| {
        Server {
            names: ["MariaDB", "mysql", "Purging MariaDB"],
            // A server that cuts values short without a word is the hard case.
            start: "printf '[mysqld]\\nsql_mode=\\nlog_bin=/var/log/mysql/bin\\n' \
                        > /etc/mysql/conf.d/lax.cnf
                    install -d -o mysql /var/log/mysql
                    service mariadb start; mariadb -e 'CREATE DATABASE shop'",
            client: "mariadb -N shop",
            dump: "mariadb --default-character-set=utf8mb4 --batch shop \
                   -e 'select id, password from TABLE'",
            from_hex: "_utf8mb4 X'HEX'",
            id_in_hex: "lower(hex(id))",
            data: "/var/lib/mysql /var/log/mysql",
        }
        .check();
    });
}

#[test]
fn sqlite() {
    DATABASES.run(|| {
        std::env::set_current_dir("/srv").unwrap();
        let server = Server {
            names: ["SQLite", "sqlite", "Purging SQLite"],
            start: "sqlite3 shop.db 'PRAGMA journal_mode = WAL'",
            client: "sqlite3 -cmd '.timeout 60000' shop.db",
            dump: "sqlite3 -csv -header shop.db 'select id, password from TABLE'",
            from_hex: "CAST(X'HEX' AS TEXT)",
            id_in_hex: "lower(hex(id))",
            data: "/srv",
        };
        server.check();
        let old = old_hash("$6$saltsalt", PASSWORD);
        server.sql(&format!(
            "CREATE TABLE untyped (id, password);
             INSERT INTO untyped VALUES (X'ff01fe', '{old}'), (7, '{old}'), ('8', '{old}');"
        ));
        sh(&format!("{} | {}", server.statements("untyped", "protect", "untyped"), server.client));
        assert_eq!(server.sql("SELECT count(*) FROM untyped WHERE password LIKE '%KEY%';"), "3");
    });
}

const ROOT: &str = "-QY EXTERNAL -H ldapi:///";
const ADMIN: &str = "-xH ldapi:/// -D cn=admin,dc=example -w secret";

/// Gives Debian's own slapd an empty database, with the suffix and the root of the manual.
pub fn suffix_is_example() {
    sh("sed -i -e '/^# CRC32/d' -e 's/dc=nodomain/dc=example/' -e 's/^olcRootPW:.*//' -e '/^$/d' \
            /etc/ldap/slapd.d/cn=config/olcDatabase={1}mdb.ldif
        echo 'olcRootPW: secret' >> /etc/ldap/slapd.d/cn=config/olcDatabase={1}mdb.ldif
        printf secret > /root/ldap.password; chmod 600 /root/ldap.password
        rm -f /var/lib/ldap/*.mdb");
}

/// Debian's own slapd with 300 users, and then with both overlays that log changes.
fn logging_directory(olds: &[String]) {
    suffix_is_example();
    sh("install -d -o openldap /var/lib/ldap/log /run/slapd
        service slapd start > /tmp/started 2>&1 || cat /tmp/started /nowhere");
    let mut entries = String::from("dn: dc=example\nobjectClass: domain\n\n");
    for (number, old) in olds.iter().enumerate() {
        entries += &format!("dn: cn={number},dc=example\nobjectClass: person\nsn: L\n");
        entries += &format!("userPassword: {old}\n\n");
    }
    write("/tmp/entries", entries);
    let database = "olcDatabase={1}mdb,cn=config";
    write(
        "/tmp/logs",
        format!(
            "dn: cn=module{{0}},cn=config\nchangetype: modify\nadd: olcModuleLoad\n\
             olcModuleLoad: accesslog\nolcModuleLoad: auditlog\n\n\
             dn: olcDatabase=mdb,cn=config\nobjectClass: olcMdbConfig\nolcSuffix: cn=log\n\
             olcDbDirectory: /var/lib/ldap/log\nolcRootDN: cn=admin,dc=example\n\n\
             dn: olcOverlay=accesslog,{database}\nobjectClass: olcAccessLogConfig\n\
             olcAccessLogDB: cn=log\nolcAccessLogOps: writes\n\n\
             dn: olcOverlay=auditlog,{database}\nobjectClass: olcAuditlogConfig\n\
             olcAuditlogFile: /var/lib/ldap/log/audit.ldif\n"
        ),
    );
    sh(&format!(
        "ldapadd {ADMIN} -f /tmp/entries > /dev/null; ldapadd {ROOT} -f /tmp/logs
         ldapmodify {ROOT} -f {EXAMPLES}/slapd.ldif"
    ));
}

#[test]
fn openldap() {
    DATABASES.run(|| {
        site();
        sh("yescryptctl key create ldap --group openldap");
        let _service = Background::service("");
        let ssha = |salt: usize| digests::hash(b"hers", format!("{{SSHA}}{salt:08}").as_bytes());
        let olds: Vec<String> =
            (0..300).map(|salt| String::from_utf8(ssha(salt).unwrap().to_vec()).unwrap()).collect();
        write("/tmp/olds", olds.join("\n"));
        logging_directory(&olds);
        let binds = |user: usize, password: &str| {
            let bind = format!("ldapwhoami -xH ldapi:/// -D cn={user},dc=example -w {password}");
            attempt(&bind).0 == 0
        };
        sh("slapcat -n 1 > /tmp/backup");

        let search = format!("ldapsearch {ADMIN} -b dc=example");
        let protect = "yescryptctl protect --stdin";
        expect(&format!("{search} userPassword | {protect}"), 2, &["entryCSN"]);
        sh(&format!("{search} 'cn=7' userPassword entryCSN | {protect} > /tmp/stale"));
        sh(&format!("ldappasswd {ADMIN} -s changed cn=7,dc=example"));
        expect(&format!("ldapmodify {ADMIN} -cf /tmp/stale"), 122, &["Assertion Failed"]);
        let said = sh(&commands("openldap.md", "Converting the passwords"));
        assert!(said.contains("299 converted") && said.contains("300 protected"), "{said}");
        assert!(binds(0, "hers") && binds(299, "hers") && !binds(0, "other"));
        assert!(binds(7, "changed") && !binds(7, "hers"));

        // The audit log has its values in base64, so it is decoded first.
        expect("grep -rlaFf /tmp/olds /var/lib/ldap/log", 1, &[]);
        let logged = "perl -MMIME::Base64 -0ne 's/\\n //g; print decode_base64($_), qq(\\n) \
                      for /^userPassword:: (.*)/mg' /var/lib/ldap/log/audit.ldif";
        assert_eq!(sh(&format!("{logged} | grep -c KEY")), "300");
        assert_eq!(sh("slapcat -b cn=log | grep -c '^reqResult: 0'"), "300");
        expect(&format!("{logged} | grep -Ff /tmp/olds"), 1, &[]);

        sh("grep -rlaFf /tmp/olds /var/lib/ldap");
        let purge = commands("openldap.md", "Removing the old hashes");
        sh(&format!("({purge}) > /tmp/purged 2>&1 || cat /tmp/purged /nowhere"));
        expect("grep -rlaFf /tmp/olds /var/lib/ldap", 1, &[]);
        assert!(binds(0, "hers") && binds(7, "changed"));

        expect(&format!("{protect} < /tmp/backup"), 2, &["--format ldif"]);
        sh(&format!(
            "{protect} --format ldif < /tmp/backup > /tmp/protected
             {protect} --format ldif --undo /tmp/backup < /tmp/protected | cmp - /tmp/backup
             service slapd stop; rm /var/lib/ldap/*.mdb
             runuser -u openldap -- slapadd -n 1 < /tmp/protected
             service slapd start > /dev/null 2>&1"
        ));
        expect("grep -rlaFf /tmp/olds /var/lib/ldap", 1, &[]);
        assert!(binds(7, "hers") && !binds(7, "changed"));
    });
}
