//! Account files so long that the tool reads them in several parts, on several cores.

use crate::prelude::*;

const COUNT: usize = 60_000;

#[test]
fn no_account_is_lost_between_parts() {
    DEBIAN_12.run(|| {
        set_up();
        append(CONF, "rehash = no");
        let (mut passwd, mut shadow) = (read("/etc/passwd"), read("/etc/shadow"));
        let (before, plain) = (passwd.lines().count(), cheap_hash());
        // The first line of a name counts, and in shadow the first that is well formed.
        shadow += "many1:$6$salt$malformed:\n";
        for number in 0..COUNT {
            passwd += &format!("many{number}:x:{}:100:{:60}:/:/bin/sh\n", 100_000 + number, "");
            shadow += &format!("many{}:{plain}:20000:0:99999:7:::\n", COUNT - 1 - number);
        }
        passwd += "many0:*:5:5::/:/bin/sh\n";
        shadow += "many2:*:20000:0:99999:7:::";
        write("/etc/passwd", passwd);
        write("/etc/shadow", &shadow);

        let listed = sh("yescryptctl audit | awk '/^many/ { print $1, $2 }'");
        assert!(listed.lines().eq((0..COUNT).map(|number| format!("many{number} yescrypt"))));
        let json: serde_json::Value = sh("yescryptctl audit --json").parse().unwrap();
        assert_eq!(json["accounts"].as_array().unwrap().len(), before + COUNT);
        assert_eq!(json["totals"]["accounts"], before + COUNT);
        let guessable =
            "yescryptctl audit --check --json | sed -n '/\"unprotected/,/]/p' | grep -c many";
        assert_eq!(attempt(guessable).1.trim(), COUNT.to_string());

        expect("yescryptctl key apply main", 0, &[&format!("{COUNT} in /etc/shadow")]);
        assert_eq!(sh("grep -c '^many.*KEY\\.' /etc/shadow"), COUNT.to_string());
        assert_eq!(login("many0", PASSWORD), "SUCCESS");
        sh("yescryptctl key apply --none");
        let added = |text: &str| text[text.find("many1").unwrap()..].to_owned();
        assert!(added(&read("/etc/shadow")) == added(&shadow));
    });
}
