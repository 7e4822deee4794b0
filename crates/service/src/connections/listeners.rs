//! The listening sockets.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::socket::{setsockopt, sockopt};
use yescrypt_client::SOCKET as VARLINK;
use yescrypt_core::{Context, Result, fault};
use yescrypt_protocol::SOCKET;

use super::connection::Protocol;

const SO_PASSRIGHTS: libc::c_int = 83;

pub struct Listener {
    pub socket: UnixListener,
    pub protocol: Protocol,
}

/// Takes the sockets from systemd, or else makes them. Call it before opening anything. Under
/// systemd, the Varlink socket is there only if its unit is on.
pub fn listen() -> Result<Vec<Listener>> {
    let mut listeners = from_systemd()?;
    if !listeners.iter().any(|listener| listener.protocol == Protocol::Login) {
        if UnixStream::connect(SOCKET).is_ok() {
            let fault = fault!(Busy, "something already serves {SOCKET}");
            return Err(fault.cure("stop yescryptd.socket first"));
        }
        let make = |path: &str| bind(path).context(format_args!("cannot make {path}"));
        if listeners.is_empty() {
            listeners.push(Listener { socket: make(VARLINK)?, protocol: Protocol::Varlink });
        }
        listeners.push(Listener { socket: make(SOCKET)?, protocol: Protocol::Login });
    }
    for listener in &listeners {
        set_options(&listener.socket).context("cannot use a listening socket")?;
    }
    Ok(listeners)
}

fn from_systemd() -> Result<Vec<Listener>> {
    let variable = |name: &str| std::env::var(name).ok()?.parse::<u32>().ok();
    let is_ours = variable("LISTEN_PID") == Some(std::process::id());
    let passed = variable("LISTEN_FDS").filter(|_| is_ours).unwrap_or(0).min(2);
    let mut listeners = Vec::new();
    for descriptor in (3..).take(passed as usize) {
        // SAFETY: by systemd's protocol, these descriptors are open and ours alone.
        let socket = unsafe { UnixListener::from_raw_fd(descriptor) };
        let address = socket.local_addr().context("cannot use a socket from systemd")?;
        let is_varlink = address.as_pathname() == Some(Path::new(VARLINK));
        let protocol = if is_varlink { Protocol::Varlink } else { Protocol::Login };
        listeners.push(Listener { socket, protocol });
    }
    Ok(listeners)
}

fn bind(path: &str) -> io::Result<UnixListener> {
    let folder = Path::new(path).parent().unwrap_or(Path::new("/"));
    fs::create_dir_all(folder)?;
    fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    Ok(listener)
}

fn set_options(listener: &UnixListener) -> io::Result<()> {
    // From Linux 6.16 on, the kernel can refuse the descriptors that a client passes.
    // SAFETY: the option is one integer, which outlives the call.
    unsafe {
        let off: *const libc::c_int = &0;
        libc::setsockopt(listener.as_raw_fd(), libc::SOL_SOCKET, SO_PASSRIGHTS, off.cast(), 4)
    };
    // Connections inherit this, so a message has its sender's ids whenever it was sent.
    setsockopt(listener, sockopt::PassCred, &true)?;
    fcntl(listener, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    listener.set_nonblocking(true)
}
