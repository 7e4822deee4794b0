//! The system's libxcrypt, for every method but `$y$`.

use std::ffi::{CStr, c_char, c_int};

use zeroize::Zeroizing;

use super::Bytes;

/// `sizeof(struct crypt_data)`, which libxcrypt's ABI fixes.
const CRYPT_DATA: usize = 32_768;
const SALT_INVALID: c_int = 1;
const METHOD_DISABLED: c_int = 2;

#[link(name = "crypt")]
unsafe extern "C" {
    fn crypt_r(password: *const c_char, setting: *const c_char, data: *mut u8) -> *const c_char;
    fn crypt_checksalt(setting: *const c_char) -> c_int;
}

fn terminated(text: &[u8]) -> Option<Bytes> {
    (!text.contains(&0)).then(|| [text, b"\0"].concat().into())
}

/// Whether libcrypt has the method of this hash. One that it calls legacy still counts.
pub fn knows(hash: &[u8]) -> bool {
    // SAFETY: the string ends in a NUL.
    let status = terminated(hash).map(|hash| unsafe { crypt_checksalt(hash.as_ptr().cast()) });
    !matches!(status, None | Some(SALT_INVALID | METHOD_DISABLED))
}

/// The hash of `password` under `setting`, or `None` if libcrypt fails.
pub fn hash(password: &[u8], setting: &[u8]) -> Option<Bytes> {
    let (password, setting) = (terminated(password)?, terminated(setting)?);
    let mut data = Zeroizing::new(vec![0; CRYPT_DATA]);
    // SAFETY: both strings end in a NUL, and `data` is zeroed and of the right size. The result
    // is null or a string inside `data`, which outlives the copy.
    let hash = unsafe {
        let result = crypt_r(password.as_ptr().cast(), setting.as_ptr().cast(), data.as_mut_ptr());
        (!result.is_null()).then(|| Bytes::from(CStr::from_ptr(result).to_bytes().to_vec()))
    };
    yescrypt_rom::wipe_stack();
    hash.filter(|hash| !hash.starts_with(b"*"))
}
