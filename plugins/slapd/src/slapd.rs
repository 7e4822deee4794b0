//! slapd's interface for password schemes. It exports these functions but ships no header.

use std::ffi::{CStr, c_char, c_int, c_ulong};

use crate::passwords;

const OK: c_int = 0;
const ERROR: c_int = -1;
const SCHEME: &CStr = c"{CRYPT}";

/// `struct berval`.
#[repr(C)]
struct Value {
    length: c_ulong,
    bytes: *const u8,
}

type Message = *mut *const c_char;
type Check = unsafe extern "C" fn(&Value, &Value, &Value, Message) -> c_int;
type Hash = unsafe extern "C" fn(&Value, &Value, *mut Value, Message) -> c_int;

unsafe extern "C" {
    fn lutil_passwd_add(scheme: &Value, check: Check, hash: Hash) -> c_int;
    safe fn ber_memalloc(size: c_ulong) -> *mut u8;
}

impl Value {
    fn as_slice(&self) -> &[u8] {
        if self.bytes.is_null() {
            return &[];
        }
        // SAFETY: slapd's values have `length` bytes, which outlive the call that they come in.
        unsafe { std::slice::from_raw_parts(self.bytes, self.length as usize) }
    }
}

extern "C" fn check(_scheme: &Value, stored: &Value, password: &Value, _: Message) -> c_int {
    if passwords::matches(password.as_slice(), stored.as_slice()) { OK } else { ERROR }
}

unsafe extern "C" fn hash(_: &Value, password: &Value, out: *mut Value, why: Message) -> c_int {
    let Some(hash) = passwords::hash(password.as_slice()) else {
        if !why.is_null() {
            // SAFETY: slapd gives room for one pointer, and the text is static.
            unsafe { *why = c"yescryptd made no hash; the server's log says why".as_ptr() };
        }
        return ERROR;
    };
    let bytes = ber_memalloc(hash.len() as c_ulong + 1);
    if bytes.is_null() {
        return ERROR;
    }
    // SAFETY: `bytes` has room for the hash and a NUL, and slapd gives room for one value.
    unsafe {
        bytes.copy_from_nonoverlapping(hash.as_ptr(), hash.len());
        bytes.add(hash.len()).write(0);
        out.write(Value { length: hash.len() as c_ulong, bytes });
    }
    OK
}

/// slapd finds the latest scheme of a name first.
#[unsafe(no_mangle)]
extern "C" fn init_module(_count: c_int, _arguments: *const *const c_char) -> c_int {
    let scheme = Value { length: SCHEME.count_bytes() as c_ulong, bytes: SCHEME.as_ptr().cast() };
    // SAFETY: slapd copies the value, whose text is static, and the functions have its types.
    unsafe { lutil_passwd_add(&scheme, check, hash) }
}
