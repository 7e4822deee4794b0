//! Reading passwords and secret files.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;

use nix::sys::termios::{LocalFlags, SetArg, SpecialCharacterIndices, tcgetattr, tcsetattr};
use yescrypt_core::files::io_fault;
use yescrypt_core::size::Size;
use yescrypt_core::{Bytes, Context, Result, fault, fields};
use yescrypt_protocol::MAX_PASSWORD;
use yescrypt_rom::Key;

/// Standard input without the standard library's buffer, which nothing would wipe.
pub fn unbuffered_stdin() -> Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from).context("cannot read standard input")
}

/// All of a file or pipe, or of standard input, if that is at most `limit` bytes.
pub fn read(path: Option<&Path>, limit: usize) -> Result<Bytes> {
    let path = path.filter(|path| *path != Path::new("-"));
    let shown = path.unwrap_or(Path::new("standard input"));
    let failed = |error: io::Error| io_fault("read", shown, &error);
    let file = path.map_or_else(unbuffered_stdin, |path| File::open(path).map_err(failed))?;
    let mut bytes = Bytes::from(Vec::with_capacity(limit + 1));
    file.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(failed)?;
    if bytes.len() > limit {
        return Err(fault!(
            Refused,
            "{} is over the limit of {}",
            shown.display(),
            Size(limit as u64)
        ));
    }
    Ok(bytes)
}

/// A key of 64 hex digits, however they are spaced.
pub fn key_file(path: &Path) -> Result<Key> {
    let mut text = fields::text(&read(Some(path), 4096)?);
    text.retain(|c| !c.is_whitespace());
    let digits = fields::unquote(&text);
    Key::from_hex(digits.strip_prefix("0x").unwrap_or(digits)).context(path.display())
}

/// The password: typed (twice, if `confirm`), or the first line of standard input.
pub fn password(confirm: bool) -> Result<Bytes> {
    let stdin = unbuffered_stdin()?;
    if !stdin.is_terminal() {
        return first_line(&stdin, None);
    }
    let password = prompt(&stdin, "Password: ")?;
    if confirm && password != prompt(&stdin, "Retype password: ")? {
        return Err(fault!(Invalid, "the passwords do not match"));
    }
    Ok(password)
}

fn prompt(terminal: &File, text: &str) -> Result<Bytes> {
    let usual = tcgetattr(terminal).context("cannot use the terminal")?;
    let mut hidden = usual.clone();
    // Ctrl-C ends the line instead of the process, which would leave the echo off.
    let interrupt = usual.control_chars[SpecialCharacterIndices::VINTR as usize];
    hidden.local_flags.remove(LocalFlags::ECHO | LocalFlags::ISIG);
    hidden.control_chars[SpecialCharacterIndices::VEOL as usize] = interrupt;
    tcsetattr(terminal, SetArg::TCSAFLUSH, &hidden).context("cannot turn the echo off")?;
    let _ = write!(io::stderr(), "{text}");
    let line = first_line(terminal, Some(interrupt));
    let _ = tcsetattr(terminal, SetArg::TCSAFLUSH, &usual);
    let _ = writeln!(io::stderr());
    line
}

fn first_line(mut input: &File, interrupt: Option<u8>) -> Result<Bytes> {
    const BOM: &[u8] = b"\xef\xbb\xbf";
    let room = BOM.len() + MAX_PASSWORD + 2;
    let (mut line, mut byte) = (Bytes::from(Vec::with_capacity(room)), [0]);
    while line.len() < room && !line.ends_with(b"\n") {
        match input.read(&mut byte).context("cannot read the password")? {
            0 if line.is_empty() => {
                return Err(
                    fault!(Invalid, "no password was given").cure("type one, or pipe it in")
                );
            }
            0 => break,
            _ if Some(byte[0]) == interrupt => return Err(fault!(Invalid, "interrupted")),
            _ => line.push(byte[0]),
        }
    }
    let password = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(&line);
    let password = password.strip_prefix(BOM).unwrap_or(password);
    if password.len() > MAX_PASSWORD {
        return Err(fault!(Refused, "the password is over the limit of {MAX_PASSWORD} bytes"));
    }
    Ok(password.to_vec().into())
}
