//! A view of the machine, for this process alone, in which invented accounts exist and nothing
//! that a PAM module writes will last.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{MetadataExt, chown, symlink};
use std::path::{Path, PathBuf};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use yescrypt_core::accounts::ageing;
use yescrypt_core::accounts::shadow::{self, PASSWD, SHADOW};
use yescrypt_core::sys::xattr;
use yescrypt_protocol::SOCKET;

use super::transaction;
use crate::pam::stacks::Stacks;

const NOTHING: Option<&str> = None;
const SCRATCH: &str = "/tmp";
const FIRST_UID: usize = 59_900;

/// Folders in which a change of password replaces files.
const REWRITTEN: [&str; 2] = ["/etc", "/etc/security"];
/// The files that it writes there, which start empty.
const EMPTIED: [&str; 7] = [
    PASSWD,
    SHADOW,
    "/etc/.pwd.lock",
    "/etc/nshadow",
    "/etc/security/opasswd",
    "/etc/security/opasswd.old",
    "/etc/security/nopasswd",
];
/// These lead to the logs, or to services and caches that must not hear of invented accounts.
const HIDDEN: [&str; 5] =
    ["/dev/log", "/run/systemd/journal/socket", "/run/nscd/socket", "/usr/sbin/sss_cache", SOCKET];

/// `accounts` are names with their hashes.
pub fn enter(stacks: &Stacks, accounts: &[(String, String)]) -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    // Without this our mounts would spread to the real system, so a failure must stop the rest.
    mount(NOTHING, "/", NOTHING, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NOTHING)?;
    // A module that we do not know must leave no file behind either.
    transaction::make_all_read_only()?;
    for path in HIDDEN.map(Path::new).into_iter().filter(|path| path.exists()) {
        bind("/dev/null".as_ref(), path)?;
    }
    cover(SCRATCH.as_ref())?;
    invent(accounts)?;
    tally_folders(stacks).iter().filter(|folder| folder.is_dir()).try_for_each(|it| cover(it))
}

fn bind(from: &Path, to: &Path) -> io::Result<()> {
    Ok(mount(Some(from), to, NOTHING, MsFlags::MS_BIND | MsFlags::MS_REC, NOTHING)?)
}

/// Puts an empty folder over `folder`.
fn cover(folder: &Path) -> io::Result<()> {
    let real = File::open(folder)?;
    mount(Some("tmpfs"), folder, Some("tmpfs"), MsFlags::empty(), NOTHING)?;
    imitate(&real, folder)
}

/// Gives `copy` the owner, mode and security label of `real`.
fn imitate(real: &File, copy: &Path) -> io::Result<()> {
    let metadata = real.metadata()?;
    chown(copy, Some(metadata.uid()), Some(metadata.gid()))?;
    // Not every kind of attribute exists on tmpfs.
    let _ = xattr::copy(real, &File::open(copy)?);
    fs::set_permissions(copy, metadata.permissions())
}

/// Makes `copy` a writable folder that shows what `real` holds. A file that is only mounted over
/// could not be replaced.
fn mirror(real: &Path, copy: &Path) -> io::Result<()> {
    fs::create_dir(copy)?;
    imitate(&File::open(real)?, copy)?;
    for entry in fs::read_dir(real)? {
        let entry = entry?;
        match mirror_entry(&entry, &copy.join(entry.file_name())) {
            // It was another program's temporary file.
            Err(error) if error.kind() == io::ErrorKind::NotFound => (),
            other => other?,
        }
    }
    Ok(())
}

fn mirror_entry(entry: &fs::DirEntry, copy: &Path) -> io::Result<()> {
    let (real, kind) = (entry.path(), entry.file_type()?);
    let is_in = |paths: &[&str]| paths.iter().any(|path| real == Path::new(path));
    if is_in(&REWRITTEN) {
        return mirror(&real, copy);
    }
    if is_in(&EMPTIED) {
        File::create(copy)?;
        return imitate(&File::open(real)?, copy);
    }
    if kind.is_symlink() {
        return symlink(fs::read_link(real)?, copy);
    }
    if kind.is_dir() {
        fs::create_dir(copy)?;
    } else {
        File::create(copy)?;
    }
    bind(&real, copy)
}

/// The first megabyte of passwd, which has the system's accounts. More would slow each look-up.
fn start_of_passwd() -> io::Result<Vec<u8>> {
    let (mut file, mut text) = (BufReader::new(File::open(PASSWD)?), Vec::new());
    file.by_ref().take(1 << 20).read_to_end(&mut text)?;
    file.read_until(b'\n', &mut text)?;
    Ok(text)
}

fn invent(accounts: &[(String, String)]) -> io::Result<()> {
    let (mut passwd, mut shadow) = (start_of_passwd()?, Vec::new());
    for ((user, hash), uid) in accounts.iter().zip(FIRST_UID..) {
        let (user, uid) = (user.as_bytes(), uid.to_string());
        let fields = [user, b"x", uid.as_bytes(), uid.as_bytes(), b"", b"/", b"/bin/sh"];
        passwd = shadow::append(&passwd, &fields).to_vec();
        shadow =
            shadow::with_new_password(&shadow, user, hash.as_bytes(), ageing::today()).to_vec();
    }
    let copy = Path::new(SCRATCH).join("etc");
    mirror("/etc".as_ref(), &copy)?;
    fs::write(copy.join("passwd"), passwd)?;
    fs::write(copy.join("shadow"), shadow)?;
    bind(&copy, "/etc".as_ref())
}

/// The folders in which pam_faillock may keep its tallies.
fn tally_folders(stacks: &Stacks) -> Vec<PathBuf> {
    let rules = stacks.naming("pam_faillock.so");
    let mut folders = vec![PathBuf::from("/run/faillock")];
    folders.extend(rules.clone().filter_map(|rule| rule.argument("dir=")).map(PathBuf::from));
    let settings = rules.filter_map(|rule| rule.argument("conf="));
    for file in settings.chain(["/etc/security/faillock.conf"]) {
        let text = fs::read_to_string(file).unwrap_or_default();
        let values =
            text.lines().filter_map(|line| line.split('#').next()?.trim().strip_prefix("dir"));
        folders.extend(values.map(|value| value.trim_start_matches([' ', '\t', '=']).into()));
    }
    folders.sort();
    folders.dedup();
    folders
}
