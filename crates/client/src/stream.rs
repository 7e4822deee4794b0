//! A connection to the service.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockType, UnixAddr, sockopt};

/// Where `yescryptd` serves applications.
pub const SOCKET: &str = "/run/yescrypt/varlink";

const PATIENCE: Duration = Duration::from_secs(30);
const MAX_ANSWER: u64 = 64 << 10;

#[derive(Debug)]
pub struct Stream(BufReader<UnixStream>);

impl Stream {
    pub fn connect() -> io::Result<Self> {
        let flags = SockFlag::SOCK_CLOEXEC;
        let stream = socket::socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
        let stream = UnixStream::from(stream);
        // Before connecting, which waits too if the service's backlog is full.
        stream.set_write_timeout(Some(PATIENCE))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        socket::connect(stream.as_raw_fd(), &UnixAddr::new(SOCKET)?)?;
        if socket::getsockopt(&stream, sockopt::PeerCredentials)?.uid() != 0 {
            return Err(io::Error::other("root does not serve that socket"));
        }
        Ok(Self(BufReader::new(stream)))
    }

    /// Sends a message that ends in its NUL, and gives the answer without one.
    pub fn exchange(&mut self, mut message: &[u8]) -> io::Result<Vec<u8>> {
        while !message.is_empty() {
            // The program that we are in may not ignore SIGPIPE.
            match socket::send(self.0.get_ref().as_raw_fd(), message, MsgFlags::MSG_NOSIGNAL) {
                Err(Errno::EINTR) => (),
                sent => message = &message[sent?..],
            }
        }
        let mut answer = Vec::new();
        self.0.by_ref().take(MAX_ANSWER).read_until(0, &mut answer)?;
        if answer.pop() != Some(0) {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "it hung up"));
        }
        Ok(answer)
    }
}
