//! Noticing guessable hashes in any stream of bytes, such as an unpacked archive or a log.

use std::io::{self, Write};

use base64ct::{Base64, Encoding};
use yescrypt_core::accounts::shadow::{self, SHADOW};
use yescrypt_core::policy::config::Config;
use yescrypt_core::{Bytes, Result, files};
use yescrypt_protocol::Escaped;

use super::copies;
use super::description::{Description, Holds};
use crate::system::names::Names;

/// A longer line is looked at in pieces, which overlap by more than a hash's length.
const MAX_LINE: usize = 64 << 10;
const OVERLAP: usize = 512;
/// In a tar archive, a file's name starts a block of this size.
const TAR_BLOCK: u64 = 512;
const PACKED_ENDINGS: [&str; 9] =
    [".bz2", ".gz", ".lz4", ".pack", ".tgz", ".txz", ".xz", ".zip", ".zst"];
const OPAQUE_ENDINGS: [&str; 9] =
    [".7z", ".aes", ".age", ".asc", ".enc", ".gpg", ".pgp", ".rar", ".squashfs"];

/// Whether a file's name says that nothing can be seen in it.
pub fn is_opaque(name: &[u8]) -> bool {
    OPAQUE_ENDINGS.iter().any(|ending| name.ends_with(ending.as_bytes()))
}

#[derive(Clone)]
pub struct Sieve<'a> {
    config: &'a Config,
    /// The present hashes of the portable accounts, which are guessable by design.
    portable: Vec<Bytes>,
    line: Bytes,
    /// How many bytes have come before `line`.
    offset: u64,
    users: Vec<Vec<u8>>,
    unreadable: Option<String>,
}

impl Write for Sieve<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.offset == 0 && self.line.is_empty() {
            self.judge_start(bytes);
        }
        // In a tar archive, NULs stand in front of a file's first line.
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', 0, bytes) {
            self.take(&bytes[start..end]);
            if bytes[end] == 0 && self.offset.is_multiple_of(TAR_BLOCK) {
                self.judge_member();
            }
            self.examine();
            self.offset += self.line.len() as u64 + 1;
            self.line.clear();
            start = end + 1;
        }
        self.take(&bytes[start..]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<'a> Sieve<'a> {
    pub fn new(config: &'a Config) -> Result<Self> {
        let accounts = files::read(SHADOW.as_ref())?.unwrap_or_default();
        let portable = copies::hashes(&accounts).filter(|(user, _)| config.is_portable(user));
        let portable = portable.map(|(_, hash)| hash.to_vec().into()).collect();
        let (line, users) = Default::default();
        Ok(Self { config, portable, line, offset: 0, users, unreadable: None })
    }

    /// Whose hashes can be guessed, and why some of the stream could not be searched.
    pub fn finish(mut self) -> (Names, Option<String>) {
        self.examine();
        (self.users.iter().map(Vec::as_slice).collect(), self.unreadable)
    }

    fn take(&mut self, bytes: &[u8]) {
        if self.line.capacity() == 0 {
            self.line.reserve_exact(MAX_LINE);
        }
        for piece in bytes.chunks(MAX_LINE / 2) {
            if self.line.len() + piece.len() > MAX_LINE {
                self.examine();
                let done = self.line.len() - OVERLAP;
                self.line.drain(..done);
                self.offset += done as u64;
            }
            self.line.extend_from_slice(piece);
        }
    }

    /// Text and tar archives have no control bytes at their start. Encrypted files have many.
    fn judge_start(&mut self, bytes: &[u8]) {
        let is_odd = |byte: &&u8| matches!(byte, 1..=8 | 14..=26 | 28..=31);
        if bytes.iter().take(256).filter(is_odd).count() > 2 {
            self.unreadable = Some("it is neither text nor an archive of a known kind".into());
        }
    }

    fn judge_member(&mut self) {
        let name = &self.line[..];
        let is_packed = PACKED_ENDINGS.iter().any(|ending| name.ends_with(ending.as_bytes()))
            || memchr::memmem::find(name, b".git/objects/").is_some();
        if (is_packed || is_opaque(name)) && self.unreadable.is_none() {
            self.unreadable = Some(format!("it holds packed files, such as {}", Escaped(name)));
        }
    }

    fn examine(&mut self) {
        if self.line.len() <= 13 {
            return;
        }
        let is_guessable = |hash: &[u8]| {
            matches!(Holds::of(hash), Holds::Hash(_)) && Description::is_guessable_field(hash)
        };
        if copies::is_account_line(&self.line) {
            let theirs = copies::hashes(&self.line).filter(|(_, hash)| is_guessable(hash));
            let users = Vec::from_iter(theirs.map(|(user, _)| user));
            let users = users.into_iter().filter(|user| !self.config.is_portable(user));
            return self.users.extend(users.map(Vec::from));
        }
        // A shell's history may have a backslash in front of each dollar.
        let mut plain = Bytes::from(self.line.to_vec());
        plain.retain(|&byte| byte != b'\\');
        let is_open =
            |hash: &[u8]| is_guessable(hash) && !self.portable.iter().any(|it| **it == hash);
        let has_one = !is_group_line(&plain) && copies::hashes_anywhere(&plain).any(is_open);
        if (has_one || is_directorys_password(&plain)) && !self.users.contains(&UNNAMED.into()) {
            self.users.push(UNNAMED.into());
        }
    }
}

/// What stands for the owner of a hash that is on no line of an account file.
const UNNAMED: &[u8] = b"#unnamed";

/// Group passwords stay guessable by design.
fn is_group_line(line: &[u8]) -> bool {
    let fields: Vec<&[u8]> = line.split(|&byte| byte == b':').collect();
    matches!(fields[..], [name, hash, _, _]
        if !name.contains(&b' ') && shadow::unlocked(hash).starts_with(b"$"))
}

/// Whether a line of LDIF starts a password that is under no key.
fn is_directorys_password(line: &[u8]) -> bool {
    let Some(encoded) = line.strip_prefix(b"userPassword:: ") else {
        return line.starts_with(b"userPassword: {S") && !line.starts_with(b"userPassword: {SASL}");
    };
    let start = String::from_utf8_lossy(&encoded[..encoded.len() / 4 * 4]);
    let start = Bytes::from(Base64::decode_vec(&start).unwrap_or_default());
    memchr::memmem::find(&start, b"$KEY.").is_none() && !start.starts_with(b"{SASL}")
}
