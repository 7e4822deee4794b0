//! Proving the real PAM stacks with an account that exists only in a private mount namespace.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use yescrypt_host::accounts::ageing;
use yescrypt_host::accounts::shadow::{self, PASSWD, SHADOW};
use yescrypt_host::policy::{Policy, Scheme};
use yescrypt_host::{Context, Result, fault, sys};
use yescrypt_rom::{Hasher, Params, to_hex};

use super::stacks::Module;
use super::transaction;
use crate::host::process::need_root;
use crate::ui::{Steps, note};

const USER: &str = "yescryptctl-proof";
const FOLDER_FOR_FILES: &str = "/tmp";
const NOBODY: &str = "yescryptctl-unknown";

/// Pairs of auth and account services: the shared stacks of Debian, and of Fedora and Arch.
const SHARED: [(&str, &str); 3] = [
    ("common-auth", "common-account"),
    ("system-auth", "system-auth"),
    ("password-auth", "password-auth"),
];

/// Runs [`prove_here`] in a process of its own, which keeps its mounts and PAM modules to itself.
pub fn prove(module: Module, force: bool) -> Result<()> {
    let mut command = Command::new("/proc/self/exe");
    command
        .arg("prove")
        .args((module == Module::Unix).then_some("--portable"))
        .args(force.then_some("--force"));
    let output = command.output().context("cannot run the proof")?;
    let said = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        return Err(fault!(
            System,
            "the proof failed ({}): {}",
            output.status,
            said.trim().trim_start_matches("yescryptctl: ")
        ));
    }
    said.lines().for_each(|line| note!("{line}"));
    Ok(())
}

pub fn prove_here(portable: bool, force: bool) -> Result<()> {
    need_root()?;
    let mut password = String::new();
    to_hex(&sys::random::<16>()?[..], &mut password);

    let policy = Policy::read();
    let scheme = match portable {
        true => Scheme { params: Params::for_cost(1)?, rom: None, key: None },
        false => policy.scheme_for(None, None)?,
    };
    let hash = policy.prepare_new(&scheme)?.hash(&mut Hasher::new(), password.as_bytes())?;
    let invented = invent_account(&hash.to_string());
    if let Err(why) = &invented {
        note!(
            "Warning: no right password can be tried without a mount namespace ({why}). Try one \
             before you log out."
        );
    }

    let exists = |service: &str| Path::new("/etc/pam.d").join(service).exists();
    let shared: Vec<_> = SHARED.into_iter().filter(|(auth, _)| exists(auth)).collect();
    for (auth, account) in if shared.is_empty() { vec![("login", "login")] } else { shared } {
        // The right one first, before pam_faillock has anything to count.
        let right = || {
            transaction::run(auth, USER, Some(&password))
                .and_then(|()| transaction::run(account, USER, None))
        };
        if let Some(why) = invented.as_ref().ok().and_then(|()| right().err()) {
            let steps = Steps { dry_run: false, force };
            steps.refuse(format_args!(
                "{auth} refuses a right password: {why}; the system log has the cause"
            ))?;
        }
        let known = if invented.is_ok() { USER } else { "root" };
        for (user, typed, what) in
            [(known, &password[1..], "a wrong password"), (NOBODY, &password, "an unknown user")]
        {
            if transaction::run(auth, user, Some(typed)).is_ok() {
                return Err(fault!(System, "{auth} lets in {what}"));
            }
        }
    }
    Ok(())
}

/// Mounts a passwd and a shadow that have the account over the real ones, for this process alone.
fn invent_account(hash: &str) -> std::io::Result<()> {
    const NOTHING: Option<&str> = None;
    unshare(CloneFlags::CLONE_NEWNS)?;
    leave_shared_mounts()?;
    // Hide nscd, which would not know the account, and keep failure tallies off the real disk.
    for folder in [FOLDER_FOR_FILES, "/run/nscd", "/run/faillock"]
        .into_iter()
        .filter(|folder| Path::new(folder).is_dir())
    {
        mount(Some("tmpfs"), folder, Some("tmpfs"), MsFlags::empty(), Some("mode=755"))?;
    }
    let user = USER.as_bytes();
    let passwd = shadow::append(
        &fs::read(PASSWD)?,
        &[user, b"x", b"59999", b"59999", b"", b"/", b"/bin/sh"],
    );
    let shadow = shadow::with_new_password(b"", user, hash.as_bytes(), ageing::today());
    for (real, text, steps) in [(SHADOW, shadow, 0o600), (PASSWD, passwd, 0o644)] {
        let copy = Path::new(FOLDER_FOR_FILES).join(real.replace('/', "-"));
        fs::write(&copy, text)?;
        fs::set_permissions(&copy, Permissions::from_mode(steps))?;
        mount(Some(&copy), real, NOTHING, MsFlags::MS_BIND, NOTHING)?;
    }
    Ok(())
}

/// Without this our mounts would spread to the real system, so a failure must stop the rest.
fn leave_shared_mounts() -> nix::Result<()> {
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)
}
