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

/// Makes a call to the service. If that fails or panics, it logs why and gives `None`.
pub fn ask<T>(doing: &str, call: impl FnOnce() -> Result<T, Error>) -> Option<T> {
    let why = match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(answer)) => return Some(answer),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "a bug in pam_yescrypt; please report it".into(),
    };
    let line = format!("yescrypt: cannot {doing}: {why}").replace(char::is_control, "?");
    let line = CString::new(line).unwrap_or_default();
    // SAFETY: the format takes one string, and both end in a NUL.
    #[allow(unsafe_code)]
    unsafe {
        libc::syslog(libc::LOG_AUTHPRIV | libc::LOG_ERR, c"%s".as_ptr(), line.as_ptr())
    };
    None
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
