//! A rule's control, with and without an end to the stack where the host is at fault.

const END: &str = "authinfo_unavail=die";

/// Each keyword, and the same with [`END`].
const KEYWORDS: [(&str, &str); 3] = [
    ("sufficient", "[success=done new_authtok_reqd=done authinfo_unavail=die default=ignore]"),
    ("required", "[success=ok new_authtok_reqd=ok ignore=ignore authinfo_unavail=die default=bad]"),
    ("optional", "[success=ok new_authtok_reqd=ok authinfo_unavail=die default=ignore]"),
];

pub fn ends_at_host_fault(control: &str) -> bool {
    let action = |code: &str| {
        control.trim_matches(['[', ']']).split_whitespace().find_map(|pair| pair.strip_prefix(code))
    };
    control.eq_ignore_ascii_case("requisite")
        || action("authinfo_unavail=").or(action("default=")) == Some("die")
}

/// `control`, made to end the stack before pam_faillock counts a missing ROM as a failure.
pub fn sparing(control: &str) -> String {
    if let Some((_, long)) = KEYWORDS.iter().find(|(word, _)| word.eq_ignore_ascii_case(control)) {
        return (*long).into();
    }
    // The last mention of a code counts.
    format!("{} {END}]", control.trim_end_matches(']'))
}

/// `line` without what [`sparing`] added.
pub fn plain(line: &str) -> String {
    let line = KEYWORDS.iter().fold(line.to_owned(), |line, (word, long)| line.replace(long, word));
    line.replace(&format!(" {END}]"), "]")
}
