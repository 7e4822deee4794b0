//! What pam_unix would be allowed on Debian.
//!
//! Hardening tools take `nullok` out of pam_unix's profiles, and do not know of ours.

use std::{fs, io};

const FOLDER: &str = "/usr/share/pam-configs";

/// Whether pam_unix has `nullok` wherever a profile authenticates with it. In doubt, no.
pub fn have_nullok() -> bool {
    verdicts().is_ok_and(|verdicts| !verdicts.is_empty() && !verdicts.contains(&false))
}

/// For each auth rule that names pam_unix, whether it has `nullok`.
fn verdicts() -> io::Result<Vec<bool>> {
    let mut verdicts = Vec::new();
    for entry in fs::read_dir(FOLDER)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // pam-auth-update skips editors' copies too.
        if name.ends_with('~') || name.starts_with('#') || !path.is_file() {
            continue;
        }
        let mut is_auth = false;
        for line in String::from_utf8_lossy(&fs::read(&path)?).lines() {
            let rule = line.split('#').next().unwrap_or_default();
            if line.starts_with(|c: char| !c.is_whitespace()) {
                is_auth = line.starts_with("Auth");
            } else if is_auth && let Some((_, arguments)) = rule.split_once("pam_unix.so") {
                verdicts.push(arguments.split_whitespace().any(|it| it.starts_with("nullok")));
            }
        }
    }
    Ok(verdicts)
}
