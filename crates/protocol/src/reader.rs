//! Collecting one message from a stream, for the module, the helper and the tool.

use std::io::{self, ErrorKind, Read};
use std::ops::DerefMut;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use crate::frame::frame_length;

/// A message as it arrives, in a buffer that the caller chose, so that a password can be wiped.
pub struct Frame<Buffer> {
    buffer: Buffer,
    received: usize,
}

impl<Buffer: DerefMut<Target: AsRef<[u8]> + AsMut<[u8]>>> Frame<Buffer> {
    /// `buffer` must have [`crate::MAX_FRAME`] bytes.
    pub fn new(buffer: Buffer) -> Self {
        Self { buffer, received: 0 }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer.as_ref()[..self.received]
    }

    /// Waits for the whole message, however slowly it trickles, for at most `patience`. It never
    /// reads past the end.
    pub fn read_within(&mut self, mut socket: &UnixStream, patience: Duration) -> io::Result<()> {
        let deadline = Instant::now() + patience;
        loop {
            let wanted = frame_length(self.bytes())?;
            if wanted == self.received {
                return Ok(());
            }
            let left =
                deadline.checked_duration_since(Instant::now()).ok_or(ErrorKind::TimedOut)?;
            socket.set_read_timeout(Some(left.max(Duration::from_millis(1))))?;
            match socket.read(&mut self.buffer.as_mut()[self.received..wanted]) {
                Ok(count @ 1..) => self.received += count,
                Err(e) if matches!(e.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => (),
                Err(error) if error.kind() != ErrorKind::ConnectionReset => return Err(error),
                _ => return Err(io::Error::other("it ended without a whole message")),
            }
        }
    }
}
