//! One table of cases, run against the system's pam_unix and against our module, both through the
//! helper and through `yescryptd`. All that can be observed must be the same, or be a listed
//! difference.

mod account;
mod auth;
mod odd;
mod password;
mod session;

use std::os::unix::fs::MetadataExt;

use system_tests::host::suite;
use yescrypt_core::accounts::ageing::today;

use crate::prelude::*;

const UID: u32 = 2000;
const OLD: &str = PASSWORD;
const NEW: &str = "battery staple";
const OPASSWD: &str = "/etc/security/opasswd";
const DOCUMENT: &str = include_str!("../../../../../docs/pam-unix.md");

/// Where pam_unix does something else.
#[derive(Clone, Copy, PartialEq)]
enum On {
    Both,
    Debian12,
    Debian13,
}

#[derive(Clone)]
struct Difference {
    on: On,
    /// Its row in docs/pam-unix.md.
    row: &'static str,
    /// What only we do, or after a `-`, what only pam_unix does.
    marks: Vec<String>,
    /// Whether the two then go separate ways. Otherwise all lines but the marked ones must agree.
    parting: bool,
}

#[derive(Clone)]
struct Case {
    name: String,
    /// The codes that our module must give.
    codes: String,
    script: Script,
    /// The service's rules, with `@` for the module.
    rules: String,
    passwd: String,
    /// The entry of `ada`, without her name.
    shadow: Option<String>,
    /// Shell commands that prepare anything else.
    before: String,
    environment: &'static str,
    differences: Vec<Difference>,
}

/// `HASH` stands for a cheap hash of the old password.
fn case(name: impl ToString, script: Script, codes: &str) -> Case {
    let (name, codes, shadow) = (name.to_string(), codes.into(), None);
    let blank = Case {
        name,
        codes,
        script,
        rules: String::new(),
        passwd: "x".into(),
        shadow,
        before: String::new(),
        environment: "",
        differences: Vec::new(),
    };
    blank.field("HASH").arguments("")
}

impl Case {
    /// The module's arguments. The password stack also gets `yescrypt`, as in every stock stack.
    fn arguments(self, arguments: &str) -> Self {
        let rules = [
            "auth required @",
            "account required @",
            "session required @",
            "password required @ yescrypt",
        ];
        self.rules(&rules.map(|rule| format!("{rule} {arguments}\n")).concat())
    }

    fn rules(self, rules: &str) -> Self {
        Self { rules: rules.into(), ..self }
    }

    fn entry(self, entry: &str) -> Self {
        Self { shadow: Some(entry.into()), ..self }
    }

    fn field(self, field: &str) -> Self {
        self.entry(&format!("{field}:{}:0:99999:7:::", today() - 10))
    }

    /// A password so many days old, followed by min, max, warn, inactive and expire.
    fn aged(self, days: i64, rest: &str) -> Self {
        self.entry(&format!("HASH:{}:{rest}:", today() as i64 - days))
    }

    fn no_shadow_entry(self) -> Self {
        Self { shadow: None, ..self }
    }

    fn passwd_field(self, field: &str) -> Self {
        Self { passwd: field.into(), ..self }
    }

    fn before(self, commands: &str) -> Self {
        Self { before: commands.into(), ..self }
    }

    fn in_german(self) -> Self {
        Self {
            environment: "LC_ALL=de_DE.UTF-8",
            script: host("locale").then(&self.script.steps()),
            ..self
        }
    }

    fn differs(mut self, on: On, row: &'static str, marks: &[&str]) -> Self {
        assert!(DOCUMENT.contains(&format!("| {row} |")), "docs/pam-unix.md does not list {row:?}");
        self.differences.push(Difference {
            on,
            row,
            marks: marks.iter().map(ToString::to_string).collect(),
            parting: false,
        });
        self
    }

    fn parts(self, on: On, row: &'static str, marks: &[&str]) -> Self {
        let mut case = self.differs(on, row, marks);
        case.differences.last_mut().unwrap().parting = true;
        case
    }
}

fn as_ada() -> Script {
    host(&format!("user {UID}")).pam("ada")
}

/// As `passwd` is: started by ada, and setuid root.
fn in_passwd() -> Script {
    host(&format!("uid {UID} 0")).pam("ada")
}

struct Bench {
    originals: Vec<(&'static str, String)>,
    hash: String,
}

impl Bench {
    fn new() -> Self {
        add_account("bob", &cheap_hash());
        let originals =
            ["/etc/passwd", "/etc/shadow", "/etc/login.defs"].map(|path| (path, read(path))).into();
        Self { originals, hash: cheap_hash() }
    }

    /// A hash as its cost and the password that it has, since salts differ.
    fn normal(&self, field: &str) -> String {
        let Some(rest) = field.strip_prefix('$').filter(|_| field != self.hash) else {
            return field.replace(&self.hash, "HASH");
        };
        let matches = |password: &&str| {
            yescrypt_core::sys::crypt::hash(password.as_bytes(), field.as_bytes())
                .is_some_and(|hash| *hash == field.as_bytes())
        };
        let kind = if rest.starts_with("y$") { &rest[..5] } else { &rest[..1] };
        format!("<{kind} of {:?}>", [NEW, OLD].into_iter().find(matches))
    }

    fn observe(&self, case: &Case, module: &str) -> Vec<String> {
        self.originals.iter().for_each(|(path, text)| write(path, text));
        write(OPASSWD, "");
        append(
            "/etc/passwd",
            &format!("ada:{}:{UID}:{UID}::/:/bin/sh", case.passwd.replace("HASH", &self.hash)),
        );
        case.shadow.iter().for_each(|entry| {
            append("/etc/shadow", &format!("ada:{}", entry.replace("HASH", &self.hash)))
        });
        write("/etc/pam.d/test", case.rules.replace('@', &format!("{module}.so")));
        let _ = std::fs::remove_dir_all("/run/yescrypt-guesses");
        if !case.before.is_empty() {
            sh(&case.before.replace("HASH", &self.hash));
        }
        log::take();

        let mut seen = case.script.run_under(&format!("exec env {}", case.environment));
        // The helpers log under their own names, and in their own words.
        let logged = log::take()
            .into_iter()
            .filter(|line| line.contains(" pam-driver: ") && !line.contains("setuid failed"));
        seen.extend(logged.map(|line| {
            format!(
                "log: {}",
                line.replace(module, "MODULE")
                    .replace("pam_unix", "MODULE")
                    .replace(" pam-driver:", "")
            )
        }));
        // pam_unix logs a change once for each file that it writes.
        seen.dedup_by(|a, b| a == b && a.contains("password changed for"));
        for path in ["/etc/passwd", "/etc/shadow", OPASSWD] {
            let Ok(file) = std::fs::metadata(path) else { continue };
            seen.push(format!("{path}: {}:{} {:o}", file.uid(), file.gid(), file.mode()));
            let original = self
                .originals
                .iter()
                .find(|(known, _)| *known == path)
                .map_or("", |(_, text)| text);
            let normal = |line: &str| {
                line.split([':', ',']).map(|field| self.normal(field)).collect::<Vec<_>>().join(":")
            };
            seen.extend(
                read(path)
                    .replacen(original, "", 1)
                    .lines()
                    .map(|line| format!("{path}: {}", normal(line))),
            );
        }
        seen
    }

    fn judge(&self, case: &Case) -> Result<(), String> {
        let (theirs, ours) = (self.observe(case, "pam_unix"), self.observe(case, "pam_yescrypt"));
        let served = {
            let _service = Background::service("");
            self.observe(case, "pam_yescrypt")
        };
        let fail = |why: &str, other: &[String]| {
            Err(format!("{}: {why}\nours: {ours:#?}\nother: {other:#?}", case.name))
        };
        let here = if suite() == "bookworm" { On::Debian12 } else { On::Debian13 };
        let listed: Vec<_> = case
            .differences
            .iter()
            .filter(|difference| [On::Both, here].contains(&difference.on))
            .collect();
        let has = |lines: &[String], mark: &str| lines.iter().any(|line| line.contains(mark));
        let shows = |mark: &String| match mark.strip_prefix('-') {
            Some(mark) => has(&theirs, mark) && !has(&ours, mark),
            None => has(&ours, mark) && !has(&theirs, mark),
        };
        let marks = || listed.iter().flat_map(|difference| &difference.marks);
        let unmarked = |lines: &[String]| -> Vec<String> {
            let is_marked =
                |line: &&String| marks().any(|mark| line.contains(mark.trim_start_matches('-')));
            lines.iter().filter(|line| !is_marked(line)).cloned().collect()
        };
        if codes(&ours) != case.codes {
            fail(&format!("wanted {}", case.codes), &theirs)
        } else if served != ours {
            fail("yescryptd differs from the helper", &served)
        } else if let Some(absent) =
            listed.iter().find(|difference| !difference.marks.iter().all(shows))
        {
            fail(&format!("the difference {:?} does not show", absent.row), &theirs)
        } else if !listed.iter().any(|difference| difference.parting)
            && unmarked(&theirs) != unmarked(&ours)
        {
            fail("pam_unix differs", &theirs)
        } else {
            Ok(())
        }
    }
}

fn run(cases: Vec<Case>) {
    let bench = Bench::new();
    let failures: Vec<String> = cases.iter().filter_map(|case| bench.judge(case).err()).collect();
    assert!(
        failures.is_empty(),
        "{}\n{} of {} cases failed",
        failures.join("\n\n"),
        failures.len(),
        cases.len()
    );
    println!("{} cases", cases.len());
}

#[test]
fn auth_stack() {
    BOTH_DEBIANS.run(|| run(auth::cases()));
}

#[test]
fn account_stack() {
    BOTH_DEBIANS.run(|| run(account::cases()));
}

#[test]
fn password_stack() {
    BOTH_DEBIANS.run(|| run(password::cases()));
}

#[test]
fn session_stack_and_arguments() {
    BOTH_DEBIANS.run(|| run(session::cases()));
}

#[test]
fn odd_accounts() {
    BOTH_DEBIANS.run(|| run(odd::cases()));
}
