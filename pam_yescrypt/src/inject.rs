//! Panics on demand, to test that none reaches the caller. Never in an installed module.

use std::ffi::CStr;

use crate::libpam::{Data, Pam};

#[derive(Clone, Copy)]
struct Trap;

impl Data for Trap {
    const PREFIX: &'static str = "pam_yescrypt trap";

    fn at_end(self, pam: &Pam<'_>, _: &[u8]) {
        pam.log(libc::LOG_NOTICE, "panicking in a clean-up");
        panic!("injected");
    }
}

pub fn panic_if_asked(pam: &mut Pam<'_>, arguments: &[&CStr]) {
    if arguments.contains(&c"panic") {
        let _ = pam.keep(b"", Trap);
        panic!("injected");
    }
}
