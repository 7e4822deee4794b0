//! What must hold of each parser, whatever it is given. Each function panics if it does not, and
//! otherwise says whether the input was accepted.
#![allow(clippy::unwrap_used, reason = "a check fails by panicking")]

mod applications;
#[cfg(test)]
mod tests;
mod web;

use yescrypt_core::accounts::{history, shadow};
use yescrypt_core::fields::{self, Record};
use yescrypt_core::policy::config::Config;
use yescrypt_core::policy::{HashField, check_cost};
use yescrypt_core::secrets::Recipe;
use yescrypt_core::secrets::records::{Owner, parse_key};
use yescrypt_core::size::Size;
use yescrypt_protocol::{Escaped, Reply, Request};
use yescrypt_rom::{Hash, Hasher, Key};
use yescryptctl::export::Export;
use yescryptctl::{exact, records};

/// A hash field has one spelling, a cost that can be judged, and survives a change of key.
pub fn hash(data: &[u8]) -> bool {
    let stored = HashField::of(data);
    let cheap = stored.params().is_some_and(|params| check_cost(&params, Size(128 << 10)).is_ok());
    let HashField::Yescrypt(hash) = stored else { return false };
    assert_eq!(hash.to_string().as_bytes(), data);
    let key = Key::new(&[7; 32]).unwrap();
    if let Ok(keyed) = hash.rekey(None, Some(&key)) {
        let reread: Hash = keyed.to_string().parse().unwrap();
        assert!(reread.rekey(Some(&key), None).unwrap().matches(&hash));
    }
    if cheap {
        assert_ne!(Hasher::new().verify(b"not in any corpus", &hash, None, None), Ok(true));
    }
    true
}

/// A request has one spelling, and its name cannot forge a log line.
pub fn request(data: &[u8]) -> bool {
    let Ok(request) = Request::decode(data) else { return false };
    let (head, [first, second]) = request.encode();
    assert_eq!([&head, first, second].concat(), data);
    assert!(
        !Escaped(request.user).to_string().contains(|c: char| c.is_control() || c.is_whitespace())
    );
    true
}

/// A reply has one spelling.
pub fn reply(data: &[u8]) -> bool {
    Reply::decode(data).inspect(|reply| assert_eq!(reply.encode(), data)).is_ok()
}

/// A configuration means the same as Windows would save it, and its faults are single lines.
pub fn config(data: &[u8]) -> bool {
    let config = Config::parse(data);
    let unix = fields::text(data).replace("\r\n", "\n").replace('\r', "\n");
    let windows = format!("\u{feff}{}", unix.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(
        [Config::parse(windows.as_bytes()), Config::parse(&utf16)],
        [config.clone(), config.clone()]
    );
    assert!(config.faults.iter().all(|fault| !fault.to_string().contains(char::is_control)));
    assert_eq!(exact(config.max_memory).parse(), Ok(config.max_memory));
    config.faults.is_empty()
}

/// A recipe, seed or key reads back as it was written.
pub fn record(data: &[u8]) -> bool {
    let text = fields::text(data);
    let Ok(record) = Record::parse(&text) else { return false };
    let headed = |fields: &str| format!("format = 1\n{fields}");
    let as_recipe = |record: &Record<'_>| Recipe::parse("name".parse().unwrap(), record);
    let recipe = as_recipe(&record).map(|recipe| {
        assert_eq!(
            as_recipe(&Record::parse(&headed(&records::recipe_fields(&recipe))).unwrap()),
            Ok(recipe)
        );
    });
    let seed = records::parse_seed(&record).map(|seed| {
        assert_eq!(
            records::parse_seed(
                &Record::parse(&headed(&records::seed_record(&seed).plain())).unwrap()
            ),
            Ok(seed)
        );
    });
    let key = parse_key(&record).map(|key| {
        let owner = Owner::parse(&record).unwrap_or(None);
        let text = headed(&records::key_record(&key, owner.as_ref()).plain());
        let again = Record::parse(&text).unwrap();
        assert_eq!(parse_key(&again).unwrap().expose(), key.expose());
        assert_eq!(Owner::parse(&again), Ok(owner));
    });
    recipe.is_ok() || seed.is_ok() || key.is_ok()
}

/// An export reads back as it was written. The input gets a right checksum, to get past it.
pub fn export(data: &[u8]) -> bool {
    let text = fields::text(data);
    let lines = fields::lines(&text).filter(|line| line.key != "export_checksum");
    let mut signed: String =
        lines.map(|line| format!("{} = {}\n", line.key, line.value.unwrap_or("?"))).collect();
    let sum = yescrypt_rom::sha256(signed.as_bytes());
    signed += "export_checksum = ";
    yescrypt_rom::to_hex(&sum, &mut signed);
    let Ok(bundle) = Export::decode(data).or_else(|_| Export::decode(signed.as_bytes())) else {
        return false;
    };
    let text = bundle.encode();
    assert_eq!(Export::decode(text.as_bytes()).unwrap().encode(), text);
    true
}

/// Edits of shadow and opasswd take effect, and change no line of anyone else.
pub fn shadow(data: &[u8]) -> bool {
    let others = |text: &[u8]| -> Vec<Vec<u8>> {
        let lines = text.strip_suffix(b"\n").unwrap_or(text).split(|&byte| byte == b'\n');
        let lines =
            lines.filter(|line| !text.is_empty() && !line.trim_ascii_start().starts_with(b"ada:"));
        lines.map(Vec::from).collect()
    };
    let edited = shadow::with_new_password(data, b"ada", b"$new", 20_000);
    let mut entries = shadow::shadow_lines(&edited, Some(b"ada")).peekable();
    assert!(
        entries.peek().is_some()
            && entries.all(|line| line.hash == b"$new" && line.changed == b"20000")
    );

    let remembered = history::with_hash(data, b"ada", 1000, b"$new", 3);
    assert!(history::hashes(&remembered, Some(b"ada")).any(|(_, hash)| hash == b"$new"));
    for text in [&edited, &remembered, &shadow::with_passwd_field(data, b"ada", b"x")] {
        assert_eq!(others(text), others(data));
    }
    let state = |line: shadow::ShadowLine<'_>| line.dates.state(line.hash, 20_000);
    shadow::shadow_lines(data, Some(b"ada")).map(state).last().is_some()
}

/// A check, by name, with valid inputs to start from.
pub type Target = (&'static str, fn(&[u8]) -> bool, Vec<Vec<u8>>);

/// Every check.
pub fn targets() -> [Target; 10] {
    use yescrypt_protocol::{AccountState, Action, Ageing, Change, View};
    let texts = |texts: &[&str]| texts.iter().map(|text| text.as_bytes().to_vec()).collect();
    let change = Change {
        old: Some(b"old"),
        new: b"new",
        cost: Some(5),
        remember: Some(3),
        to_shadow: true,
    };
    let actions = [
        Action::State,
        Action::Verify { password: Some(b"pw"), allow_empty: true },
        Action::Change(change),
    ];
    let requests = actions.map(|action| {
        let (head, [first, second]) =
            Request { view: View::default(), user: b"ada", action }.encode();
        [&head, first, second].concat()
    });
    let state = AccountState { empty: false, too_young: true, ageing: Ageing::ExpiresIn(3) };
    let replies = [
        Reply::Match { rehash_due: true },
        Reply::State(state),
        Reply::Unavailable("why not".into()),
    ];
    let hashes = include_str!("../../vectors/marked.tsv")
        .lines()
        .skip(1)
        .filter_map(|row| row.rsplit('\t').next());
    let hashes: Vec<&str> =
        hashes.chain(["$7$9/..../....salt$digest", "$gy$j75$salt$digest"]).collect();
    let records = [
        include_str!("../../formats/1/main.rom"),
        include_str!("../../formats/1/main.seed"),
        include_str!("../../formats/1/main.key"),
    ];
    [
        ("hash", hash, texts(&hashes)),
        ("request", request, requests.into()),
        ("reply", reply, replies.iter().map(Reply::encode).collect()),
        (
            "config",
            config,
            texts(&["rom = a # b\nmemory = 1.5 GiB\nmax_memory=2G\nverify_groups = a, \
                     'b'\nrehash = exact\ntime = 2\n"]),
        ),
        ("varlink", applications::varlink, texts(&applications::CALLS)),
        ("table", applications::table, texts(&applications::TABLES)),
        ("web", web::web, web::seeds()),
        ("record", record, texts(&records)),
        ("export", export, texts(&[include_str!("../../formats/1/export")])),
        (
            "shadow",
            shadow,
            texts(&["# c\nroot:*:1:0:9:7:::\nada:$old:5:1:30:7:5:9:\nada:1000:2:$a,$b\n\
                     ada:$p:1:1::/:\n"]),
        ),
    ]
}
