//! Finding the passwords in each format, and refusing what is not clear.

use base64ct::{Base64, Encoding};

use super::site::*;

/// Converts `template` with a hash for each `@`, and checks that nothing else changes.
#[track_caller]
fn converts(template: &str, options: &Options) -> [u64; 4] {
    let input = template.replace('@', &old("$1$saltsalt"));
    let done = run(protect("web"), &input, options);
    assert_eq!(done.shape(), template, "{}", done.left);
    assert_eq!(run(undo(&input, options), &done.text, options).text, input);
    done.counts()
}

#[test]
fn clear_input_needs_no_options() {
    for template in [
        "@\n\n@",
        "password\r@\r@\r",
        "\u{feff}# users\r\nada:@:1000:1000:Lovelace, Ada:/home/ada::\r\n#bob:{CRYPT}@\r\n",
        "7,\"Lovelace, Ada\",@,https://example.org\n8,\"a\r\nb \"\"c\"\"\",\"@\",$5.00\n",
        "\u{feff}Our users;;\r\n;;\r\nID;Name;Password\r\n1;A, B;@\r\n;;\r\n\r\n2;C;@\r\n",
        "id,clave\n1,@\n2, @ \n",
        "id\tname\tpw\n1\t\"Bob\t@\n2\ta\rb\t@\n",
        "\"id\"\t\"note\"\t\"pw\"\n1\t\"a\tb\nc\"\t@\n2\td\t@\n",
        "1|@\n2|@\n",
        "Users\nname,pw\n$6$a$,@\nbob,@\n",
        "@,ada\n@,bob\n",
    ] {
        assert_eq!(converts(template, &Options::default()), [2, 0, 0, 0], "{template}");
    }
}

#[test]
fn a_row_with_a_password_is_never_taken_for_a_header() {
    for (template, left) in [
        ("login,mdp\nada,e10adc3949ba59abbe56e057f20f883e\nbob,@\n", 2),
        ("ada,mypassword\nbob,@\n", 1),
        ("password123\n@\n", 1),
        ("ada,hunter\nname,PasswordHash\nbob,@\n", 1),
    ] {
        assert_eq!(converts(template, &Options::default()), [1, 0, 0, left], "{template}");
    }
    let hash = old("$6$salt");
    for first in [format!("1,{hash}"), format!("ada,{hash}"), "ada,hunter2".into()] {
        refused(&format!("{first}\nbob,{hash}\n"), &sql(Database::Postgres), &["needs a header"]);
    }
    let done = run(protect("web"), &format!("ada {hash}:1000:1000\n"), &format(Format::Passwd));
    assert!(done.left.contains("line 1:") && !done.left.contains("$6$"), "{}", done.left);
}

#[test]
fn only_the_named_column_changes() {
    let other = old("$5$salt");
    let template = format!("Export\nid, Pass Word ,post\n1,@,{other}\n2,,x\n3,@\n4\n");
    assert_eq!(converts(&template, &column("pass word")), [2, 0, 1, 1]);
    assert_eq!(converts(&template, &column("2")), [2, 0, 1, 1]);
    assert_eq!(converts("id,password\n", &column("password")), [0; 4]);
    let input = template.replace('@', &other);
    refused(&input, &Options::default(), &["2, 3", "--column"]);
    refused(&input, &column("hash"), &["no header with a column hash"]);
    refused(&input, &column("9"), &["no column 9"]);
    refused("a,a\n1,2\n", &column("A"), &["1, 2", "number"]);
    let late = format!("{}1,x,{other}\n", "1,x,\n".repeat(6000));
    refused(&format!("1,{other},\n{late}"), &Options::default(), &["line 6002", "--column"]);
}

#[test]
fn what_is_not_clear_is_refused() {
    let hash = old("$6$salt");
    for input in [
        "https://example.org,ada\n".into(),
        "home:/var/www/logs\nisbn:9780306406152\nuser:john.williams:1000\n".into(),
        "ada:correcthorse2\n".into(),
        format!("Here is a hash:\n{hash}\nIt is a good one.\nTry it out.\n"),
        format!("userPassword: {}\n more\n", old("{SSHA}c2FsdA")),
        format!("{{\"password\": \"{hash}\"}}\n"),
        "{PLAIN}secret,ada\n".into(),
    ] {
        refused(&input, &Options::default(), &["not clear", "--format"]);
    }
    for start in ["-- MariaDB dump\n", "", "PRAGMA foreign_keys=OFF;\n"] {
        let dump = format!("{start}INSERT INTO users VALUES (1,'{hash}',2);\n");
        refused(&dump, &Options::default(), &["SQL dump", "--sql postgres"]);
        refused(&dump, &column("2"), &["SQL dump"]);
    }
    refused("\n", &format(Format::Lines), &["empty"]);
    refused("a\0:\0", &Options::default(), &["UTF-16"]);
}

#[test]
fn input_that_is_cut_off_is_an_error_with_its_line() {
    let (hash, auto) = (old("$6$salt"), Options::default());
    for end in ["2,{SSHA}QhUnGENbt6/DiRJ+a6QCSaHK9tVh", "2,$6$salt$abc", "2", "2,\"$6$\nab"] {
        refused(&format!("1,{hash}\n{end}"), &auto, &["line 2", "cut off"]);
    }
    refused(&format!("1,{hash},a\n2,{hash},\"b\n3,{hash},\"c\" d\n"), &auto, &["line 2", "quote"]);

    let mut full = [0; 200];
    let input = format!("{hash}\n{hash}\n");
    let mut stream = stream(protect("web"), input.as_bytes(), &auto).unwrap();
    let why = stream.convert(&mut full[..]).err().unwrap().cause;
    assert!(why.contains("line 2") && why.contains("write"), "{why}");
}

fn encoded(value: &str) -> String {
    let line = format!("userPassword:: {}", Base64::encode_string(value.as_bytes()));
    let (first, rest) = line.split_at(line.len().min(78));
    let parts =
        rest.as_bytes().chunks(77).map(|part| format!("\n {}", str::from_utf8(part).unwrap()));
    first.to_owned() + &parts.collect::<String>()
}

#[test]
fn a_backup_keeps_all_but_its_passwords() {
    let (ssha, options) = (old("{SSHA}c2FsdA"), format(Format::Ldif));
    let backup = format!(
        "version: 1\n\ndn: dc=example\ndescription: {ssha}\n\ndn:uid=a\n{}\n\
         sambaNTPassword: 0123\n\n\
         # b\ndn:: dWlkPWI=\nUSERPASSWORD;x: {ssha}\n{}\npwdHistory: 1#2#3#x\n\n\
         dn: uid=c\nuserPassword: {}\n",
        encoded(&format!("{{CRYPT}}{}", old("$6$salt"))),
        encoded(&(old("{SSHA}b3RoZXI") + "\n")),
        old("$6$salt"),
    );
    for input in [backup.clone(), backup.replace('\n', "\r\n")] {
        refused(&input, &Options::default(), &["--format ldif"]);
        let done = run(protect("web"), &input, &options);
        assert_eq!(done.counts(), [3, 0, 1, 3]);
        for named in
            ["line 9 (uid=a): its sambaNTPassword", "(uid=b): its pwdHistory", "clear text"]
        {
            assert!(done.left.contains(named), "{}", done.left);
        }
        assert_eq!(done.text.matches(&ssha).count(), 1);
        assert_eq!(run(protect("web"), &done.text, &options).counts(), [0, 3, 1, 3]);
        assert_eq!(run(undo(&input, &options), &done.text, &options).text, input);
    }
    refused(backup.trim_end(), &options, &["line 18", "cut off"]);
    let long = encoded(&old(&format!("{{SSHA}}{}", "salt".repeat(18)))).replacen(
        "userPassword:: ",
        "userPassword::",
        1,
    );
    let cut: String = long.replace("\n ", "").chars().take(78).collect();
    refused(&format!("dn: a=b\n{cut}\n"), &options, &["line 2", "cut off"]);
}

#[test]
fn a_change_is_guarded_by_the_entry_and_names_no_old_value() {
    let (ssha, auto) = (old("{SSHA}c2FsdA"), Options::default());
    let search = format!(
        "dn: uid=a\nuserPassword: {ssha}\nuserPassword: {{SASL}}a\nentryCSN: 1#2\n\n\
         dn: uid=b\nuserPassword: {ssha}\nuserPassword: clear\nentryCSN: 3#4\n\n"
    );
    let done = run(protect("web"), &search, &auto);
    assert_eq!(done.counts(), [1, 0, 1, 2]);
    let lines: Vec<&str> = done.text.lines().collect();
    let guard = "control: 1.3.6.1.1.12 true:: ow8ECGVudHJ5Q1NOBAMxIzI=";
    assert_eq!(lines[..4], ["dn: uid=a", guard, "changetype: modify", "replace: userPassword"]);
    assert_eq!(lines[5..], [&encoded("{SASL}a"), "-", ""]);

    refused(&search.replace("entryCSN: 1#2\n", ""), &auto, &["line 2", "userPassword entryCSN"]);
    refused(&format!("# extended LDIF\n{search}"), &auto, &["cut off"]);
    refused(&format!("{search}search: 2\nresult: 4 Size limit exceeded\n"), &auto, &["Size limit"]);
    refused("dn: uid=a\n\n", &auto, &["no userPassword"]);
    refused(&done.text, &format(Format::Ldif), &["line 3", "a change"]);
    refused(&search, &format(Format::Passwd), &["LDIF"]);
}
