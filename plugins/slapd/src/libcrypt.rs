//! The system's libxcrypt, for hashes with no mark.

use std::ffi::{CStr, c_char, c_int};

use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

/// `sizeof(struct crypt_data)`.
const CRYPT_DATA: usize = 32_768;

#[link(name = "crypt")]
unsafe extern "C" {
    fn crypt_rn(
        password: *const u8,
        setting: *const u8,
        data: *mut u8,
        size: c_int,
    ) -> *const c_char;
}

pub fn matches(password: &[u8], hash: &[u8]) -> bool {
    if password.contains(&0) || hash.contains(&0) {
        return false;
    }
    let [password, setting] = [password, hash].map(|text| Zeroizing::new([text, b"\0"].concat()));
    let mut data = Zeroizing::new(vec![0; CRYPT_DATA]);
    // SAFETY: both strings end in a NUL, and `data` is zeroed and of the size given. The result is
    // null or a string inside `data`.
    unsafe {
        let size = CRYPT_DATA as c_int;
        let result = crypt_rn(password.as_ptr(), setting.as_ptr(), data.as_mut_ptr(), size);
        !result.is_null() && CStr::from_ptr(result).to_bytes().ct_eq(hash).into()
    }
}
