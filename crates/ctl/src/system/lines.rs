//! Going through a file that may have millions of lines, in little memory and on all cores.

use std::io::Read;
use std::path::Path;
use std::thread;

use yescrypt_core::{Bytes, Result, files};

use super::parallel::cores;

/// About how much one core takes at a time.
const SHARE: usize = 2 << 20;

/// Gives `take` the file in parts, each of whole lines. A file that does not exist has none.
pub fn in_parts(path: &Path, mut take: impl FnMut(&[u8])) -> Result<()> {
    let Some((mut file, metadata)) = files::open(path)? else { return Ok(()) };
    let step = (SHARE * cores().min(16)).min(metadata.len() as usize + 4096);
    let mut text = Bytes::from(Vec::with_capacity(2 * step));
    loop {
        let read = (&mut file).take(step as u64).read_to_end(&mut text);
        if read.map_err(|error| files::io_fault("read", path, &error))? < step {
            take(&text);
            return Ok(());
        }
        let whole = text.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        take(&text[..whole]);
        text.drain(..whole);
    }
}

/// Each line of `text`, without its line feed.
pub fn each(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text).chain([text.len()]).map(move |end| {
        let line = &text[start..end];
        start = end + 1;
        line
    })
}

/// Shares the lines of `text` among the cores, and gives the result of each share, in order.
pub fn on_all_cores<'a, T: Send>(text: &'a [u8], work: impl Fn(&'a [u8]) -> T + Sync) -> Vec<T> {
    if text.len() < SHARE / 16 {
        return vec![work(text)];
    }
    thread::scope(|scope| {
        let work = &work;
        let shares = shares(text, cores()).into_iter();
        let threads: Vec<_> = shares.map(|share| scope.spawn(move || work(share))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no share panics")).collect()
    })
}

fn shares(mut text: &[u8], count: usize) -> Vec<&[u8]> {
    let (length, mut shares) = (text.len() / count, Vec::new());
    while !text.is_empty() {
        let end = text.iter().skip(length).position(|&byte| byte == b'\n');
        let (share, rest) = text.split_at(end.map_or(text.len(), |end| length + end + 1));
        shares.push(share);
        text = rest;
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_end_with_their_lines_and_lose_nothing() {
        let text = b"a\nbbbbbbbb\n\ncc\nd";
        for count in 1..20 {
            let shares = shares(text, count);
            assert_eq!(shares.concat(), text);
            assert!(shares.len() <= count);
            assert!(shares.iter().rev().skip(1).all(|share| share.ends_with(b"\n")));
        }
    }
}
