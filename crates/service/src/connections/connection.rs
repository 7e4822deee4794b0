//! A connection to either socket. It has one message under way at a time, so answers keep their
//! order.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Instant;

use yescrypt_core::Bytes;
use yescrypt_core::requests::caller::Caller;
use yescrypt_protocol::{MAX_FRAME, frame_length};
use zeroize::Zeroize;

use super::socket::Socket;
use crate::varlink::question::MAX_MESSAGE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// The PAM module's. A connection carries one request.
    Login,
    /// The applications'. A connection carries any number of calls, and a NUL ends each.
    Varlink,
}

pub enum Received {
    /// A whole message. A call has lost its NUL.
    Message(Bytes),
    NothingYet,
    TooLong,
}

pub struct Connection {
    pub socket: Arc<Socket>,
    pub protocol: Protocol,
    /// The ids that decide what the client may do.
    pub caller: Caller,
    /// The user whose turns and log lines the client uses up. For `su`, `sudo` and `passwd`, which
    /// call as root, it is the user who started them.
    pub user: u32,
    /// Whether it is an application's, whose caller is in a group that has keys.
    pub is_member: bool,
    /// When it was accepted, or when its latest message began to arrive or was taken up.
    pub active: Instant,
    received: Bytes,
    filled: usize,
    unsent: Vec<u8>,
}

impl Connection {
    pub fn new(stream: UnixStream, protocol: Protocol) -> io::Result<Self> {
        let socket = Arc::new(Socket::new(stream)?);
        let caller = socket.caller()?;
        Ok(Self {
            socket,
            protocol,
            user: caller.uid,
            caller,
            is_member: false,
            active: Instant::now(),
            received: Bytes::default(),
            filled: 0,
            unsent: Vec::new(),
        })
    }

    /// The length of the first message, and the number of bytes that it takes up, once it is whole.
    fn first_message(&self) -> io::Result<Option<(usize, usize)>> {
        let received = &self.received[..self.filled];
        Ok(match self.protocol {
            Protocol::Login => {
                let length = frame_length(received)?;
                (length <= received.len()).then_some((length, length))
            }
            Protocol::Varlink => {
                received.iter().position(|&byte| byte == 0).map(|end| (end, end + 1))
            }
        })
    }

    /// Whether it can go on without hearing more from the client.
    pub fn has_backlog(&self) -> bool {
        !self.unsent.is_empty() || matches!(self.first_message(), Ok(Some(_)))
    }

    /// Whether the client may stay silent for as long as it likes.
    pub fn may_idle(&self) -> bool {
        self.is_member && (self.filled == 0 || self.has_backlog())
    }

    /// The next message, if it is whole and the last answer has gone. An error ends the connection.
    pub fn receive(&mut self) -> io::Result<Received> {
        self.flush()?;
        if !self.unsent.is_empty() {
            return Ok(Received::NothingYet);
        }
        if self.first_message()?.is_none() {
            self.read()?;
        }
        let Some((length, taken)) = self.first_message()? else {
            let is_full = self.filled == self.received.len();
            return Ok(if is_full { Received::TooLong } else { Received::NothingYet });
        };
        let message = Bytes::from(self.received[..length].to_vec());
        let rest = self.filled - taken;
        self.received.copy_within(taken..self.filled, 0);
        self.received[rest..self.filled].zeroize();
        (self.filled, self.active) = (rest, Instant::now());
        Ok(Received::Message(message))
    }

    fn read(&mut self) -> io::Result<()> {
        if self.received.is_empty() {
            let room = if self.protocol == Protocol::Login { MAX_FRAME } else { MAX_MESSAGE + 1 };
            self.received = vec![0; room].into();
        }
        let piece = match self.socket.read(&mut self.received[self.filled..]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
            piece => piece?,
        };
        if piece.length == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        if self.filled == 0 {
            self.active = Instant::now();
        }
        if let (0, Some(real_uid)) = (self.caller.uid, piece.real_uid) {
            self.user = real_uid;
        }
        self.filled += piece.length;
        Ok(())
    }

    /// Sends what the socket takes now, and keeps the rest.
    pub fn send(&mut self, answer: Vec<u8>) -> io::Result<()> {
        self.unsent = answer;
        self.flush()
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.unsent.is_empty() {
            let count = self.socket.write(&self.unsent)?;
            self.unsent.drain(..count);
        }
        Ok(())
    }
}
