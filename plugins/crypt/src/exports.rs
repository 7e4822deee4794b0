//! The functions of crypt.h that hash. Each has libxcrypt's contract.

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute_copy;
use std::ptr::null_mut;

use crate::verdict::{self, OUTPUT};

type Text = *const c_char;

/// `sizeof(struct crypt_data)`.
const CRYPT_DATA: c_int = 32_768;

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

/// The result for a marked hash, written where `output` says, or `None` for any other.
///
/// # Safety
/// Each text must be null or a C string, and `output` must give null or [`OUTPUT`] writable bytes.
unsafe fn intercept(
    password: Text,
    stored: Text,
    output: impl FnOnce() -> *mut c_void,
) -> Option<*mut c_char> {
    if password.is_null() || stored.is_null() {
        return None;
    }
    // SAFETY: both are C strings.
    let [password, stored] = [password, stored].map(|text| unsafe { CStr::from_ptr(text) });
    let hash = verdict::ours(stored.to_bytes())?;
    let Some(result) = verdict::result(password.to_bytes(), stored.to_bytes(), hash) else {
        return Some(fail(libc::EIO));
    };
    let output = output().cast::<u8>();
    if output.is_null() {
        return Some(fail(libc::ERANGE));
    }
    // SAFETY: `ours` has checked that the result fits, and it is in a buffer of our own.
    unsafe { output.copy_from_nonoverlapping(result.as_ptr(), result.len()) };
    Some(output.cast())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn crypt(password: Text, stored: Text) -> *mut c_char {
    type Own = unsafe extern "C" fn(Text, Text) -> *mut c_char;
    thread_local!(static RESULT: UnsafeCell<[u8; OUTPUT]> = const { UnsafeCell::new([0; OUTPUT]) });
    // SAFETY: the caller keeps crypt(3)'s contract, and the buffer lasts as long as the thread.
    unsafe {
        intercept(password, stored, || RESULT.with(UnsafeCell::get).cast())
            .unwrap_or_else(|| pass_on(c"crypt", |own: Own| own(password, stored)))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn crypt_r(password: Text, stored: Text, data: *mut c_void) -> *mut c_char {
    type Own = unsafe extern "C" fn(Text, Text, *mut c_void) -> *mut c_char;
    // SAFETY: the caller keeps crypt_r(3)'s contract, so `data` starts with the output.
    unsafe {
        intercept(password, stored, || data)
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
        intercept(password, stored, || if size >= CRYPT_DATA { data } else { null_mut() })
            .unwrap_or_else(|| pass_on(c"crypt_rn", |own: Own| own(password, stored, data, size)))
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
        intercept(password, stored, output)
            .unwrap_or_else(|| pass_on(c"crypt_ra", |own: Own| own(password, stored, data, size)))
    }
}
