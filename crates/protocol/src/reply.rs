//! Replies. None carries a hash or any other secret.

use crate::frame::{REPLY, header};

pub(crate) const MAX_TEXT: usize = 2048;

/// What an account's dates mean today.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ageing {
    Valid,
    /// The last change is dated in the future, so the password does not age yet.
    ChangedInFuture,
    /// The password expires in so many days.
    ExpiresIn(u32),
    /// The administrator demands a new password.
    ChangeForced,
    /// The password is past its maximum age.
    PasswordExpired,
    /// It is so far past it that the account is closed.
    Inactive,
    /// The account has reached its expiry date.
    AccountExpired,
}

/// What may be known about an account without its password.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccountState {
    /// The hash field is empty.
    pub empty: bool,
    /// The password is younger than its minimum age.
    pub too_young: bool,
    pub ageing: Ageing,
}

/// An answer. Text names a cause, and a cure if there is one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The request is waiting its turn; another reply follows.
    Waiting,
    Match {
        /// `yescryptd` would have liked to rehash it, but cannot write.
        rehash_due: bool,
    },
    /// The password is wrong, or the account is locked.
    Mismatch,
    UnknownUser,
    /// The account's state. To a change: the state forbids it.
    State(AccountState),
    /// The account's shadow entry is missing or unreadable.
    NoShadow(String),
    /// The caller may not ask this.
    Denied,
    /// Something that the request needs is missing or broken.
    Unavailable(String),
    /// `yescryptd` has no room for the request.
    Overloaded,
    /// `yescryptd` sees other account files than the caller does.
    OtherFiles,
    Changed,
    /// The new password is in the history.
    Reused,
    /// The history file cannot be read.
    NoHistory(String),
    /// Another program holds the lock on the account files.
    LockBusy,
    /// `name=number` pairs, separated by spaces.
    Statistics(String),
}

impl Reply {
    pub fn encode(&self) -> Vec<u8> {
        let (kind, body) = match self {
            Self::Waiting => (1, Vec::new()),
            Self::Match { rehash_due } => (2, vec![u8::from(*rehash_due)]),
            Self::Mismatch => (3, Vec::new()),
            Self::UnknownUser => (4, Vec::new()),
            Self::State(state) => (5, state.encode()),
            Self::NoShadow(text) => (6, one_line(text)),
            Self::Denied => (7, Vec::new()),
            Self::Unavailable(text) => (8, one_line(text)),
            Self::Overloaded => (9, Vec::new()),
            Self::OtherFiles => (10, Vec::new()),
            Self::Changed => (11, Vec::new()),
            Self::Reused => (12, Vec::new()),
            Self::NoHistory(text) => (13, one_line(text)),
            Self::LockBusy => (14, Vec::new()),
            Self::Statistics(text) => (15, one_line(text)),
        };
        [header(REPLY, kind, body.len()), body].concat()
    }
}

impl AccountState {
    fn encode(&self) -> Vec<u8> {
        let (ageing, days) = match self.ageing {
            Ageing::Valid => (0, 0),
            Ageing::ExpiresIn(days) => (1, days),
            Ageing::ChangeForced => (2, 0),
            Ageing::PasswordExpired => (3, 0),
            Ageing::Inactive => (4, 0),
            Ageing::AccountExpired => (5, 0),
            Ageing::ChangedInFuture => (6, 0),
        };
        [&[self.empty.into(), self.too_young.into(), ageing][..], &days.to_le_bytes()].concat()
    }
}

fn one_line(text: &str) -> Vec<u8> {
    let fitting = text.char_indices().take_while(|&(at, c)| at + c.len_utf8() <= MAX_TEXT);
    fitting.map(|(_, c)| if c.is_control() { '?' } else { c }).collect::<String>().into_bytes()
}
