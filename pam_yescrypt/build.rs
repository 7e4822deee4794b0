//! Link settings.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Rust leaves destructors with the caller's threads, so the code must outlive pam_end.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");

    // We need no headers, only the name libpam.so. To install the package that has it would often
    // upgrade the build machine's PAM, and so rewrite its stacks.
    if let (None, Some(library), Some(out)) =
        (find("libpam.so"), find("libpam.so.0"), env::var_os("OUT_DIR"))
    {
        let _ = std::os::unix::fs::symlink(library, Path::new(&out).join("libpam.so"));
        println!("cargo::rustc-link-search=native={}", out.display());
    }
}

fn find(library: &str) -> Option<PathBuf> {
    let linker = env::var_os("RUSTC_LINKER").unwrap_or("cc".into());
    let output = Command::new(linker).arg(format!("-print-file-name={library}")).output().ok()?;
    Some(PathBuf::from(String::from_utf8(output.stdout).ok()?.trim()))
        .filter(|path| path.is_absolute())
}
