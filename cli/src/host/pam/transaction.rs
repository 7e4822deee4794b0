//! A PAM client that types one password.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr;

const PROMPT_ECHO_OFF: c_int = 1;
const FAIL_DELAY: c_int = 10;
const BUF_ERR: c_int = 5;

#[repr(C)]
struct Message {
    style: c_int,
    text: *const c_char,
}

#[repr(C)]
struct Response {
    text: *mut c_char,
    code: c_int,
}

#[repr(C)]
struct Conversation {
    function: unsafe extern "C" fn(
        c_int,
        *const *const Message,
        *mut *mut Response,
        *const c_char,
    ) -> c_int,
    password: *const c_char,
}

// By its run-time name, so that building the tool needs no PAM headers.
#[link(name = "libpam.so.0", modifiers = "+verbatim")]
unsafe extern "C" {
    fn pam_start(
        service: *const c_char,
        user: *const c_char,
        talk: &Conversation,
        pam: &mut *mut c_void,
    ) -> c_int;
    fn pam_set_item(pam: *mut c_void, item: c_int, value: *const c_void) -> c_int;
    fn pam_authenticate(pam: *mut c_void, flags: c_int) -> c_int;
    fn pam_acct_mgmt(pam: *mut c_void, flags: c_int) -> c_int;
    fn pam_strerror(pam: *mut c_void, code: c_int) -> *const c_char;
    fn pam_end(pam: *mut c_void, code: c_int) -> c_int;
}

unsafe extern "C" fn converse(
    count: c_int,
    messages: *const *const Message,
    out: *mut *mut Response,
    password: *const c_char,
) -> c_int {
    // SAFETY: libpam gives `count` messages and our own C string, and frees the replies.
    unsafe {
        let replies = libc::calloc(count as usize, size_of::<Response>()).cast::<Response>();
        if replies.is_null() {
            return BUF_ERR;
        }
        for i in (0..count as usize).filter(|&i| (**messages.add(i)).style == PROMPT_ECHO_OFF) {
            (*replies.add(i)).text = libc::strdup(password);
        }
        *out = replies;
    }
    0
}

extern "C" fn no_delay(_: c_int, _: c_uint, _: *mut c_void) {}

/// Authenticates, or with no password checks the account. The error is libpam's message.
pub fn run(service: &str, user: &str, password: Option<&str>) -> Result<(), String> {
    let [service, user, typed] =
        [service, user, password.unwrap_or("")].map(|text| CString::new(text).unwrap_or_default());
    let (talk, mut pam) =
        (Conversation { function: converse, password: typed.as_ptr() }, ptr::null_mut());
    // SAFETY: the strings and the conversation outlive the handle, which is used only if it was
    // made. libpam's messages are static.
    unsafe {
        let mut code = pam_start(service.as_ptr(), user.as_ptr(), &talk, &mut pam);
        if code == 0 {
            pam_set_item(pam, FAIL_DELAY, no_delay as *const c_void);
            code =
                if password.is_some() { pam_authenticate(pam, 0) } else { pam_acct_mgmt(pam, 0) };
            pam_end(pam, code);
        }
        if code == 0 {
            Ok(())
        } else {
            Err(CStr::from_ptr(pam_strerror(ptr::null_mut(), code)).to_string_lossy().into())
        }
    }
}
