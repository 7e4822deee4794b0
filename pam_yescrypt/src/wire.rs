//! One request and its reply, on a socket to the helper or to `yescryptd`.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, sendmsg};
use yescrypt_protocol::{Reply, Request, receive_reply};

/// Whether `socket` has something to read, or has been closed, within `time`.
pub fn is_readable(socket: &UnixStream, time: Duration) -> bool {
    let timeout = PollTimeout::try_from(time).unwrap_or(PollTimeout::MAX);
    poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)], timeout)
        .is_ok_and(|ready| ready > 0)
}

/// Sends the request and waits for the final reply. The other side may be silent for `patience`.
pub fn exchange(
    socket: &UnixStream,
    request: &Request<'_>,
    patience: Duration,
) -> io::Result<Reply> {
    let (head, [first, second]) = request.encode();
    let parts = [&head, first, second].map(IoSlice::new);
    // A request always fits in the socket's buffer. If the other side is gone already, the
    // reason may be waiting to be read.
    let _ = sendmsg::<()>(
        socket.as_raw_fd(),
        &parts,
        &[],
        MsgFlags::MSG_NOSIGNAL | MsgFlags::MSG_DONTWAIT,
        None,
    );
    receive_reply(socket, patience)
}
