//! Reading the passwords in `ldapsearch`'s output, and writing changes for `ldapmodify`.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Chain, Cursor, Read};

use base64ct::{Base64, Encoding};
use yescrypt_core::{Bytes, Context, Result, fault};

/// The longest line, unfolded, and how far [`detect`] looks. A photograph must fit.
const MAX_LINE: usize = 16 << 20;
const LOOK_AHEAD: usize = 1 << 20;
const BOM: &[u8] = b"\xef\xbb\xbf";

/// The input, with what was read to tell its kind put back.
pub type Replayed<R> = Chain<Cursor<Bytes>, BufReader<R>>;

/// An attribute's name, and what follows its first colon.
fn attribute(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let colon = line.iter().position(|&byte| byte == b':')?;
    Some((&line[..colon], &line[colon + 1..]))
}

fn is_password(name: &[u8]) -> bool {
    let without_options = name.split(|&byte| byte == b';').next().unwrap_or(name);
    without_options.eq_ignore_ascii_case(b"userPassword")
}

/// Whether the input is a directory's dump. LDIF that someone wrote, with changes or with its
/// passwords not in base64, is text like any other, whose hashes are converted where they stand.
pub fn detect<R: Read>(input: R) -> Result<(bool, Replayed<R>)> {
    let (mut input, mut seen, mut in_entries) = (BufReader::new(input), Bytes::default(), false);
    let is_dump = loop {
        let (start, room) = (seen.len(), (LOOK_AHEAD - seen.len()) as u64);
        let count = input.by_ref().take(room).read_until(b'\n', &mut seen);
        if count.context("cannot read standard input")? == 0 || seen.len() == LOOK_AHEAD {
            break in_entries;
        }
        let line = seen[start..].strip_prefix(BOM).unwrap_or(&seen[start..]);
        in_entries |= line.trim_ascii() == b"# extended LDIF";
        if line.starts_with(b"#") || line.starts_with(b" ") || line.trim_ascii().is_empty() {
            continue;
        }
        let Some((name, rest)) = attribute(line) else { break false };
        if in_entries && is_password(name) && !rest.trim_ascii().is_empty() {
            break rest.starts_with(b":");
        }
        match &name.to_ascii_lowercase()[..] {
            b"dn" if rest.starts_with(b" ") || rest.starts_with(b": ") => in_entries = true,
            b"changetype" => break false,
            b"version" if rest.trim_ascii() == b"1" => (),
            _ if in_entries => (),
            _ => break false,
        }
    };
    Ok((is_dump, Cursor::new(seen).chain(input)))
}

/// One value of an entry's userPassword.
pub struct Password {
    /// The entry's first line, unfolded.
    dn: Vec<u8>,
    attribute: Vec<u8>,
    /// Decoded.
    pub value: Bytes,
}

impl Password {
    /// The entry's name, for a message.
    pub fn entry(&self) -> impl Display {
        self.dn.escape_ascii()
    }

    /// The hash in a `{CRYPT}` value, after any lock.
    pub fn crypt_hash(&self) -> Option<&[u8]> {
        let (scheme, field) = self.value.split_at_checked("{CRYPT}".len())?;
        let hash = yescrypt_core::accounts::shadow::unlocked(field);
        scheme.eq_ignore_ascii_case(b"{CRYPT}").then_some(hash)
    }

    /// The change that makes the value this `{CRYPT}` hash, under any lock that it had. It names
    /// the old value, so the server refuses it if the password has changed since the dump.
    pub fn change_to(&self, hash: &str) -> Bytes {
        let kept = self.crypt_hash().map(|old| &self.value[..self.value.len() - old.len()]);
        let new = [kept.unwrap_or(b"{CRYPT}"), hash.as_bytes()].concat();
        let mut change = [&self.dn[..], b"\nchangetype: modify\n"].concat();
        for (verb, value) in [("delete: ", &self.value[..]), ("add: ", &new)] {
            let (name, value) = (&self.attribute[..], Base64::encode_string(value));
            let lines = [verb.as_bytes(), name, b"\n", name, b":: ", value.as_bytes(), b"\n-\n"];
            change.extend(lines.concat());
        }
        change.push(b'\n');
        change.into()
    }
}

/// The passwords in a dump.
pub struct Passwords<R> {
    input: R,
    lines: usize,
    dn: Option<Vec<u8>>,
}

impl<R: BufRead> Passwords<R> {
    /// Starts at the top of a dump.
    pub fn new(input: R) -> Self {
        Self { input, lines: 0, dn: None }
    }

    fn unfolded_line(&mut self) -> Result<Option<Bytes>> {
        let mut line = Bytes::default();
        loop {
            let room = (MAX_LINE - line.len()) as u64;
            let count = self.input.by_ref().take(room).read_until(b'\n', &mut line)?;
            if count == 0 && line.is_empty() {
                return Ok(None);
            }
            if line.len() == MAX_LINE {
                return Err(fault!(Refused, "it is over 16 MiB").cure("dump only userPassword"));
            }
            self.lines += 1;
            line.pop_if(|byte| *byte == b'\n');
            line.pop_if(|byte| *byte == b'\r');
            if line.is_empty() || !self.input.fill_buf()?.starts_with(b" ") {
                return Ok(Some(line));
            }
            self.input.consume(1);
        }
    }

    fn read(&mut self) -> Result<Option<Password>> {
        while let Some(line) = self.unfolded_line()? {
            let line = line.strip_prefix(BOM).unwrap_or(&line);
            if line.is_empty() {
                self.dn = None;
            }
            let Some((name, rest)) = attribute(line).filter(|_| !line.starts_with(b"#")) else {
                continue;
            };
            if name.eq_ignore_ascii_case(b"dn") {
                self.dn = Some(line.to_vec());
            }
            if self.dn.is_none() && name == b"result" && !rest.starts_with(b" 0 ") {
                let result = rest.trim_ascii().escape_ascii();
                let fault = fault!(Damaged, "the search ended early, with result {result}");
                return Err(fault.cure("check the base, and search as the directory's root"));
            }
            if is_password(name) {
                return self.password(name, rest).map(Some);
            }
        }
        Ok(None)
    }

    fn password(&self, name: &[u8], rest: &[u8]) -> Result<Password> {
        let broken = |why: &str| fault!(Damaged, "{why}").cure("give ldapsearch's output as it is");
        let dn = self.dn.clone().ok_or_else(|| broken("a password is in no entry"))?;
        let value = match rest.strip_prefix(b":") {
            Some(encoded) => Base64::decode_vec(String::from_utf8_lossy(encoded).trim())
                .map_err(|_| broken("a password's base64 is damaged"))?,
            None => rest.trim_ascii_start().to_vec(),
        };
        Ok(Password { dn, attribute: name.to_vec(), value: value.into() })
    }
}

impl<R: BufRead> Iterator for Passwords<R> {
    type Item = Result<Password>;

    fn next(&mut self) -> Option<Self::Item> {
        let read = self.read();
        read.context(format_args!("line {} of the LDIF", self.lines)).transpose()
    }
}
