//! What the libraries that other programs load have in common.

use std::ffi::CString;
use std::panic::{AssertUnwindSafe, catch_unwind};

use yescrypt_client::Error;

/// The characters of a mark, and of the 16 bytes that must follow for it to count.
const MARKED_SALT: usize = 34;

/// The hash or setting as text, if it names a ROM or key, so that libcrypt cannot compute it.
pub fn marked(hash: &[u8]) -> Option<&str> {
    let hash = str::from_utf8(hash).ok()?;
    let salt = hash.strip_prefix("$y$")?.split('$').nth(1)?;
    let has_mark = salt.starts_with("KEY.") || salt.starts_with("ROM.");
    (has_mark && salt.len() >= MARKED_SALT).then_some(hash)
}

/// Makes a call to the service. If that fails or panics, it logs why.
pub fn ask<T>(doing: &str, call: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    let bug = |_| Err(Error::Unavailable("a bug in pam_yescrypt; please report it".into()));
    let result = catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(bug);
    if let Err(why) = &result {
        log(&format!("yescrypt: cannot {doing}: {why}"));
    }
    result
}

#[allow(unsafe_code)]
fn log(line: &str) {
    let line = CString::new(line.replace(char::is_control, "?")).unwrap_or_default();
    // SAFETY: the format takes one string, and both end in a NUL.
    unsafe { libc::syslog(libc::LOG_AUTHPRIV | libc::LOG_ERR, c"%s".as_ptr(), line.as_ptr()) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ordinary_salt_that_starts_like_a_mark_is_none() {
        let hash = |salt_length: usize| format!("$y$j9T${:x<salt_length$}$digest", "KEY.");
        assert!(marked(hash(22).as_bytes()).is_none() && marked(hash(34).as_bytes()).is_some());
    }
}
