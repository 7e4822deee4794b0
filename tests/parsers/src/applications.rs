//! The parsers of what applications send and directories dump.

use serde_json::Value;
use yescrypt_core::extras::parse_digest;
use yescrypt_core::policy::digests;
use yescrypt_protocol::MAX_PASSWORD;
use yescryptd::question::Message;

pub const CALLS: [&str; 4] = [
    r#"{"method":"yescrypt.Passwords.Hash","parameters":{"password":"caf\u00e9 \"au\" lait"}}"#,
    r#"{"method":"yescrypt.Passwords.Verify","parameters":{"passwordBase64":"Y2Fm6Q==",
        "hash":"$y$j9T$KEY.saltsaltsaltsaltsalt$digestdigest","group":null,"rehash":false}}"#,
    r#"{"method":"org.varlink.service.GetInterfaceDescription","parameters":{"interface":"a.b"}}"#,
    r#"{"method":"org.varlink.service.GetInfo","oneway":false,"more":[[{"a":1e9}]]}"#,
];

pub const TABLES: [&str; 4] = [
    "# ada\ndn: uid=ada,\n dc=test\r\nuserPassword:: e1NIQX1XNnBoNU1tNVB6OEdn\n \
     aVVMYlBnekczN21qOWc9\nuserPassword: {crypt}!$6$salt$digest\n\nresult: 0 Success\n",
    "\u{feff}Users;\r\nid;pw\r\n\"a\"\"\nb\";\"$1$salt$0123456789012345678901\"\r\n;\r\n2;!\r\n",
    "# users\nada:*LK*{MD5-CRYPT}$1$salt$0123456789012345678901:1::\nbob:{PLAIN}!a b\n",
    "{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=",
];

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

/// Reading a table or LDIF loses none of it, and a new value changes nothing else.
pub fn table(data: &[u8]) -> bool {
    if let Some((spelt, setting)) = parse_digest(data) {
        assert_eq!(digests::hash(b"any", &setting).unwrap().len(), spelt.len());
    }
    yescryptctl::check_round_trip(data)
}
