//! Fields that came over from other Unix systems.

use super::On::*;
use super::*;

/// A setting for each method that some other system writes.
const SETTINGS: [&str; 8] = [
    "ab",
    "$1$saltsalt",
    "$2a$04$saltsaltsaltsaltsaltsu",
    "$2y$04$saltsaltsaltsaltsaltsu",
    "$3$",
    "$md5,rounds=10$saltsalt$",
    "$sha1$10$saltsalt$",
    "$5$rounds=1000$saltsalt",
];

/// Markers of Solaris, AIX, HP-UX, the BSDs and directories, which no password matches.
const MARKERS: [&str; 12] = [
    "*LK*",
    "*LK*HASH",
    "*LOCKED*HASH",
    "*AL*HASH",
    "NP",
    "UP",
    "!!",
    "!",
    "*K*",
    "*************",
    "{CRYPT}HASH",
    "{ssha256}06$saltsaltsaltsalt$digestdigestdigestdigestdigestdigestdigest.",
];

fn crypt(setting: &str) -> String {
    let hash = yescrypt_core::sys::crypt::hash(OLD.as_bytes(), setting.as_bytes());
    String::from_utf8(hash.unwrap().to_vec()).unwrap()
}

pub fn cases() -> Vec<Case> {
    let login = || pam("ada").auth("wrong").auth(OLD).account();
    let expired = |field: &str| format!("{field}:100:0:99999:7::19000:");
    let mut cases = Vec::new();
    for pointer in ["*NP*", "##ada"] {
        let named = |what: &str, script, codes| {
            case(format!("{pointer}, {what}"), script, codes).passwd_field(pointer)
        };
        cases.extend([
            named("valid", login(), "AUTH_ERR SUCCESS SUCCESS"),
            named("expired", login(), "AUTH_ERR SUCCESS ACCT_EXPIRED").entry(&expired("HASH")),
            named("change forced", pam("ada").account(), "NEW_AUTHTOK_REQD")
                .entry("HASH:0:0:99999:7:::"),
            named("locked", login(), "AUTH_ERR AUTH_ERR SUCCESS").field("!HASH"),
        ]);
    }
    let change = || pam("ada").change(&[NEW, NEW]).auth(NEW);
    cases.extend([
        case("##ada, changed", change(), "SUCCESS SUCCESS").passwd_field("##ada"),
        case("*NP*, changed", change(), "SUCCESS SUCCESS").passwd_field("*NP*").parts(
            Both,
            "`*NP*` in passwd",
            &["/etc/shadow: ada:<y$j9T", "-/etc/passwd: ada:<y$j9T"],
        ),
        case("empty in passwd, expired in shadow", login(), "SUCCESS SUCCESS SUCCESS")
            .passwd_field("")
            .entry(&expired("HASH"))
            .arguments("nullok"),
        case("System V ageing", pam("ada").auth(OLD), "AUTH_ERR")
            .passwd_field(&format!("{},z/Yb", crypt("ab")))
            .parts(Both, "System V ageing", &["-SUCCESS"]),
    ]);
    cases.push(case("BSDi", pam("ada").auth(OLD), "SUCCESS").field(&crypt("_J9..salt")).parts(
        Both,
        "BSDi's DES",
        &["-AUTH_ERR"],
    ));
    for near_miss in ["X", "##bob"] {
        cases.push(
            case(near_miss, pam("ada").auth(OLD).account(), "AUTH_ERR SUCCESS")
                .passwd_field(near_miss)
                .entry(&expired("HASH"))
                .differs(Both, "Unknown methods", &["-unknown to libcrypt"]),
        );
    }
    for setting in SETTINGS {
        let script = || pam("ada").auth("wrong").auth(OLD);
        cases.push(case(setting, script(), "AUTH_ERR SUCCESS").field(&crypt(setting)));
    }
    for marker in MARKERS {
        let script = || pam("ada").auth(OLD).account();
        cases.extend([
            case(format!("{marker} in shadow"), script(), "AUTH_ERR ACCT_EXPIRED")
                .entry(&expired(marker))
                .arguments("nullok"),
            case(format!("{marker} in passwd"), script(), "AUTH_ERR SUCCESS")
                .passwd_field(marker)
                .entry(&expired("HASH"))
                .arguments("nullok"),
        ]);
    }
    cases
}
