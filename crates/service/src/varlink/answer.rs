//! What the service says to an application.

use serde_json::{Value, json};
use yescrypt_core::Fault;

/// Each interface's name and text.
pub const INTERFACES: [(&str, &str); 2] = [
    ("org.varlink.service", include_str!("../../interfaces/org.varlink.service.varlink")),
    ("yescrypt.Passwords", include_str!("../../interfaces/yescrypt.Passwords.varlink")),
];

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Hash(String),
    Match {
        new_hash: Option<String>,
    },
    Mismatch,
    NeedsRehash(bool),
    /// The reason goes to the log, and never to the caller.
    Denied {
        reason: String,
    },
    Unavailable(String),
    Overloaded,
    Invalid(String),
    Info,
    Description(&'static str),
    InterfaceNotFound(String),
    MethodNotFound(String),
    InvalidParameter(String),
}

impl Answer {
    /// The message, with its NUL.
    pub fn encode(&self) -> Vec<u8> {
        let done = |parameters: Value| json!({ "parameters": parameters });
        let error = |name: &str, details: Value| json!({ "error": name, "parameters": details });
        let message = match self {
            Self::Hash(hash) => done(json!({ "hash": hash })),
            Self::Match { new_hash: Some(hash) } => done(json!({ "match": true, "newHash": hash })),
            Self::Match { new_hash: None } => done(json!({ "match": true })),
            Self::Mismatch => done(json!({ "match": false })),
            Self::NeedsRehash(needed) => done(json!({ "needed": needed })),
            Self::Denied { .. } => error("yescrypt.Passwords.Denied", json!({})),
            Self::Overloaded => error("yescrypt.Passwords.Overloaded", json!({})),
            Self::Unavailable(cause) => {
                error("yescrypt.Passwords.Unavailable", json!({ "cause": cause }))
            }
            Self::Invalid(cause) => error("yescrypt.Passwords.Invalid", json!({ "cause": cause })),
            Self::Info => done(json!({
                "vendor": "pam_yescrypt",
                "product": "yescryptd",
                "version": env!("CARGO_PKG_VERSION"),
                "url": "man:yescryptd(8)",
                "interfaces": INTERFACES.map(|(name, _)| name),
            })),
            Self::Description(text) => done(json!({ "description": text })),
            Self::InterfaceNotFound(name) => {
                error("org.varlink.service.InterfaceNotFound", json!({ "interface": name }))
            }
            Self::MethodNotFound(name) => {
                error("org.varlink.service.MethodNotFound", json!({ "method": name }))
            }
            Self::InvalidParameter(name) => {
                error("org.varlink.service.InvalidParameter", json!({ "parameter": name }))
            }
        };
        let mut bytes = message.to_string().into_bytes();
        bytes.push(0);
        bytes
    }

    /// The answer for a mistake that the caller has made.
    pub fn invalid(fault: Fault) -> Self {
        Self::Invalid(fault.to_string())
    }
}

impl From<Fault> for Answer {
    fn from(fault: Fault) -> Self {
        Self::Unavailable(fault.to_string())
    }
}
