//! The envelope of every message: magic, version, kind and length.

use std::{fmt, io};

/// Bytes before a message's body.
pub const HEADER: usize = 8;
/// No message is longer.
pub const MAX_FRAME: usize = 4096;

const VERSION: u8 = 1;

/// The two directions differ, so that an echo of a request is no reply.
pub(crate) const REQUEST: [u8; 4] = *b"ysc?";
pub(crate) const REPLY: [u8; 4] = *b"ysc!";

/// A message that breaks the protocol, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed(pub &'static str);

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "malformed message: {}", self.0)
    }
}

impl From<Malformed> for io::Error {
    fn from(why: Malformed) -> Self {
        Self::other(why.to_string())
    }
}

/// The whole length of the message that starts with `received`, or of its header if that is still
/// incomplete. Read until you have this many bytes.
pub fn frame_length(received: &[u8]) -> Result<usize, Malformed> {
    let Some(&[a, b, c, d, _, _, low, high]) = received.first_chunk() else { return Ok(HEADER) };
    let length = HEADER + usize::from(u16::from_le_bytes([low, high]));
    match [a, b, c, d] {
        REQUEST | REPLY if length <= MAX_FRAME => Ok(length),
        REQUEST | REPLY => Err(Malformed("too long")),
        _ => Err(Malformed("wrong magic")),
    }
}

pub(crate) fn header(magic: [u8; 4], kind: u8, body: usize) -> Vec<u8> {
    [&magic[..], &[VERSION, kind], &(body as u16).to_le_bytes()].concat()
}

/// The unread part of a body.
pub(crate) struct Body<'a>(pub &'a [u8]);

impl<'a> Body<'a> {
    /// Checks the header, and gives the kind and the body.
    pub fn open(magic: [u8; 4], frame: &'a [u8]) -> Result<(u8, Self), Malformed> {
        if frame_length(frame)? != frame.len() || !frame.starts_with(&magic) {
            return Err(Malformed("wrong length or direction"));
        }
        if frame[4] != VERSION {
            return Err(Malformed("unknown protocol version"));
        }
        Ok((frame[5], Self(&frame[HEADER..])))
    }

    pub fn take(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(Malformed("a field is cut short"))
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.take(N).map(|bytes| std::array::from_fn(|i| bytes[i]))
    }

    pub fn flag(&mut self) -> Result<bool, Malformed> {
        match self.array()? {
            [byte @ (0 | 1)] => Ok(byte == 1),
            _ => Err(Malformed("a flag is neither 0 nor 1")),
        }
    }

    pub fn finish<T>(self, message: T) -> Result<T, Malformed> {
        if self.0.is_empty() { Ok(message) } else { Err(Malformed("bytes are left over")) }
    }
}
