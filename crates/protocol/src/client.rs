//! Asking the helper or `yescryptd`, for the module and for the tool.

use std::io::{self, ErrorKind, IoSlice};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockType, UnixAddr, sockopt};
use nix::sys::time::TimeVal;

use crate::reader::receive_reply;
use crate::reply::Reply;
use crate::request::Request;

/// Where `yescryptd` listens.
pub const SOCKET: &str = "/run/yescrypt/socket";

/// How long the helper may be silent. It says when it is merely busy.
pub const HELPER_PATIENCE: Duration = Duration::from_secs(30);
/// The same for `yescryptd`.
const SERVICE_PATIENCE: Duration = Duration::from_millis(2500);

/// Asks `yescryptd`, if root serves its socket. A silent service gives the error `TimedOut`.
pub fn ask_service(request: &Request<'_>) -> io::Result<Reply> {
    let socket =
        socket::socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
    // This bounds the wait for a full backlog.
    socket::setsockopt(&socket, sockopt::SendTimeout, &TimeVal::new(0, 400_000))?;
    match socket::connect(socket.as_raw_fd(), &UnixAddr::new(SOCKET)?) {
        Err(nix::Error::EAGAIN) => return Err(ErrorKind::TimedOut.into()),
        connected => connected?,
    }
    let server = socket::getsockopt(&socket, sockopt::PeerCredentials)?;
    if server.uid() != 0 {
        return Err(io::Error::other("root does not serve the socket"));
    }
    exchange(&socket.into(), request, SERVICE_PATIENCE)
}

/// Sends the request and waits for the final reply. The other side may be silent for `patience`.
pub fn exchange(
    socket: &UnixStream,
    request: &Request<'_>,
    patience: Duration,
) -> io::Result<Reply> {
    let (head, [first, second]) = request.encode();
    let parts = [&head, first, second].map(IoSlice::new);
    let flags = MsgFlags::MSG_NOSIGNAL | MsgFlags::MSG_DONTWAIT;
    // A request always fits in the socket's buffer. If the other side is gone already, the
    // reason may be waiting to be read.
    let _ = socket::sendmsg::<()>(socket.as_raw_fd(), &parts, &[], flags, None);
    receive_reply(socket, patience)
}
