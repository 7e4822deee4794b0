//! The listening sockets, and who is at the other end of a connection.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{getsockopt, sockopt};
use yescrypt_client::SOCKET as VARLINK;
use yescrypt_core::requests::caller::Caller;
use yescrypt_core::sys::checked;
use yescrypt_core::{Context, Result, fault};
use yescrypt_protocol::SOCKET;

const CONNECTIONS: usize = 1024;
const SO_PASSRIGHTS: libc::c_int = 83;

pub struct Listeners {
    pub logins: UnixListener,
    /// `None` unless its socket unit is on.
    pub applications: Option<UnixListener>,
}

/// Takes the sockets from systemd, or else makes them. Call it before opening anything.
pub fn listen() -> Result<Listeners> {
    let variable = |name: &str| std::env::var(name).ok()?.parse::<u32>().ok();
    let is_ours = variable("LISTEN_PID") == Some(std::process::id());
    let passed = variable("LISTEN_FDS").filter(|_| is_ours).unwrap_or(0).min(2);
    let (mut logins, mut applications) = (None, None);
    for descriptor in (3..).take(passed as usize) {
        // SAFETY: by systemd's protocol, these descriptors are open and ours alone.
        let listener = unsafe { UnixListener::from_raw_fd(descriptor) };
        let address = listener.local_addr().context("cannot use a socket from systemd")?;
        if address.as_pathname() == Some(Path::new(VARLINK)) {
            applications = Some(listener);
        } else {
            logins = Some(listener);
        }
    }
    if logins.is_none() && UnixStream::connect(SOCKET).is_ok() {
        let fault = fault!(Busy, "something already serves {SOCKET}");
        return Err(fault.cure("stop yescryptd.socket first"));
    }
    let make = |path: &str| bind(path).context(format_args!("cannot make {path}"));
    if passed == 0 {
        applications = Some(make(VARLINK)?);
    }
    let logins = ready(logins.map_or_else(|| make(SOCKET), Ok)?)?;
    Ok(Listeners { logins, applications: applications.map(ready).transpose()? })
}

fn ready(listener: UnixListener) -> Result<UnixListener> {
    // Closing a descriptor that a client passed could block us. Linux 6.16 can refuse them.
    // SAFETY: the option is one integer, which outlives the call.
    unsafe {
        let off: *const libc::c_int = &0;
        libc::setsockopt(listener.as_raw_fd(), libc::SOL_SOCKET, SO_PASSRIGHTS, off.cast(), 4)
    };
    listener.set_nonblocking(true).context("cannot use the socket")?;
    Ok(listener)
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

/// How many requests a queue may hold. Each has a socket, and may have a ROM's checksums open.
pub fn connections_allowed() -> usize {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((1024, 1024));
    let limit = setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard);
    CONNECTIONS.min(usize::try_from(limit / 10).unwrap_or(CONNECTIONS))
}

/// The ids that the peer had when it connected. This holds only for a connection that we accepted.
pub fn caller(stream: &UnixStream) -> io::Result<Caller> {
    let peer = getsockopt(stream, sockopt::PeerCredentials)?;
    let mut groups = vec![0u32; 64];
    loop {
        let mut bytes = size_of_val(&groups[..]) as libc::socklen_t;
        // SAFETY: `groups` has `bytes` writable bytes.
        let status = checked(unsafe {
            libc::getsockopt(
                stream.as_raw_fd(),
                libc::SOL_SOCKET,
                libc::SO_PEERGROUPS,
                groups.as_mut_ptr().cast(),
                &mut bytes,
            )
        });
        match status {
            Err(error) if error.raw_os_error() == Some(libc::ERANGE) => {
                groups.resize(bytes as usize / 4, 0)
            }
            status => {
                // Before Linux 4.13 there is no such option, and only the effective group counts.
                groups.truncate(status.map_or(0, |_| bytes as usize / 4));
                groups.push(peer.gid());
                return Ok(Caller { uid: peer.uid(), groups });
            }
        }
    }
}
