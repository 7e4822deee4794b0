//! Link settings.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // slapd's threads hold our destructors, and it has no way to take a scheme back.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
