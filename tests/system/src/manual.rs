//! The commands that the manual prints.

use crate::shell::read;

/// The `sh` blocks under one heading of an installed page, as a script.
#[track_caller]
pub fn commands(page: &str, heading: &str) -> String {
    let text = read(&format!("/usr/share/doc/pam_yescrypt/{page}"));
    let (_, rest) = text.split_once(&format!("## {heading}\n")).expect("no such heading");
    let section = rest.split("\n##").next().unwrap();
    let script: String = section.split("```").filter_map(|it| it.strip_prefix("sh\n")).collect();
    assert!(!script.is_empty(), "{page} has no commands under {heading}");
    script
}
