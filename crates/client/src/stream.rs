//! A connection to the service. Every wait on it has a deadline.

use std::fs;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockType, UnixAddr, sockopt};

/// Where `yescryptd` serves applications.
pub const SOCKET: &str = "/run/yescrypt/varlink";

const MAX_ANSWER: usize = 64 << 10;

#[derive(Debug)]
pub struct Stream {
    socket: UnixStream,
    /// The part of an answer that has arrived.
    received: Vec<u8>,
}

impl Stream {
    /// Connects. That waits only while the service's backlog is full.
    pub fn connect(deadline: Instant) -> io::Result<Self> {
        let flags = SockFlag::SOCK_CLOEXEC;
        let socket = socket::socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
        let socket = UnixStream::from(socket);
        loop {
            socket.set_write_timeout(Some(time_until(deadline)?))?;
            match socket::connect(socket.as_raw_fd(), &UnixAddr::new(SOCKET)?) {
                Ok(()) => break,
                Err(Errno::EINTR | Errno::EAGAIN) => (),
                Err(error) => return Err(error.into()),
            }
        }
        if !is_root(socket::getsockopt(&socket, sockopt::PeerCredentials)?.uid())? {
            return Err(io::Error::other("root does not serve that socket"));
        }
        Ok(Self { socket, received: Vec::new() })
    }

    /// Sends a message that ends in its NUL.
    pub fn send(&mut self, mut message: &[u8], deadline: Instant) -> io::Result<()> {
        while !message.is_empty() {
            self.socket.set_write_timeout(Some(time_until(deadline)?))?;
            // The program that we are in may not ignore SIGPIPE.
            match socket::send(self.socket.as_raw_fd(), message, MsgFlags::MSG_NOSIGNAL) {
                Ok(count) => message = &message[count..],
                Err(Errno::EINTR | Errno::EAGAIN) => (),
                // The service may refuse a caller without listening. Its answer can still be read.
                Err(Errno::EPIPE | Errno::ECONNRESET) => break,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Gives the answer without its NUL. After `TimedOut`, another call goes on waiting for it.
    pub fn receive(&mut self, deadline: Instant) -> io::Result<Vec<u8>> {
        let mut chunk = [0; 1024];
        while self.received.pop_if(|last| *last == 0).is_none() {
            if self.received.len() > MAX_ANSWER {
                return Err(io::Error::other("its answer is too long"));
            }
            self.socket.set_read_timeout(Some(time_until(deadline)?))?;
            match self.socket.read(&mut chunk) {
                Ok(0) => return Err(io::Error::new(ErrorKind::UnexpectedEof, "it hung up")),
                Ok(count) => self.received.extend(&chunk[..count]),
                Err(error) if error.kind() == ErrorKind::Interrupted => (),
                Err(error) if error.kind() == ErrorKind::WouldBlock => (),
                Err(error) => return Err(error),
            }
        }
        Ok(std::mem::take(&mut self.received))
    }
}

fn time_until(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left.is_zero() {
        return Err(io::Error::new(ErrorKind::TimedOut, "it does not answer"));
    }
    Ok(left)
}

/// Whether `uid` is the host's root.
///
/// In a user namespace, root has another number, or shares one with every unmapped user. But root
/// owns the socket's folder, and if only the owner may write there, nobody else made the socket.
fn is_root(uid: u32) -> io::Result<bool> {
    if uid == 0 {
        return Ok(true);
    }
    let folder = fs::metadata(Path::new(SOCKET).with_file_name(""))?;
    Ok(folder.uid() == uid && folder.mode() & 0o022 == 0)
}
