//! Requests. They borrow their passwords, so that neither side needs a copy.

use crate::frame::{Body, Malformed, REQUEST};

/// The longest password, as in libxcrypt.
pub const MAX_PASSWORD: usize = 511;
pub const MAX_NAME: usize = 1024;
pub const MAX_REMEMBER: u16 = 400;

/// Which account files a process sees: device and inode of passwd and of shadow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct View(pub(crate) [u8; 32]);

/// One question about one account.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Request<'a> {
    /// `yescryptd` answers only if its own view is the same.
    pub view: View,
    pub user: &'a [u8],
    pub action: Action<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action<'a> {
    /// The account's state, through NSS.
    State,
    /// Its state in the local files, which are what a change would write.
    LocalState,
    /// Whether this is its password.
    Verify {
        /// `None` for one that is too long, which matches nothing.
        password: Option<&'a [u8]>,
        /// Whether the empty password may match.
        allow_empty: bool,
    },
    Change(Change<'a>),
    /// `yescryptd`'s counters.
    Statistics,
    /// All that checking a wrong password takes, but not delayed or counted. It is for `status`.
    Probe,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Change<'a> {
    /// The present password. `None` is an administrator's change, free of ageing and history.
    pub old: Option<&'a [u8]>,
    pub new: &'a [u8],
    /// The module's `rounds=`, from 1 to 11.
    pub cost: Option<u8>,
    /// The module's `remember=`.
    pub remember: Option<u16>,
    /// Whether a hash kept in /etc/passwd moves to shadow.
    pub to_shadow: bool,
}

/// Stands for `None` in a 16-bit field.
pub(crate) const ABSENT: u16 = u16::MAX;

impl<'a> Request<'a> {
    /// The password to check, which is empty if the request has none.
    pub fn password(&self) -> &'a [u8] {
        match self.action {
            Action::Verify { password: Some(password), .. } => password,
            Action::Probe => b"probe",
            _ => b"",
        }
    }

    pub fn decode(frame: &'a [u8]) -> Result<Self, Malformed> {
        let (kind, mut body) = Body::open(REQUEST, frame)?;
        let body = &mut body;
        let missing = Malformed("a required field is absent");
        let view = View(body.array()?);
        let length = number(body, MAX_NAME)?;
        let user = text(body, length)?.ok_or(missing)?;
        let action = match kind {
            1 => Action::State,
            2 => Action::LocalState,
            3 => {
                let (allow_empty, length) = (body.flag()?, number(body, MAX_PASSWORD)?);
                Action::Verify { password: text(body, length)?, allow_empty }
            }
            4 => {
                let to_shadow = body.flag()?;
                let cost = match body.array()? {
                    [0] => None,
                    [cost @ 1..=11] => Some(cost),
                    _ => return Err(Malformed("the cost is out of range")),
                };
                let remember = number(body, MAX_REMEMBER.into())?;
                let lengths = (number(body, MAX_PASSWORD)?, number(body, MAX_PASSWORD)?);
                let (old, new) = (text(body, lengths.0)?, text(body, lengths.1)?);
                let new = new.filter(|new| !new.is_empty()).ok_or(missing)?;
                Action::Change(Change { old, new, cost, remember, to_shadow })
            }
            5 => Action::Statistics,
            6 => Action::Probe,
            _ => return Err(Malformed("unknown kind of request")),
        };
        Body(body.0).finish(Self { view, user, action })
    }
}

fn number(body: &mut Body<'_>, limit: usize) -> Result<Option<u16>, Malformed> {
    match u16::from_le_bytes(body.array()?) {
        ABSENT => Ok(None),
        number if usize::from(number) <= limit => Ok(Some(number)),
        _ => Err(Malformed("a field is over its limit")),
    }
}

fn text<'a>(body: &mut Body<'a>, length: Option<u16>) -> Result<Option<&'a [u8]>, Malformed> {
    match length.map(|length| body.take(length.into())).transpose()? {
        // C would stop reading there, and so check a shorter name or password.
        Some(bytes) if bytes.contains(&0) => Err(Malformed("a name or password holds a NUL")),
        text => Ok(text),
    }
}
