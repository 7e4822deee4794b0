//! What becomes of each kind of field.

use super::site::*;

#[test]
fn a_whole_field_is_converted_under_its_locks_and_its_label() {
    let (sha, ssha, bcrypt) =
        (old("$6$salt"), old("{SSHA}c2FsdA"), old("$2y$04$saltsaltsaltsaltsaltse"));
    for (field, expected) in [
        (sha.clone(), "@"),
        (format!("  !!{sha} "), "  !!@ "),
        (format!("*LK*{sha}"), "*LK*@"),
        (format!("{{crypt}}!{sha}"), "{crypt}!@"),
        (format!("{{SHA512-CRYPT}}{sha}"), "{SHA512-CRYPT}@"),
        (format!("!{{BLF-CRYPT}}{bcrypt}"), "!{CRYPT}@"),
        (format!("{{MD5}}{}", old("$1$salt")), "{CRYPT}@"),
        (format!("{{CRYPT}}{}", old("ab")), "{CRYPT}@"),
        (old("$md5,rounds=10$salt$"), "@"),
        (ssha.clone(), "{CRYPT}@"),
        (ssha.replace('}', "}!"), "{CRYPT}!@"),
        (format!("yescrypt{}", old("$y$j1/$LdJMENpBABJJ3hIHjB1Bi.")), "yescrypt@"),
        (old("$y$j1/$salt"), "@"),
        (format!("{{PLAIN}}{PASSWORD}"), "{CRYPT}@"),
    ] {
        let (input, options) = (format!("{field}\n"), format(Format::Lines));
        let done = run(protect("web"), &input, &options);
        assert_eq!((done.shape().trim_end_matches('\n'), done.counts()), (expected, [1, 0, 0, 0]));
        assert_eq!(run(undo(&input, &options), &done.text, &options).text, input);
    }
}

#[test]
fn what_is_no_whole_hash_is_left_with_its_line_and_reason() {
    let sha = old("$6$salt");
    for (field, reason) in [
        ("/var/www/logs".into(), "--bare"),
        ("9780306406152".into(), "--bare"),
        ("correcthorse2".into(), "--bare"),
        (old("ab"), "--bare"),
        ("5f4dcc3b5aa765d61d8327deb882cf99".into(), "--bare"),
        (format!("s;60;\"{sha}\""), "--bare"),
        (format!("see {sha}"), "--bare"),
        (format!("{sha} is one"), "damaged"),
        (sha[..60].into(), "damaged"),
        (sha.replace("$6$", "$6$rounds=10$"), "damaged"),
        (format!("crypt${sha}"), "method"),
        (format!("{{UNKNOWN}}{}", "x".repeat(40)), "method"),
        (format!("{{PLAIN}}{}", "x".repeat(512)), "511"),
        (sha.replace("$6$", "$6$rounds=9000000$"), "too costly"),
        (old(&format!("$gy$j1/${}", "salt".repeat(12))), "fit"),
    ] {
        let input = format!("# users\nada:{field}\n");
        let done = run(protect("web"), &input, &format(Format::Passwd));
        assert_eq!((&done.text, done.counts()), (&input, [0, 0, 0, 1]));
        assert!(done.left.contains("line 2 (ada)") && done.left.contains(reason), "{}", done.left);
    }
}

#[test]
fn a_lock_alone_is_no_password() {
    let django = format!("!{}", "aB3d".repeat(10));
    for field in ["", "!", "*", "!!", "*LK*", "x", "{CRYPT}!", "{SASL}ada@example", "NULL", &django]
    {
        let done = run(protect("web"), &format!("ada:{field}:1\n"), &format(Format::Passwd));
        assert_eq!(done.counts(), [0, 0, 1, 0], "{field}");
    }
}

#[test]
fn a_value_with_no_prefix_is_what_the_user_says() {
    let sha1 = "2F9E53523B62ABC141A2B4D6019D23CBA835DBD0";
    let sha256 = base16ct::lower::encode_string(&yescrypt_rom::sha256(PASSWORD.as_bytes()));
    for (kind, value) in [
        (Bare::Des, &old("ab")[..]),
        (Bare::Sha1, sha1),
        (Bare::Sha256, &sha256),
        (Bare::Plain, PASSWORD),
    ] {
        let (input, options) =
            (format!("id,secret\n1,{value}\n2,\n"), bare(kind, column("secret")));
        let done = run(protect("web"), &input, &options);
        assert_eq!(done.shape(), "id,secret\n1,@\n2,\n");
        assert_eq!(run(protect("web"), &done.text, &options).counts(), [0, 1, 1, 0]);
        assert_eq!(run(undo(&input, &options), &done.text, &options).text, input);
    }
    let options = bare(Bare::Plain, format(Format::Lines));
    let done = run(protect("web"), "!bang \n$unknown$0123456789$01234567890123456789\n", &options);
    assert!(accepts(done.text.lines().next().unwrap(), "!bang ") && done.counts() == [1, 0, 0, 1]);
    for password in ["*SECRET*", "!!!", "{abc}defgh"] {
        let done = run(protect("web"), &format!("{password}\n!\n"), &options);
        assert!(accepts(done.text.lines().next().unwrap(), password), "{password}");
        assert_eq!(done.counts(), [1, 0, 1, 0]);
    }
    refused("id,secret\n1,x\n", &bare(Bare::Plain, column("2")), &["column's name"]);
}

#[test]
fn a_rotation_moves_every_hash_or_names_it() {
    let options = format(Format::Lines);
    let ours = run(protect("web"), &format!("{}\n", old("$6$salt")), &options).text;
    let input =
        ["", "yescrypt", "{CRYPT}!", "crypt$"].map(|label| format!("{label}{ours}")).concat()
            + &old("$5$salt");
    let moved = run(rekey(Some("web2")), &input, &options);
    assert_eq!(moved.counts(), [3, 0, 0, 2]);
    assert!(moved.shape().starts_with("@\nyescrypt@\n{CRYPT}!@\ncrypt$@"));
    assert_eq!(run(rekey(Some("web2")), &moved.text, &options).counts(), [0, 3, 0, 2]);

    let census = census(&format!("{}\n{ours}!\n", moved.text));
    assert_eq!((census.protected, census.unprotected, census.without_password), (4, 2, 1));
    assert_eq!(Vec::from_iter(census.keys), [("web".into(), 1), ("web2".into(), 3)]);
    let said = census.findings.sentences("");
    assert!(said.len() == 3 && said[2].contains("line 6") && said[2].contains("old key web"));
}

#[test]
fn no_hash_leaves_its_group_or_becomes_one_that_no_server_can_check() {
    let options = format(Format::Lines);
    let input = format!("{}\n{}\n", old("$6$salt"), old("$y$j1/$LdJMENpBABJJ3hIHjB1Bi."));
    for (from, to) in [("mail", "web"), ("main", "web"), ("web", "main")] {
        let theirs = run(protect(from), &input, &options).text;
        for goal in
            [protect(to), rekey(Some(to)), undo(&run(protect(to), &input, &options).text, &options)]
        {
            let done = run(goal, &theirs, &options);
            assert_eq!((&done.text, done.counts()), (&theirs, [0, 0, 0, 2]));
        }
    }
    let done = run(rekey(None), &run(protect("mail"), &input, &options).text, &options);
    assert!(done.counts() == [1, 0, 0, 1] && done.left.contains("no server"), "{}", done.left);
    assert_eq!(done.text.lines().nth(1), input.lines().nth(1));
}

#[test]
fn an_undo_keeps_a_new_password_and_a_new_lock() {
    let (options, unsalted) = (Options::default(), old("{SHA}"));
    let before = format!("ada:{}\nbob:{unsalted}\ncy:{unsalted}\n", old("$6$salt"));
    let other = String::from_utf8(crypt::hash(b"other", b"$6$salt").unwrap().to_vec()).unwrap();
    let changed = run(protect("web"), &before.replace(&old("$6$salt"), &other), &options).text;
    let done = run(undo(&before, &options), &changed.replace("bob:", "bob:!"), &options);
    assert_eq!(done.counts(), [2, 0, 0, 1]);
    let first = changed.lines().next().unwrap();
    assert_eq!(done.text, format!("{first}\nbob:!{unsalted}\ncy:{unsalted}\n"));
}

#[test]
fn a_statement_holds_nothing_that_can_be_guessed_against() {
    let (sha, ssha) = (old("$6$saltsaltsaltsalt"), old("{SSHA}c2FsdA"));
    let input = format!("id,password\n\"o'\\\n;\",{sha}\n2,{ssha}\n3,{}\n", old("{SHA}"));
    let input = format!("{input}4,{}\n", old("$1$ab"));
    for database in [Database::Postgres, Database::Mysql, Database::Sqlite] {
        let done = run(protect("web"), &input, &sql(database));
        assert!(done.counts() == [2, 0, 0, 2] && done.left.contains("--snapshot"));
        let statements: Vec<&str> = done.text.lines().skip(1).collect();
        assert!(statements.len() == 2 && statements.iter().all(|it| it.matches(';').count() == 1));
        for old in [&sha, &ssha] {
            assert!((6..old.len() - 6).all(|at| !done.text.contains(&old[at..at + 6])));
        }
    }
    refused(
        &format!("password,id\n{sha},1\n"),
        &Options { column: column("1").column, ..sql(Database::Mysql) },
        &["column 1"],
    );
    refused(
        &format!("id;--,password\n1,{sha}\n"),
        &sql(Database::Postgres),
        &["cannot be the name"],
    );
}
