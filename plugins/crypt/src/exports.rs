//! The functions of crypt.h that hash. Each has libxcrypt's contract.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::transmute_copy;
use std::ptr::null_mut;

use crate::verdict::{self, Verdict};

type Text = *const c_char;

/// `sizeof(struct crypt_data)`.
const CRYPT_DATA: c_int = 32_768;
/// What libxcrypt leaves in the output when it fails. No password matches it.
const FAILURE_TOKEN: &CStr = c"*0";

fn fail(errno: c_int) -> *mut c_char {
    // SAFETY: this thread's errno is always there to write.
    unsafe { *libc::__errno_location() = errno };
    null_mut()
}

/// Calls libcrypt's own function.
///
/// # Safety
/// `Function` must be the type of a pointer to it.
unsafe fn pass_on<Function>(name: &CStr, call: impl Fn(Function) -> *mut c_char) -> *mut c_char {
    // SAFETY: the names end in NULs, no library is ever closed, and the caller gives the type.
    unsafe {
        let mut function = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
        // Where only a plug-in of the program links libcrypt, it is not among the next.
        for library in [c"libcrypt.so.2", c"libcrypt.so.1"] {
            if !function.is_null() {
                break;
            }
            let library = libc::dlopen(library.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD);
            if !library.is_null() {
                function = libc::dlsym(library, name.as_ptr());
            }
        }
        if function.is_null() { fail(libc::ENOSYS) } else { call(transmute_copy(&function)) }
    }
}

/// How a function reports that the password is wrong or the hash malformed.
#[derive(Clone, Copy, PartialEq)]
enum Refusal {
    /// `crypt` and `crypt_r` return the failure token. Servers take null for a fault of their own.
    Token,
    /// `crypt_rn` and `crypt_ra` return null, because their callers store any other result.
    Null,
}

/// Serves a call for a marked hash, or gives `None` if the call is libcrypt's to serve.
///
/// # Safety
/// Each text must be null or a C string. `output` must give a `struct crypt_data`, or null if
/// there is no memory for one.
unsafe fn intercept(
    password: Text,
    stored: Text,
    refusal: Refusal,
    output: impl FnOnce() -> *mut c_void,
) -> Option<*mut c_char> {
    if password.is_null() || stored.is_null() {
        return None;
    }
    // SAFETY: both are C strings.
    let [password, stored] = [password, stored].map(|text| unsafe { CStr::from_ptr(text) });
    let verdict = verdict::of(password.to_bytes(), stored.to_bytes())?;
    // This is a copy, because either text may lie inside the output.
    let text = CString::from(if verdict == Verdict::Match { stored } else { FAILURE_TOKEN });
    let output = output().cast::<c_char>();
    if output.is_null() {
        return Some(fail(libc::ENOMEM));
    }
    // SAFETY: `verdict::of` has checked that the hash fits, and the token is shorter still.
    unsafe { output.copy_from_nonoverlapping(text.as_ptr(), text.count_bytes() + 1) };
    Some(match verdict {
        Verdict::Match => output,
        Verdict::Refused => {
            let null = fail(libc::EINVAL);
            if refusal == Refusal::Token { output } else { null }
        }
        Verdict::Unavailable => fail(libc::EIO),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn crypt(password: Text, stored: Text) -> *mut c_char {
    // As in libxcrypt, all calls share one buffer, so each overwrites the result of the last.
    static mut DATA: [u8; CRYPT_DATA as usize] = [0; CRYPT_DATA as usize];
    // SAFETY: the caller keeps crypt(3)'s contract, which allows only one thread at a time.
    unsafe { crypt_r(password, stored, (&raw mut DATA).cast()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn crypt_r(password: Text, stored: Text, data: *mut c_void) -> *mut c_char {
    type Own = unsafe extern "C" fn(Text, Text, *mut c_void) -> *mut c_char;
    // SAFETY: the caller keeps crypt_r(3)'s contract, so `data` starts with the output.
    unsafe {
        intercept(password, stored, Refusal::Token, || data)
            .unwrap_or_else(|| pass_on(c"crypt_r", |own: Own| own(password, stored, data)))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn crypt_rn(
    password: Text,
    stored: Text,
    data: *mut c_void,
    size: c_int,
) -> *mut c_char {
    type Own = unsafe extern "C" fn(Text, Text, *mut c_void, c_int) -> *mut c_char;
    // SAFETY: the caller keeps crypt_rn(3)'s contract, so `data` has `size` bytes.
    unsafe {
        // libcrypt refuses a buffer that is too small before it looks at the hash.
        if size >= CRYPT_DATA
            && let Some(result) = intercept(password, stored, Refusal::Null, || data)
        {
            return result;
        }
        pass_on(c"crypt_rn", |own: Own| own(password, stored, data, size))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn crypt_ra(
    password: Text,
    stored: Text,
    data: *mut *mut c_void,
    size: *mut c_int,
) -> *mut c_char {
    type Own = unsafe extern "C" fn(Text, Text, *mut *mut c_void, *mut c_int) -> *mut c_char;
    // SAFETY: the caller keeps crypt_ra(3)'s contract, so `*data` is null or from malloc.
    unsafe {
        let output = || {
            if (*data).is_null() || *size < CRYPT_DATA {
                libc::free(*data);
                *data = libc::calloc(1, CRYPT_DATA as usize);
                *size = if (*data).is_null() { 0 } else { CRYPT_DATA };
            }
            *data
        };
        intercept(password, stored, Refusal::Null, output)
            .unwrap_or_else(|| pass_on(c"crypt_ra", |own: Own| own(password, stored, data, size)))
    }
}
