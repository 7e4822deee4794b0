//! The parsers of what applications send and directories dump.

use serde_json::Value;
use yescrypt_core::policy::digests;
use yescrypt_protocol::MAX_PASSWORD;
use yescryptctl::ldif::{Passwords, detect};
use yescryptd::question::Message;

pub const CALLS: [&str; 4] = [
    r#"{"method":"yescrypt.Passwords.Hash","parameters":{"password":"caf\u00e9 \"au\" lait"}}"#,
    r#"{"method":"yescrypt.Passwords.Verify","parameters":{"passwordBase64":"Y2Fm6Q==",
        "hash":"$y$j9T$KEY.saltsaltsaltsaltsalt$digestdigest","group":null,"rehash":false}}"#,
    r#"{"method":"org.varlink.service.GetInterfaceDescription","parameters":{"interface":"a.b"}}"#,
    r#"{"method":"org.varlink.service.GetInfo","oneway":false,"more":[[{"a":1e9}]]}"#,
];

pub const DUMP: &str = "# ada\ndn: uid=ada,\n dc=test\r\n\
    userPassword:: e1NIQX1XNnBoNU1tNVB6OEdn\n aVVMYlBnekczN21qOWc9\n\
    userPassword: {crypt}!$6$salt$digest\n\nresult: 0 Success\n";

/// A call's password can be typed, and any other message gets one answer in JSON.
pub fn varlink(data: &[u8]) -> bool {
    match Message::parse(data) {
        Message::Question(question) => {
            assert!(question.password.len() <= MAX_PASSWORD && !question.password.contains(&0));
            true
        }
        Message::Answered(answer) => {
            let bytes = answer.encode();
            let answer: Value = serde_json::from_slice(bytes.strip_suffix(b"\0").unwrap()).unwrap();
            assert!(answer["parameters"].is_object() && answer["parameters"]["match"].is_null());
            false
        }
        Message::Oneway => false,
    }
}

/// Looking at input loses none of it, and a change names just the old value and the new.
pub fn ldif(data: &[u8]) -> bool {
    let (is_dump, replayed) = detect(data).unwrap();
    let mut again = Vec::new();
    std::io::Read::read_to_end(&mut { replayed }, &mut again).unwrap();
    assert_eq!(again, data);
    let Ok(passwords) = Passwords::new(data).collect::<Result<Vec<_>, _>>() else { return false };
    for password in passwords {
        let change = password.change_to("$new");
        let named: Vec<_> = Passwords::new(&change[..]).map(Result::unwrap).collect();
        assert!(named.len() == 2 && named[0].value == password.value);
        assert_eq!(named[1].crypt_hash(), Some(&b"$new"[..]));
        if let Some((spelt, setting)) = digests::parse(&password.value) {
            assert_eq!(digests::hash(b"any", &setting).unwrap().len(), spelt.len());
        }
    }
    is_dump
}
