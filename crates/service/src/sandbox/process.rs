//! A sandbox's life: it opens its keys, gives up its privileges, and then answers calls.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;

use nix::unistd::{Gid, Uid, dup2_stderr, dup2_stdout, setgroups, setresgid, setresuid};
use yescrypt_core::sys::sandbox;
use yescrypt_core::{Context, Result};
use yescrypt_rom::wipe_stack;

use super::answers::Server;
use super::channel::{Channel, Report};
use super::keyring::Keyring;
use crate::scheduling::ram::{LINGER, STALE};
use crate::seeds::opener::Opener;

/// The uid and gid of a sandbox. Debian reserves this id and systemd never hands it out, so no
/// other process can signal a sandbox. Applications themselves often run as `nobody`.
pub const ID: u32 = 65530;

/// What a sandbox may call beyond what hashing needs: reading its channel, and making salts.
const SYSTEM_CALLS: [libc::c_long; 3] = [libc::SYS_recvfrom, libc::SYS_ppoll, libc::SYS_getrandom];

/// Standard input is the channel to the service, and standard output leads to the opener.
pub fn run() -> io::Result<()> {
    let channel = Channel(io::stdin().as_fd().try_clone_to_owned()?.into());
    let keys = channel.receive_keys()?;
    Opener::inherited()?.install();
    let keyring = Keyring::open(&keys);
    wipe_stack();
    // This closes the ways to the opener and to the service's own standard error.
    Opener::uninstall();
    dup2_stdout(&channel.0)?;
    dup2_stderr(&channel.0)?;
    if let Err(why) = confine() {
        return channel.send_report(&Report::Failed(why.to_string()));
    }
    channel.send_report(&Report::Ready)?;

    let mut server = Server::new(&keyring, &channel);
    loop {
        let served = server.serve_next();
        wipe_stack();
        match served {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            other => other?,
        }
        if server.ram.is_unwiped_after(STALE) || !channel.is_readable_within(LINGER) {
            server.ram.wipe();
        }
    }
}

/// Gives up root, and every system call that could reach a file, a segment or another process.
pub fn confine() -> Result<()> {
    let (uid, gid) = (Uid::from_raw(ID), Gid::from_raw(ID));
    let dropped = setgroups(&[]).and(setresgid(gid, gid, gid)).and(setresuid(uid, uid, uid));
    dropped.context(format_args!("cannot become uid {ID}")).map_err(|why| {
        why.cure("give yescryptd CAP_SETUID and CAP_SETGID, and in a container, map that id")
    })?;
    sandbox::enter(&SYSTEM_CALLS).context("cannot enter a seccomp filter")
}
