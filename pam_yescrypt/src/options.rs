//! Module arguments. Like pam_unix's, they match by prefix.

use std::ffi::CStr;

use libc::{LOG_ERR, LOG_NOTICE};
use yescrypt_protocol::{Escaped, MAX_REMEMBER};

use crate::libpam::Pam;

/// libpam reads the first three itself. The rest ask for what happens anyway, or for nothing.
const NEED_NOTHING: [&str; 6] =
    ["try_first_pass", "use_first_pass", "authtok_type=", "noreap", "obscure", "yescrypt"];
const OTHER_METHODS: [&str; 7] =
    ["gost_yescrypt", "sha512", "sha256", "blowfish", "md5", "bigcrypt", "des"];

#[derive(Clone, Copy, PartialEq)]
pub enum Stack {
    Password,
    Other,
}

#[derive(Default)]
pub struct Options {
    pub debug: bool,
    pub audit: bool,
    pub quiet: bool,
    pub nullok: bool,
    pub follow_profile: bool,
    pub nullresetok: bool,
    pub use_authtok: bool,
    pub nodelay: bool,
    pub likeauth: bool,
    pub broken_shadow: bool,
    pub no_pass_expiry: bool,
    pub shadow: bool,
    pub minlen: usize,
    pub remember: Option<u16>,
    pub rounds: Option<u8>,
}

impl Options {
    pub fn parse(pam: &Pam<'_>, arguments: &[&CStr], stack: Stack) -> Self {
        let mut options = Self { minlen: 6, ..Self::default() };
        for argument in arguments {
            let (text, shown) = (argument.to_string_lossy(), Escaped(argument.to_bytes()));
            let is = |prefix: &&str| text.starts_with(prefix);
            if let Some((_, switch)) = options.switches().into_iter().find(|(name, _)| is(name)) {
                *switch = true;
            } else if let Some((name @ ("minlen" | "remember" | "rounds"), value)) =
                text.split_once('=')
            {
                if stack != Stack::Password {
                    pam.log(
                        LOG_ERR,
                        format_args!("option {name} not allowed for this module type"),
                    );
                } else if let Err(rule) = options.set_number(name, value) {
                    pam.log(
                        LOG_ERR,
                        format_args!("option [{shown}] is ignored: it must be {rule}"),
                    );
                }
            } else if OTHER_METHODS.iter().any(is) || is(&"nis") {
                let why = "new passwords get a yescrypt hash in the local files";
                if stack == Stack::Password {
                    pam.log(LOG_NOTICE, format_args!("option [{shown}] has no effect: {why}"));
                }
            } else if !NEED_NOTHING.iter().any(is) {
                pam.log(LOG_ERR, format_args!("unrecognized option [{shown}]"));
            }
        }
        options.debug |= options.audit;
        options
    }

    fn switches(&mut self) -> [(&'static str, &mut bool); 12] {
        [
            ("debug", &mut self.debug),
            ("audit", &mut self.audit),
            ("quiet", &mut self.quiet),
            ("nullok", &mut self.nullok),
            ("follow_profile", &mut self.follow_profile),
            ("nullresetok", &mut self.nullresetok),
            ("use_authtok", &mut self.use_authtok),
            ("nodelay", &mut self.nodelay),
            ("likeauth", &mut self.likeauth),
            ("broken_shadow", &mut self.broken_shadow),
            ("no_pass_expiry", &mut self.no_pass_expiry),
            ("shadow", &mut self.shadow),
        ]
    }

    fn set_number(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        match (name, value.parse::<usize>()) {
            ("minlen", Ok(length)) => self.minlen = length,
            ("remember", Ok(0)) => self.remember = None,
            ("remember", Ok(count)) => self.remember = Some(count.min(MAX_REMEMBER.into()) as u16),
            ("rounds", Ok(cost @ 1..=11)) => self.rounds = Some(cost as u8),
            ("rounds", _) => return Err("a yescrypt cost from 1 to 11"),
            _ => return Err("a whole number"),
        }
        Ok(())
    }
}
