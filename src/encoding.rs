//! Bytes and numbers as text: the alphabet of `$y$` strings, and hex.

use std::fmt::{self, Write};

use zeroize::Zeroizing;

use crate::error::{Error, require};

const ALPHABET: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// For numbers of one to six characters: the lowest first character, and the lowest value.
const LENGTHS: [(u64, u64); 6] =
    [(0, 0), (48, 48), (56, 560), (60, 16_944), (62, 541_232), (63, 17_318_448)];

/// Each character's value, or 64 if it has none. Branches on random text would cost far more.
const VALUES: [u8; 256] = {
    let (mut values, mut value) = ([64; 256], 0);
    while value < 64 {
        values[ALPHABET[value] as usize] = value as u8;
        value += 1;
    }
    values
};

fn digit(character: u8) -> Result<u64, Error> {
    let value = VALUES[usize::from(character)];
    require(value < 64, Error::Syntax("a character is not one of ./0-9A-Za-z"))?;
    Ok(value.into())
}

fn character(value: u64) -> u8 {
    ALPHABET[(value & 63) as usize]
}

pub(crate) fn write_bytes(out: &mut impl Write, bytes: &[u8]) -> fmt::Result {
    // Many characters to a call, since each call goes through a pointer.
    let mut text = Zeroizing::new([0; 48]);
    for piece in bytes.chunks(36) {
        for (group, characters) in piece.chunks(3).zip(text.as_chunks_mut::<4>().0) {
            let value = group.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte));
            *characters = [0, 6, 12, 18].map(|shift| character(value >> shift));
        }
        let length = (4 * piece.len()).div_ceil(3);
        out.write_str(str::from_utf8(&text[..length]).or(Err(fmt::Error))?)?;
    }
    Ok(())
}

/// Decodes `text` into the start of `out`, and returns the number of bytes.
pub(crate) fn read_bytes(text: &str, out: &mut [u8]) -> Result<usize, Error> {
    let length = text.len() / 4 * 3 + (text.len() % 4).saturating_sub(1);
    require(length <= out.len(), Error::Syntax("the salt or digest is too long"))?;
    require(text.len() % 4 != 1, Error::Syntax("the salt or digest has a stray character"))?;
    for (group, bytes) in text.as_bytes().chunks(4).zip(out[..length].chunks_mut(3)) {
        let value = group.iter().try_rfold(0, |high, &c| Ok(high << 6 | digit(c)?))?;
        let spare = value >> (8 * bytes.len());
        require(spare == 0, Error::Syntax("the salt or digest ends in an impossible character"))?;
        bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
    }
    Ok(length)
}

pub(crate) fn write_number(out: &mut impl Write, number: u32, minimum: u32) -> fmt::Result {
    let stored = u64::from(number - minimum);
    let more = LENGTHS.partition_point(|&(_, lowest)| lowest <= stored) - 1;
    let (first, lowest) = LENGTHS[more];
    let digits = stored - lowest + (first << (6 * more));
    (0..=more).rev().try_for_each(|place| out.write_char(character(digits >> (6 * place)).into()))
}

pub(crate) fn read_number(text: &mut std::str::Bytes<'_>, minimum: u32) -> Result<u32, Error> {
    let mut next = || digit(text.next().ok_or(Error::Syntax("the parameters end too soon"))?);
    let head = next()?;
    let more = LENGTHS.partition_point(|&(first, _)| first <= head) - 1;
    let (first, lowest) = LENGTHS[more];
    let digits = (0..more).try_fold(head - first, |high, _| Ok(high << 6 | next()?))?;
    // Six characters reach little more than 2^30.
    Ok((lowest + digits) as u32 + minimum)
}

/// Appends `bytes` in lower-case hex. Reserve room first if they are secret.
pub fn to_hex(bytes: &[u8], out: &mut String) {
    let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    out.extend(nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16)));
}

/// Fills `out` from exactly twice as many hex digits, of either case.
pub fn from_hex(text: &str, out: &mut [u8]) -> Result<(), Error> {
    require(text.len() == 2 * out.len(), Error::Syntax("wrong number of hex digits"))?;
    let nibble = |c: u8| char::from(c).to_digit(16).ok_or(Error::Syntax("not a hex digit"));
    for (pair, byte) in text.as_bytes().chunks(2).zip(out) {
        *byte = (nibble(pair[0])? << 4 | nibble(pair[1])?) as u8;
    }
    Ok(())
}
