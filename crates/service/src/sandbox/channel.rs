//! What the service and a sandbox say to each other.
//!
//! A packet is its length and then its fields, with a NUL between each two. No Varlink message
//! holds a NUL, so calls and answers pass through as they are. Both ends are the same program, so
//! the format can change freely.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::str::FromStr;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use yescrypt_core::secrets::Name;
use yescrypt_core::{Bytes, Fault, Result, fault};
use yescrypt_rom::KeyId;

use crate::reports::statistics::Outcome;
use crate::varlink::answer::Answer;

/// The longest report that the service reads. An answer may quote most of its call.
const MAX_REPORT: usize = 256 << 10;

/// An answer in the form in which the service needs it.
#[derive(Clone, Debug, PartialEq)]
pub struct Answered {
    pub outcome: Outcome,
    /// What to log, if anything.
    pub note: String,
    /// What to send, with its NUL. It is empty for a call that wants no answer.
    pub message: Vec<u8>,
    /// The processor time that the check took, if the hash was a wrapped one.
    pub wrapped_time: Duration,
    /// Whether that time grows with the password's length.
    pub slows_with_length: bool,
    pub password_length: u16,
    /// Whether the call only spent time on a user who does not exist, or may have.
    pub is_for_unknown_user: bool,
}

impl Answered {
    pub const NOTHING: Self = Self {
        outcome: Outcome::Other,
        note: String::new(),
        message: Vec::new(),
        wrapped_time: Duration::ZERO,
        slows_with_length: false,
        password_length: 0,
        is_for_unknown_user: false,
    };

    pub fn is_unavailable(&self) -> bool {
        self.outcome == Outcome::Unavailable
    }
}

impl From<Answer> for Answered {
    fn from(answer: Answer) -> Self {
        let message = answer.encode();
        let (outcome, note) = match answer {
            Answer::Hash(_) | Answer::Match { .. } => (Outcome::Hashed, String::new()),
            Answer::Mismatch => (Outcome::Wrong, String::new()),
            Answer::Denied { reason } => (Outcome::Denied, reason),
            Answer::Unavailable(cause) => (Outcome::Unavailable, cause),
            Answer::Overloaded => (Outcome::Overloaded, String::new()),
            _ => (Outcome::Other, String::new()),
        };
        Self { outcome, note, message, ..Self::NOTHING }
    }
}

/// What a sandbox sends. Each call gets one `Answered` or `LacksKey`, in order.
#[derive(Debug, PartialEq)]
pub enum Report {
    /// It has given up its privileges.
    Ready,
    /// It could not, for this reason.
    Failed(String),
    /// It has freed its RAM, and waits for a grant of this many bytes.
    Needs(u64),
    Answered(Answered),
    /// The call's hash is under this key, which the sandbox does not have.
    LacksKey(KeyId),
}

impl From<Answer> for Report {
    fn from(answer: Answer) -> Self {
        Self::Answered(answer.into())
    }
}

impl From<Fault> for Report {
    fn from(fault: Fault) -> Self {
        Answer::from(fault).into()
    }
}

pub struct Channel(pub UnixStream);

impl Channel {
    pub fn is_readable_within(&self, time: Duration) -> bool {
        let mut socket = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
        ppoll(&mut socket, Some(time.into()), None).is_ok_and(|ready| ready > 0)
    }

    fn send(&self, fields: &[&[u8]]) -> io::Result<()> {
        let body = Bytes::from(fields.join(&0));
        let packet = Bytes::from([&(body.len() as u32).to_le_bytes(), &body[..]].concat());
        (&self.0).write_all(&packet)
    }

    fn receive(&self, limit: usize) -> io::Result<Bytes> {
        let mut length = [0; 4];
        (&self.0).read_exact(&mut length)?;
        let length = u32::from_le_bytes(length) as usize;
        if length > limit {
            return Err(ErrorKind::InvalidData.into());
        }
        let mut body = Bytes::from(vec![0; length]);
        (&self.0).read_exact(&mut body)?;
        Ok(body)
    }

    /// Tells a new sandbox which keys to open, each after its group.
    pub fn send_keys<'a>(
        &self,
        keys: impl Iterator<Item = (&'a String, &'a Name)>,
    ) -> io::Result<()> {
        let words: Vec<String> =
            keys.flat_map(|(group, name)| [group.clone(), name.to_string()]).collect();
        self.send(&words.iter().map(String::as_bytes).collect::<Vec<_>>())
    }

    pub fn receive_keys(&self) -> io::Result<Vec<(String, Name)>> {
        let body = self.receive(usize::MAX)?;
        let words = fields(&body);
        words.as_chunks().0.iter().map(|[group, name]| Ok((parse(group)?, parse(name)?))).collect()
    }

    /// Sends calls, with the bytes of RAM that the sandbox may hold.
    pub fn send_calls<'a>(
        &self,
        allowance: u64,
        calls: impl Iterator<Item = &'a [u8]>,
    ) -> io::Result<()> {
        let allowance = allowance.to_string();
        let mut fields = vec![allowance.as_bytes()];
        calls.for_each(|call| fields.push(call));
        self.send(&fields)
    }

    pub fn receive_calls(&self) -> io::Result<(u64, Vec<Bytes>)> {
        let body = self.receive(usize::MAX)?;
        let fields = fields(&body);
        Ok((parse(fields[0])?, fields[1..].iter().map(|call| call.to_vec().into()).collect()))
    }

    /// Answers [`Report::Needs`].
    pub fn send_grant(&self, refusal: Option<Fault>) -> io::Result<()> {
        self.send(&[refusal.map(|why| why.to_string()).unwrap_or_default().as_bytes()])
    }

    pub fn receive_grant(&self) -> Result<()> {
        match &self.receive(usize::MAX)?[..] {
            [] => Ok(()),
            why => Err(fault!(Refused, "{}", String::from_utf8_lossy(why))),
        }
    }

    pub fn send_report(&self, report: &Report) -> io::Result<()> {
        match report {
            Report::Ready => self.send(&[b"ready"]),
            Report::Failed(why) => self.send(&[b"failed", why.as_bytes()]),
            Report::Needs(bytes) => self.send(&[b"needs", bytes.to_string().as_bytes()]),
            Report::LacksKey(id) => self.send(&[b"lacks", id.to_string().as_bytes()]),
            Report::Answered(answered @ Answered { outcome, note, message, .. }) => {
                let time = answered.wrapped_time.as_micros().to_string();
                let slows = answered.slows_with_length.to_string();
                let length = answered.password_length.to_string();
                let unknown = answered.is_for_unknown_user.to_string();
                let (outcome, note) = ((*outcome as usize).to_string(), note.replace('\0', "?"));
                let message = message.strip_suffix(b"\0").unwrap_or_default();
                let [outcome, time, slows, length, unknown, note] =
                    [&outcome, &time, &slows, &length, &unknown, &note].map(String::as_bytes);
                self.send(&[b"answered", outcome, time, slows, length, unknown, note, message])
            }
        }
    }

    /// This is all that the service parses of what a sandbox sends.
    pub fn receive_report(&self) -> io::Result<Report> {
        Ok(match fields(&self.receive(MAX_REPORT)?)[..] {
            [b"ready"] => Report::Ready,
            [b"failed", why] => Report::Failed(parse(why)?),
            [b"needs", bytes] => Report::Needs(parse(bytes)?),
            [b"lacks", id] => Report::LacksKey(parse(id)?),
            [b"answered", outcome, time, slows, length, unknown, note, message] => {
                Report::Answered(Answered {
                    outcome: *Outcome::ALL
                        .get(parse::<usize>(outcome)?)
                        .ok_or(ErrorKind::InvalidData)?,
                    note: parse(note)?,
                    wrapped_time: Duration::from_micros(parse(time)?),
                    slows_with_length: parse(slows)?,
                    password_length: parse(length)?,
                    is_for_unknown_user: parse(unknown)?,
                    message: if message.is_empty() {
                        Vec::new()
                    } else {
                        [message, b"\0"].concat()
                    },
                })
            }
            _ => return Err(ErrorKind::InvalidData.into()),
        })
    }
}

/// There is always at least one.
fn fields(body: &[u8]) -> Vec<&[u8]> {
    body.split(|&byte| byte == 0).collect()
}

fn parse<T: FromStr>(field: &[u8]) -> io::Result<T> {
    let value = str::from_utf8(field).ok().and_then(|text| text.parse().ok());
    value.ok_or(ErrorKind::InvalidData.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_arrive_whole_and_broken_ones_are_refused() {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let (service, sandbox) = (Channel(ours), Channel(theirs));
        let mut reports = vec![Report::Needs(u64::MAX), Report::Answered(Answered::NOTHING)];
        for outcome in Outcome::ALL {
            reports.push(Report::Answered(Answered { outcome, ..Answer::Mismatch.into() }));
        }
        for report in reports {
            sandbox.send_report(&report).unwrap();
            assert_eq!(service.receive_report().unwrap(), report);
        }
        // The last would give the client a second answer, which it would take for its next call's.
        for broken in
            ["", "needs|-1", "answered|9|0|false|0|false||{}", "answered|0|0|false|0|false||{}|{}"]
        {
            sandbox.send(&[broken.replace('|', "\0").as_bytes()]).unwrap();
            assert!(service.receive_report().is_err(), "{broken:?}");
        }
        (&sandbox.0).write_all(&u32::MAX.to_le_bytes()).unwrap();
        assert!(service.receive_report().is_err());
    }
}
