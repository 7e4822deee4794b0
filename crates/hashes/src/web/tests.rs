use yescrypt_rom::{Key, Params, RomId, RomShape, Setting};

use super::{WebHash, WebSetting};
use crate::label::{DJANGO, Labelled};

/// Each line's program, method, password and hash.
fn vectors() -> impl Iterator<Item = [&'static str; 4]> {
    let lines = include_str!("../../../../tests/vectors/web.tsv").lines();
    lines.map(|line| line.split('\t').collect::<Vec<_>>().try_into().unwrap())
}

fn parse(field: &str) -> Option<yescrypt_core::Result<WebHash>> {
    WebHash::parse(&Labelled::split(field.as_bytes()))
}

fn whole(field: &str) -> WebHash {
    parse(field).expect(field).expect(field)
}

#[test]
fn each_programs_hash_is_computed_again_from_its_packed_setting() {
    for [program, method, password, field] in vectors() {
        let old = whole(field);
        let setting = WebSetting::unpack(&old.setting.pack().unwrap()).unwrap().unwrap();
        assert_eq!((setting.name(), &setting), (method, &old.setting), "{field}");
        assert_eq!(old.new_label == DJANGO, program == "Django", "{field}");
        assert_eq!(
            setting.outer_password(password.as_bytes()),
            Ok(old.outer_password()),
            "{field}"
        );
        assert!(old.outer_password().starts_with(b"\0\n"), "nobody must be able to type it");
    }
}

#[test]
fn only_plain_bcrypt_ignores_the_end_of_a_password() {
    for [_, method, password, field] in vectors().filter(|line| line[2].len() > 72) {
        let old = whole(field);
        let mistyped = password.replace('!', "?");
        let matches = old.setting.outer_password(mistyped.as_bytes()) == Ok(old.outer_password());
        assert_eq!(matches, method == "bcrypt", "{field}");
        assert_eq!(old.setting.may_cut_short(mistyped.as_bytes()), matches, "{field}");
    }
}

#[test]
fn djangos_hashes_fit_its_column_with_a_rom_and_a_key() {
    let (key, rom) = (Key::new(&[1; 32]).unwrap(), "abcdefgh".parse::<RomId>().unwrap());
    let shape = RomShape::fit(124 << 30).unwrap();
    let params = Params::for_rom(shape, 256 << 20).unwrap().with_time(9).unwrap();
    let django = vectors().filter(|line| line[0] == "Django").map(|line| line[3].to_owned());
    let costly = django.map(|field| field.replace("$600000$", "$5000000$"));
    for field in costly {
        let salt = whole(&field).setting.pack().unwrap();
        let setting = Setting::marked_with(params, &salt, Some(rom), Some(&key)).unwrap();
        assert!(format!("yescrypt{setting}$").len() + 43 <= 128, "{field}");
        assert_eq!(WebSetting::of(&setting, Some(&key)), Some(Ok(whole(&field).setting)));
        assert_eq!(WebSetting::of(&setting, None), None);
    }
}

#[test]
fn a_hash_that_is_cut_short_or_followed_by_text_is_damaged() {
    for [_, method, _, field] in vectors() {
        assert!(parse(&format!("{field} x")).unwrap().is_err(), "{field}");
        // The length of Argon2's digest, and of a salt that follows a digest, may be any.
        if !method.starts_with("argon2") && !field.starts_with("{S") {
            assert!(parse(&field[..field.len() - 4]).unwrap().is_err(), "{field}");
        }
    }
}

#[test]
fn other_values_are_not_claimed() {
    let hex = "5f4dcc3b5aa765d61d8327deb882cf99";
    for field in [hex, "", "$6$a$b", "{PLAIN}a", "{CRYPT}$1$a$b", "{PBKDF2_SHA256}AAAA", "{NT}ab"] {
        assert!(parse(field).is_none(), "{field}");
    }
    let old = WebHash::bare_md5(hex.to_uppercase().as_bytes()).unwrap();
    assert_eq!(old.setting.outer_password(b"password"), Ok(old.outer_password()));
    assert_ne!(old.setting.pack(), old.setting.pack(), "equal passwords must not show");
    assert!(WebHash::bare_md5(&hex.as_bytes()[2..]).is_none());
}

#[test]
fn each_cost_has_a_limit() {
    let (hex, text) = ("0".repeat(128), ".".repeat(53));
    let argon2 = |cost: &str| format!("$argon2id$v=19${cost},p=1$c2FsdHNhbHQ$AAAAAAAA");
    for (template, most, over) in [
        (format!("pbkdf2:sha512:@$salt${hex}"), "5000000", "5000001"),
        (format!("scrypt:@:8:1$salt${hex}"), "262144", "524288"),
        (format!("scrypt:16384:8:@$salt${hex}"), "64", "65"),
        (format!("scrypt:4:1024:@$salt${hex}"), "128", "32767"),
        (argon2("m=@,t=1"), "262144", "262145"),
        (argon2("m=65536,t=@"), "16", "4294967295"),
        (format!("$wp$2y$@${text}"), "15", "16"),
        (format!("$P$@{}", &text[..30]), "G", "H"),
    ] {
        assert_eq!(whole(&template.replace('@', most)).setting.check_cost(), Ok(()));
        let costly = whole(&template.replace('@', over)).setting;
        assert!(costly.outer_password(b"x").unwrap_err().cause.contains("limit"), "{template}");
    }
}

#[test]
fn a_salt_of_any_kind_comes_back_or_is_refused() {
    for length in 0..80 {
        for salt in ["z".repeat(length), "-".repeat(length)] {
            let setting = whole(&format!("md5${salt}${:032}", 0)).setting;
            match setting.pack() {
                Ok(packed) => assert_eq!(WebSetting::unpack(&packed), Some(Ok(setting))),
                Err(_) => assert!(length > 40),
            }
        }
    }
}
