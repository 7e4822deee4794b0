//! An application's connection. It has one call under way at a time, so answers keep their order.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use yescrypt_core::requests::caller::Caller;
use yescrypt_core::{Bytes, fault};
use zeroize::Zeroize;

use super::answer::Answer;
use super::question::{MAX_MESSAGE, Message};

pub struct Connection {
    stream: UnixStream,
    pub caller: Caller,
    /// Whether it has been let to use a key.
    pub is_member: bool,
    /// When its latest message began to arrive, or was taken up.
    pub active: Instant,
    received: Bytes,
    filled: usize,
    unsent: Vec<u8>,
}

impl Connection {
    pub fn new(stream: UnixStream, caller: Caller) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        let (received, active) = (vec![0; MAX_MESSAGE + 1].into(), Instant::now());
        let unsent = Vec::new();
        Ok(Self { stream, caller, is_member: false, active, received, filled: 0, unsent })
    }

    fn end_of_message(&self) -> Option<usize> {
        self.received[..self.filled].iter().position(|&byte| byte == 0)
    }

    /// Whether it can go on without hearing more from the client.
    pub fn has_backlog(&self) -> bool {
        !self.unsent.is_empty() || self.end_of_message().is_some()
    }

    pub fn has_part_of_a_message(&self) -> bool {
        self.filled > 0 && !self.has_backlog()
    }

    /// The next message, if it is whole and the last answer has gone. An error ends the connection.
    pub fn next(&mut self) -> io::Result<Option<Message>> {
        self.flush()?;
        if !self.unsent.is_empty() {
            return Ok(None);
        }
        if self.end_of_message().is_none() {
            self.receive()?;
        }
        let Some(end) = self.end_of_message() else {
            if self.filled > MAX_MESSAGE {
                let fault = fault!(Invalid, "the message is over {MAX_MESSAGE} bytes");
                self.send(&Answer::invalid(fault.cure("end each message with a NUL")))?;
                return Err(ErrorKind::InvalidData.into());
            }
            return Ok(None);
        };
        let message = Message::parse(&self.received[..end]);
        let rest = self.filled - (end + 1);
        self.received.copy_within(end + 1..self.filled, 0);
        self.received[rest..self.filled].zeroize();
        (self.filled, self.active) = (rest, Instant::now());
        Ok(Some(message))
    }

    fn receive(&mut self) -> io::Result<()> {
        if self.filled == 0 {
            self.active = Instant::now();
        }
        match self.stream.read(&mut self.received[self.filled..]) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => self.filled += count,
            Err(error) if error.kind() == ErrorKind::WouldBlock => (),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Sends what the socket takes now, and keeps the rest.
    pub fn send(&mut self, answer: &Answer) -> io::Result<()> {
        self.unsent = answer.encode();
        self.flush()
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.unsent.is_empty() {
            return Ok(());
        }
        match self.stream.write(&self.unsent) {
            Ok(count) => self.unsent = self.unsent.split_off(count),
            Err(error) if error.kind() == ErrorKind::WouldBlock => (),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
