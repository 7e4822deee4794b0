//! The manual as a whole. These tests read the source tree, and need no host.

use std::fs;
use std::path::{Path, PathBuf};

use system_tests::manual::blocks;

fn top() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The path and text of each file in a folder whose name has this ending.
fn files(folder: &str, ending: &str) -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir(top().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|found| found == ending));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    [files(".", "md"), files("docs", "md")].concat()
}

#[test]
fn a_test_names_each_heading_that_has_commands() {
    let tests = [
        files("tests", "sh"),
        files("tests/system/tests/host", "rs"),
        files("tests/vm/guest", "sh"),
        files("tests/vm/scenarios", "sh"),
    ]
    .concat();
    let mut untested = Vec::new();
    for (path, text) in pages() {
        let page = path.file_name().unwrap().to_str().unwrap();
        for (heading, _) in blocks(&text) {
            let quoted = [format!("\"{heading}\""), format!("'{heading}'")];
            let names_it =
                |test: &str| test.contains(page) && quoted.iter().any(|it| test.contains(it));
            if !tests.iter().any(|(_, test)| names_it(test)) {
                untested.push(format!("{page}: {heading}"));
            }
        }
    }
    assert!(untested.is_empty(), "no test runs these: {untested:#?}");
}

/// The name by which a link reaches a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
    words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}

#[test]
fn each_link_leads_somewhere() {
    let mut broken = Vec::new();
    for (path, text) in pages() {
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let target_text = fs::read_to_string(&target).unwrap_or_default();
            let mut headings = target_text.lines().filter(|line| line.starts_with('#'));
            if !target.exists() || !wanted.is_empty() && !headings.any(|it| anchor(it) == wanted) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
