//! The listening socket, and who is at the other end of a connection.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{getsockopt, sockopt};
use yescrypt_host::requests::caller::Caller;
use yescrypt_host::sys::checked;
use yescrypt_host::{Context, Result, fault};
use yescrypt_protocol::SOCKET;

const CONNECTIONS: usize = 1024;
const SO_PASSRIGHTS: libc::c_int = 83;

/// Takes the socket from systemd, or else makes it. Call it before opening anything.
pub fn listen() -> Result<UnixListener> {
    let variable = |name: &str| std::env::var(name).ok()?.parse::<u32>().ok();
    let listener = if variable("LISTEN_PID") == Some(std::process::id())
        && variable("LISTEN_FDS") == Some(1)
    {
        // SAFETY: by systemd's protocol, descriptor 3 is open and ours alone.
        unsafe { UnixListener::from_raw_fd(3) }
    } else if UnixStream::connect(SOCKET).is_ok() {
        return Err(
            fault!(Busy, "something already serves {SOCKET}").cure("stop yescryptd.socket first")
        );
    } else {
        bind().context(format_args!("cannot make {SOCKET}"))?
    };
    // Closing a descriptor that a client passed could block us. Linux 6.16 can refuse them.
    // SAFETY: the option is one integer, which outlives the call.
    unsafe {
        let off: *const libc::c_int = &0;
        libc::setsockopt(listener.as_raw_fd(), libc::SOL_SOCKET, SO_PASSRIGHTS, off.cast(), 4)
    };
    listener.set_nonblocking(true).context("cannot use the socket")?;
    Ok(listener)
}

fn bind() -> io::Result<UnixListener> {
    let folder = Path::new(SOCKET).parent().unwrap_or(Path::new("/"));
    fs::create_dir_all(folder)?;
    fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    let _ = fs::remove_file(SOCKET);
    let listener = UnixListener::bind(SOCKET)?;
    fs::set_permissions(SOCKET, Permissions::from_mode(0o666))?;
    Ok(listener)
}

/// How many requests a queue may hold. Each has a socket, and may have a ROM's checksums open.
pub fn connections_allowed() -> usize {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((1024, 1024));
    let limit = setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard);
    CONNECTIONS.min(usize::try_from(limit / 8).unwrap_or(CONNECTIONS))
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
