//! The commands that the manual prints.

use crate::shell::read;

/// Each `sh` block of a page, after the heading that it stands under.
pub fn blocks(page: &str) -> Vec<(&str, &str)> {
    let (mut heading, mut blocks) = ("", Vec::new());
    let mut parts = page.split("```");
    while let (Some(prose), Some(block)) = (parts.next(), parts.next()) {
        let last = prose.lines().rfind(|line| line.starts_with('#'));
        heading = last.map_or(heading, |line| line.trim_start_matches(['#', ' ']));
        blocks.extend(block.strip_prefix("sh\n").map(|script| (heading, script)));
    }
    blocks
}

/// The `sh` blocks under one heading of a page's text, as a script.
#[track_caller]
pub fn commands_in(page: &str, heading: &str) -> String {
    let chosen = blocks(page).into_iter().filter(|(other, _)| *other == heading);
    let script: String = chosen.map(|(_, script)| script).collect();
    assert!(!script.is_empty(), "the page has no commands under {heading}");
    script
}

/// The same, from an installed page. The Debian package has a folder of its own for those.
#[track_caller]
pub fn commands(page: &str, heading: &str) -> String {
    let paths = ["pam_yescrypt", "libpam-yescrypt"].map(|it| format!("/usr/share/doc/{it}/{page}"));
    let path = paths.iter().find(|path| std::path::Path::new(path).exists());
    commands_in(&read(path.expect("the page is installed")), heading)
}
