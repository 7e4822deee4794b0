//! A site that exists only in memory, and what the tests do with it.

pub use std::sync::{Arc, OnceLock};

pub use indicatif::ProgressBar;
pub use yescrypt_core::policy::config::Config;
pub use yescrypt_core::policy::{Policy, Scheme, digests};
pub use yescrypt_core::secrets::{Name, Owner, Secrets};
pub use yescrypt_core::sys::crypt;
pub use yescrypt_core::{Bytes, Result};
pub use yescrypt_hashes::wrapping::Wrapping;
pub use yescrypt_rom::{Hash, Hasher, Key};

pub use crate::convert::converter::{Converter, Goal};
pub use crate::convert::field::Bare;
pub use crate::convert::keys::NamedKey;
pub use crate::convert::outcome::Counts;
pub use crate::convert::protect::Protection;
pub use crate::convert::rekey::{Rekeying, Target};
pub use crate::convert::table::census::Census;
pub use crate::convert::table::options::{Format, Options};
pub use crate::convert::table::reader::Reader;
pub use crate::convert::table::sql::Database;
pub use crate::convert::table::stream::Stream;
pub use crate::convert::table::writer::Writer;

pub const PASSWORD: &str = "correct horse";

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// The site key `main`, the keys `web` and the newer `web2` of one group, and `mail` of another.
pub fn policy() -> Policy {
    let mut secrets = Secrets::default();
    for (key, byte, group) in [
        ("main", 1, None),
        ("web", 2, Some("web")),
        ("web2", 3, Some("web")),
        ("mail", 4, Some("mail")),
    ] {
        let owner = group.map(|group| Owner { group: group.into(), since: Some(byte.into()) });
        let file = OnceLock::from(Ok((Arc::new(Key::new(&[byte; 32]).unwrap()), owner)));
        secrets.key_files.insert(name(key), file);
    }
    Policy { config: Config { key: Some(name("main")), ..Config::default() }, secrets }
}

pub fn protect(key: &str) -> Goal {
    let scheme = Scheme::new(64 << 10, 0, None, Some(name(key))).unwrap();
    Goal::Protect(Protection::new(&policy(), scheme, false).unwrap())
}

pub fn rekey(key: Option<&str>) -> Goal {
    let key = key.map(|key| NamedKey::named(&policy().secrets, &name(key)).unwrap());
    Goal::Rekey(Rekeying {
        target: key.map_or(Target::NoKey, Target::Key),
        from: None,
        usual: None,
    })
}

pub fn undo(old: &str, options: &Options) -> Goal {
    Goal::Undo(Reader::open(old.as_bytes(), options).unwrap().originals(&policy()).unwrap())
}

pub fn format(format: Format) -> Options {
    Options { format: Some(format), ..Options::default() }
}

pub fn column(name: &str) -> Options {
    Options { column: Some(name.parse().unwrap()), ..Options::default() }
}

pub fn bare(bare: Bare, options: Options) -> Options {
    Options { bare: Some(bare), ..options }
}

pub fn sql(database: Database) -> Options {
    Options { database: Some(database), ..Options::default() }
}

pub fn old(setting: &str) -> String {
    let (password, setting) = (PASSWORD.as_bytes(), setting.as_bytes());
    let hash = digests::hash(password, setting).or_else(|| crypt::hash(password, setting));
    String::from_utf8(hash.unwrap().to_vec()).unwrap()
}

pub struct Converted {
    pub text: String,
    pub counts: Counts,
    /// What is said of the records that were left.
    pub left: String,
}

impl Converted {
    /// The counts of the converted, the right, those without a password, and the left.
    pub fn counts(&self) -> [u64; 4] {
        let Counts { converted, already_right, without_password, left } = self.counts;
        [converted, already_right, without_password, left]
    }

    /// The text with `@` in the place of each hash under a key, which must accept [`PASSWORD`].
    pub fn shape(&self) -> String {
        let (mut shape, mut rest) = (String::new(), &self.text[..]);
        while let Some(mark) = rest.find("$KEY.") {
            let start = rest[..mark].rfind("$y$").unwrap();
            let end = mark + 1 + rest[mark + 1..].find('$').unwrap() + 44;
            assert!(accepts(&rest[start..end], PASSWORD) && !accepts(&rest[start..end], "wrong"));
            (shape, rest) = (shape + &rest[..start] + "@", &rest[end..]);
        }
        shape + rest
    }
}

pub fn accepts(hash: &str, password: &str) -> bool {
    let (policy, hash) = (policy(), hash.parse::<Hash>().unwrap());
    let scheme = policy.scheme_of(hash.setting()).unwrap();
    let prepared = policy.prepare(hash.setting().clone(), &scheme).unwrap();
    let wrapping = Wrapping::of(hash.setting(), prepared.key.as_deref()).unwrap();
    let password = wrapping.map_or(password.as_bytes().to_vec().into(), |old| {
        old.password(password.as_bytes()).unwrap()
    });
    prepared.hash(&mut Hasher::default(), &password).unwrap().matches(&hash)
}

pub fn stream<'a>(goal: Goal, input: &'a [u8], options: &Options) -> Result<Stream<&'a [u8]>> {
    let reader = Reader::open(input, options)?;
    let writer = Writer::choose(&reader.layout, options, Some("users"), None)?;
    let converter = Converter { policy: policy(), goal };
    Ok(Stream { converter, reader, writer, bar: ProgressBar::hidden(), size: None })
}

pub fn attempt(goal: Goal, input: &str, options: &Options) -> Result<Converted> {
    let mut out = Bytes::default();
    let report = stream(goal, input.as_bytes(), options)?.convert(&mut *out)?;
    let (text, left) = (String::from_utf8(out.to_vec()).unwrap(), report.left.sentences(""));
    Ok(Converted { text, counts: report.counts, left: left.join("\n") })
}

#[track_caller]
pub fn run(goal: Goal, input: &str, options: &Options) -> Converted {
    attempt(goal, input, options).unwrap_or_else(|why| panic!("{why}:\n{input}"))
}

/// Asserts that `protect` refuses the input, with a message that has all of `words`.
#[track_caller]
pub fn refused(input: &str, options: &Options, words: &[&str]) {
    let Err(why) = attempt(protect("web"), input, options) else {
        panic!("accepted: {input:.300}")
    };
    assert!(words.iter().all(|word| why.to_string().contains(word)), "{why}");
}

pub fn census(input: &str) -> Census {
    Census::take(&policy(), Reader::open(input.as_bytes(), &Options::default()).unwrap()).unwrap()
}
