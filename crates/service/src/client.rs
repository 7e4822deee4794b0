//! A connection, and the request that arrives on it.

use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Instant;

use yescrypt_core::Bytes;
use yescrypt_core::requests::caller::Caller;
use yescrypt_protocol::{Frame, MAX_FRAME, Malformed, Reply, Request};

use crate::socket;

pub struct Client {
    pub stream: Arc<UnixStream>,
    frame: Frame<Bytes>,
    pub caller: Caller,
    pub arrived: Instant,
}

impl Client {
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        let (caller, frame) = (socket::caller(&stream)?, Frame::new(vec![0; MAX_FRAME].into()));
        Ok(Self { stream: stream.into(), frame, caller, arrived: Instant::now() })
    }

    /// Reads what has come, and says whether the request is whole.
    pub fn read(&mut self) -> io::Result<bool> {
        loop {
            match self.frame.read_more(&self.stream) {
                Ok(false) => (),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                whole_or_broken => return whole_or_broken,
            }
        }
    }

    pub fn request(&self) -> Result<Request<'_>, Malformed> {
        Request::decode(self.frame.bytes())
    }
}

/// Sends a reply if the socket takes it now, as it does unless the client never reads.
pub fn send(mut stream: &UnixStream, reply: &Reply) {
    let _ = stream.write_all(&reply.encode());
}

impl AsFd for Client {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
