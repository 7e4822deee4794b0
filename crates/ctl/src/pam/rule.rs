//! One PAM rule: how it is parsed, and what its control means for pam_faillock.

use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq)]
pub enum Module {
    Unix,
    Yescrypt,
}

impl Module {
    pub fn file(self) -> &'static str {
        match self {
            Self::Unix => "pam_unix.so",
            Self::Yescrypt => "pam_yescrypt.so",
        }
    }

    pub fn other(self) -> Self {
        if self == Self::Unix { Self::Yescrypt } else { Self::Unix }
    }
}

/// Modules that take no part in deciding whether a password is right.
const BYSTANDERS: [&str; 12] = [
    "pam_cap.so",
    "pam_deny.so",
    "pam_echo.so",
    "pam_env.so",
    "pam_faildelay.so",
    "pam_faillock.so",
    "pam_gnome_keyring.so",
    "pam_localuser.so",
    "pam_permit.so",
    "pam_succeed_if.so",
    "pam_usertype.so",
    "pam_warn.so",
];

/// Whether pam_faillock blames the user when a rule fails because a ROM or key is missing.
#[derive(Clone, Copy, PartialEq)]
pub enum Tally {
    Spared,
    /// The user is blamed. The stack could safely end at that rule instead.
    Counted,
    /// The user is blamed. The stack must go on, because a later module may let someone in.
    CountedAfterOthers,
}

/// One rule of a stack.
#[derive(PartialEq)]
pub struct Rule {
    pub file: PathBuf,
    /// The number of the line that names the module. A rule may go on over several.
    pub line: usize,
    /// That line, as it is written.
    pub text: String,
    /// `auth`, `account`, `password` or `session`; or `@include`.
    pub stack: String,
    pub control: String,
    /// The module, or the included service, as it is written.
    pub path: String,
    /// Its file name.
    pub module: String,
    pub arguments: Vec<String>,
    pub tally: Tally,
}

/// The first word of `text`, where brackets hold a word together, and the rest.
fn word(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start();
    let end = match text.starts_with('[') {
        true => text.find(']').map(|at| at + 1),
        false => text.find(char::is_whitespace),
    };
    (!text.is_empty()).then(|| text.split_at(end.unwrap_or(text.len())))
}

/// `lines` are the numbered lines of one rule.
fn parse_one(file: &Path, lines: &[(&str, usize)]) -> Option<Rule> {
    let parts = lines.iter().map(|(line, _)| uncommented(line).trim_end_matches('\\'));
    let joined = parts.collect::<Vec<_>>().join(" ");
    let (stack, rest) = word(&joined)?;
    let (control, rest) = if stack == "@include" { ("include", rest) } else { word(rest)? };
    let (path, rest) = word(rest)?;
    let (text, line) = lines.iter().find(|(line, _)| uncommented(line).contains(path))?;
    let arguments = std::iter::successors(word(rest), |(_, rest)| word(rest));
    Some(Rule {
        file: file.into(),
        line: *line,
        text: text.trim().into(),
        stack: stack.trim_start_matches('-').to_ascii_lowercase(),
        control: control.into(),
        path: path.into(),
        module: path.rsplit('/').next().unwrap_or(path).into(),
        arguments: arguments.map(|(word, _)| word.trim_matches(['[', ']']).into()).collect(),
        tally: Tally::Spared,
    })
}

pub fn uncommented(line: &str) -> &str {
    line.split('#').next().unwrap_or_default().trim()
}

pub fn parse(file: &Path, text: &str) -> Vec<Rule> {
    let lines: Vec<(&str, usize)> = text.lines().zip(1..).collect();
    let groups = lines.split_inclusive(|(line, _)| !uncommented(line).ends_with('\\'));
    let mut rules: Vec<Rule> = groups.filter_map(|lines| parse_one(file, lines)).collect();
    for at in 0..rules.len() {
        rules[at].tally = tally(&rules[..at], &rules[at], &rules[at + 1..]);
    }
    rules
}

fn tally(earlier: &[Rule], rule: &Rule, later: &[Rule]) -> Tally {
    let later: Vec<&Rule> = later.iter().filter(|rule| rule.stack == "auth").collect();
    let counts = |rule: &&Rule| rule.module == "pam_faillock.so" && rule.has("authfail");
    let Some(counter) = later.iter().position(counts) else { return Tally::Spared };
    if rule.stack != "auth" || ends_at_host_fault(&rule.control) {
        return Tally::Spared;
    }
    let only_local = earlier.last().is_some_and(|guard| guard.module == "pam_localuser.so");
    if only_local || later[..counter].iter().all(|rule| rule.is_bystander()) {
        return Tally::Counted;
    }
    Tally::CountedAfterOthers
}

impl Rule {
    pub fn checks_passwords(&self) -> bool {
        self.stack == "auth" || self.stack == "password"
    }

    pub fn is(&self, module: Module) -> bool {
        self.module == module.file()
    }

    pub fn is_bystander(&self) -> bool {
        BYSTANDERS.contains(&self.module.as_str())
    }

    /// Whether the rule's file, with its links followed, lies in `folder`.
    pub fn is_from(&self, folder: &str) -> bool {
        self.file.canonicalize().is_ok_and(|real| real.starts_with(folder))
    }

    pub fn is_include(&self) -> bool {
        ["include", "substack"].iter().any(|word| self.control.eq_ignore_ascii_case(word))
    }

    /// The rest of the first argument that starts with `prefix`.
    pub fn argument(&self, prefix: &str) -> Option<&str> {
        self.arguments.iter().find_map(|argument| argument.strip_prefix(prefix))
    }

    pub fn number(&self, prefix: &str) -> Option<u32> {
        self.argument(prefix)?.parse().ok()
    }

    pub fn has(&self, prefix: &str) -> bool {
        self.argument(prefix).is_some()
    }
}

/// The action that ends a stack when a ROM or key is missing.
const END: &str = "authinfo_unavail=die";

/// Each control keyword, and its long form with [`END`] added.
const KEYWORDS: [(&str, &str); 3] = [
    ("sufficient", "[success=done new_authtok_reqd=done authinfo_unavail=die default=ignore]"),
    ("required", "[success=ok new_authtok_reqd=ok ignore=ignore authinfo_unavail=die default=bad]"),
    ("optional", "[success=ok new_authtok_reqd=ok authinfo_unavail=die default=ignore]"),
];

fn ends_at_host_fault(control: &str) -> bool {
    let action = |code: &str| {
        control.trim_matches(['[', ']']).split_whitespace().find_map(|pair| pair.strip_prefix(code))
    };
    control.eq_ignore_ascii_case("requisite")
        || action("authinfo_unavail=").or(action("default=")) == Some("die")
}

/// Makes `control` end the stack before pam_faillock counts a missing ROM as a failure.
pub fn sparing(control: &str) -> String {
    if let Some((_, long)) = KEYWORDS.iter().find(|(word, _)| word.eq_ignore_ascii_case(control)) {
        return (*long).into();
    }
    // The last mention of a code counts.
    format!("{} {END}]", control.trim_end_matches(']'))
}

/// Takes what [`sparing`] added out of a line.
pub fn without_sparing(line: &str) -> String {
    let line = KEYWORDS.iter().fold(line.to_owned(), |line, (word, long)| line.replace(long, word));
    line.replace(&format!(" {END}]"), "]")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_continued_rule_is_found_at_the_line_of_its_module() {
        let text = "# one\n-AUTH [success=1 \\\n default=bad]/lib/pam_unix.so \\\n [a b] c # d\n";
        let [rule] = &parse("x".as_ref(), text)[..] else { panic!("not one rule") };
        assert_eq!((rule.line, &*rule.stack, &*rule.module), (3, "auth", "pam_unix.so"));
        assert_eq!(rule.arguments, ["a b", "c"]);
    }
}
