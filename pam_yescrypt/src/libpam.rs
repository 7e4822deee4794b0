//! A safe face on the calls into libpam that pam-bindings lacks.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_ulong, c_void};
use std::fmt::Display;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use pam::constants::{PAM_ERROR_MSG, PAM_SILENT, PAM_TEXT_INFO, PamFlag, PamResultCode};
use pam::items::ItemType;
use pam::module::PamHandle;

/// Success, or the code to return.
pub type Outcome<T = ()> = Result<T, PamResultCode>;

type CleanUp = extern "C" fn(*mut PamHandle, *mut c_void, c_int);

#[link(name = "pam")]
unsafe extern "C" {
    fn pam_get_user(pam: *mut PamHandle, user: &mut *const c_char, prompt: *const c_char) -> c_int;
    fn pam_get_authtok(
        pam: *mut PamHandle,
        item: c_int,
        token: &mut *const c_char,
        prompt: *const c_char,
    ) -> c_int;
    fn pam_get_item(pam: *const PamHandle, item: c_int, value: &mut *const c_void) -> c_int;
    fn pam_set_item(pam: *mut PamHandle, item: c_int, value: *const c_void) -> c_int;
    fn pam_get_data(pam: *const PamHandle, name: *const c_char, data: &mut *const c_void) -> c_int;
    fn pam_set_data(
        pam: *mut PamHandle,
        name: *const c_char,
        data: *mut c_void,
        clean_up: CleanUp,
    ) -> c_int;
    fn pam_fail_delay(pam: *mut PamHandle, microseconds: c_uint) -> c_int;
    fn pam_syslog(pam: *const PamHandle, priority: c_int, format: *const c_char, ...);
    fn pam_prompt(
        pam: *mut PamHandle,
        style: c_int,
        reply: *mut *mut c_char,
        format: *const c_char,
        ...
    ) -> c_int;
    fn pam_modutil_getlogin(pam: *mut PamHandle) -> *const c_char;
    fn pam_modutil_getpwnam(pam: *mut PamHandle, user: *const c_char) -> *const libc::passwd;
}

unsafe extern "C" {
    fn dgettext(domain: *const c_char, text: *const c_char) -> *const c_char;
    fn dngettext(
        domain: *const c_char,
        one: *const c_char,
        many: *const c_char,
        count: c_ulong,
    ) -> *const c_char;
    fn pthread_setcancelstate(state: c_int, old: &mut c_int) -> c_int;
}

const CATALOGUE: &CStr = c"Linux-PAM";
const CANCEL_DISABLE: c_int = 1;
/// In a clean-up's status: the data is being replaced, or this is a forked child's `pam_end`.
const DATA_REPLACED_OR_SILENT: c_int = 0x2000_0000 | 0x4000_0000;

/// A value kept with the handle from one call to the next.
pub trait Data: Copy {
    /// What all names of this type's values start with. No other type may be stored there.
    const PREFIX: &'static str;
    /// Called by `pam_end`.
    fn at_end(self, _pam: &Pam<'_>, _name: &[u8]) {}
}

/// The value comes first, where another module that knows the name expects it.
#[repr(C)]
struct Kept<T> {
    value: T,
    name: Vec<u8>,
}

/// One call into the module.
pub struct Pam<'a> {
    handle: *mut PamHandle,
    flags: PamFlag,
    cancel_state: c_int,
    call: PhantomData<&'a mut PamHandle>,
}

pub fn outcome(status: c_int) -> Outcome {
    match PamResultCode::try_from(status) {
        Ok(PamResultCode::PAM_SUCCESS) => Ok(()),
        other => Err(other.unwrap_or(PamResultCode::PAM_SYSTEM_ERR)),
    }
}

fn c_string(bytes: impl IntoIterator<Item = u8>) -> CString {
    CString::new(bytes.into_iter().filter(|&byte| byte != 0).collect::<Vec<u8>>())
        .unwrap_or_default()
}

/// # Safety
/// `text` must be null or a C string that lives for `'a`.
unsafe fn bytes<'a>(text: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes())
}

/// `text` in the user's language.
pub fn translated(text: &CStr) -> Vec<u8> {
    // SAFETY: both are C strings, and the result is `text` or lies in the mapped catalogue.
    unsafe { bytes(dgettext(CATALOGUE.as_ptr(), text.as_ptr())) }.unwrap_or_default().to_vec()
}

/// The form for `count` in the user's language.
pub fn translated_plural(one: &CStr, many: &CStr, count: u32) -> Vec<u8> {
    // SAFETY: as in `translated`.
    let form =
        unsafe { bytes(dngettext(CATALOGUE.as_ptr(), one.as_ptr(), many.as_ptr(), count.into())) };
    form.unwrap_or_default().to_vec()
}

/// `template` with `value` for its one `%s` or `%d`.
pub fn filled(mut template: Vec<u8>, value: impl Display) -> Vec<u8> {
    if let Some(at) = template.windows(2).position(|pair| pair == b"%s" || pair == b"%d") {
        template.splice(at..at + 2, value.to_string().into_bytes());
    }
    template
}

impl<'a> Pam<'a> {
    pub fn new(handle: &'a mut PamHandle, flags: PamFlag) -> Self {
        let mut cancel_state = 0;
        // SAFETY: it writes one integer. Cancelling a thread inside Rust code would abort the
        // caller, so a cancellation waits until we return.
        unsafe { pthread_setcancelstate(CANCEL_DISABLE, &mut cancel_state) };
        Self { handle, flags, cancel_state, call: PhantomData }
    }

    pub fn has_flag(&self, flag: PamFlag) -> bool {
        self.flags & flag != 0
    }

    /// The user's name, asked for if need be.
    pub fn user(&mut self) -> Outcome<Vec<u8>> {
        let mut user = ptr::null();
        // SAFETY: the handle is live, and libpam gives null or a C string, which is copied now.
        unsafe {
            outcome(pam_get_user(self.handle, &mut user, ptr::null()))?;
            bytes(user).map(<[u8]>::to_vec).ok_or(PamResultCode::PAM_USER_UNKNOWN)
        }
    }

    /// Makes sure that a password item is set, by prompting if the module's arguments allow.
    pub fn obtain(&mut self, token: ItemType) -> Outcome {
        // SAFETY: the handle is live, and `&mut self` shows that no item is borrowed.
        outcome(unsafe {
            pam_get_authtok(self.handle, token as c_int, &mut ptr::null(), ptr::null())
        })
    }

    /// Makes libpam wipe and forget the new password.
    pub fn forget_token(&mut self) {
        // SAFETY: as in `obtain`.
        unsafe { pam_set_item(self.handle, ItemType::AuthTok as c_int, ptr::null()) };
    }

    /// A text item, in libpam's own memory. The module makes no copy of a password.
    pub fn item(&self, item: ItemType) -> Option<&[u8]> {
        use ItemType::*;
        assert!(matches!(item, Service | User | Tty | RHost | RUser | AuthTok | OldAuthTok));
        let mut value = ptr::null();
        // SAFETY: these items are null or C strings, and changing one takes `&mut self`.
        unsafe {
            outcome(pam_get_item(self.handle, item as c_int, &mut value)).ok()?;
            bytes(value.cast())
        }
    }

    /// Who is logged in on the terminal.
    pub fn login_name(&self) -> Vec<u8> {
        // SAFETY: the handle is live, and the result is null or a C string, which is copied now.
        unsafe { bytes(pam_modutil_getlogin(self.handle)) }.unwrap_or_default().to_vec()
    }

    pub fn uid_of(&self, user: &[u8]) -> Option<u32> {
        let user = CString::new(user).ok()?;
        // SAFETY: the result is null or an entry that lives as long as the handle.
        unsafe { pam_modutil_getpwnam(self.handle, user.as_ptr()).as_ref() }
            .map(|entry| entry.pw_uid)
    }

    pub fn request_delay(&self, microseconds: u32) {
        // SAFETY: the handle is live.
        unsafe { pam_fail_delay(self.handle, microseconds) };
    }

    pub fn log(&self, priority: c_int, message: impl Display) {
        let text = c_string(message.to_string().into_bytes());
        // SAFETY: the format takes one C string.
        unsafe { pam_syslog(self.handle, priority, c"%s".as_ptr(), text.as_ptr()) }
    }

    fn say(&mut self, style: c_int, text: Vec<u8>) -> Outcome {
        if self.has_flag(PAM_SILENT) {
            return Ok(());
        }
        let text = c_string(text);
        // SAFETY: the format takes one C string, and a null reply pointer means "none wanted".
        outcome(unsafe {
            pam_prompt(self.handle, style, ptr::null_mut(), c"%s".as_ptr(), text.as_ptr())
        })
    }

    pub fn inform(&mut self, text: Vec<u8>) -> Outcome {
        self.say(PAM_TEXT_INFO, text)
    }

    /// Shows an error, which stands whether or not the user could be told.
    pub fn complain(&mut self, text: Vec<u8>) {
        let _ = self.say(PAM_ERROR_MSG, text);
    }

    pub fn recall<T: Data>(&self, name: &[u8]) -> Option<T> {
        let (key, mut data) =
            (c_string(T::PREFIX.bytes().chain(name.iter().copied())), ptr::null());
        // SAFETY: by `Data`'s rule, what is stored under this key is null or starts with a `T`.
        unsafe {
            outcome(pam_get_data(self.handle, key.as_ptr(), &mut data)).ok()?;
            data.cast::<T>().as_ref().copied()
        }
    }

    pub fn keep<T: Data>(&self, name: &[u8], value: T) -> Outcome {
        let key = c_string(T::PREFIX.bytes().chain(name.iter().copied()));
        let data = Box::into_raw(Box::new(Kept { value, name: name.to_vec() }));
        // SAFETY: on success libpam owns the box and gives it to `clean_up::<T>` once; on failure
        // it is still ours.
        unsafe {
            outcome(pam_set_data(self.handle, key.as_ptr(), data.cast(), clean_up::<T>))
                .inspect_err(|_| drop(Box::from_raw(data)))
        }
    }
}

impl Drop for Pam<'_> {
    fn drop(&mut self) {
        // SAFETY: it writes one integer.
        unsafe { pthread_setcancelstate(self.cancel_state, &mut 0) };
    }
}

extern "C" fn clean_up<T: Data>(handle: *mut PamHandle, data: *mut c_void, status: c_int) {
    // SAFETY: `data` is the box from `keep::<T>`, and the handle is the one that it was kept with.
    let (kept, handle) = unsafe { (Box::from_raw(data.cast::<Kept<T>>()), handle.as_mut()) };
    if let Some(handle) = handle.filter(|_| status & DATA_REPLACED_OR_SILENT == 0) {
        let _ =
            catch_unwind(AssertUnwindSafe(|| kept.value.at_end(&Pam::new(handle, 0), &kept.name)));
    }
}
