//! The one error type.

use std::{fmt, io};

use yescrypt_protocol::Reply;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// Something that is needed is not there.
    Absent,
    /// It is there, but cannot be trusted or understood.
    Damaged,
    /// It is here, but sealed, and has not been unsealed since the boot.
    Sealed,
    /// What someone typed or configured makes no sense.
    Invalid,
    /// It could be done, but a rule or a limit forbids it.
    Refused,
    /// Another program is in the way; later it may work.
    Busy,
    /// The system or another program failed.
    System,
}

/// What went wrong, for a person to read. It never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    pub cause: String,
    /// What to do about it, where there is something.
    pub cure: Option<String>,
}

pub type Result<T, E = Fault> = std::result::Result<T, E>;

/// Makes a [`Fault`] from a [`FaultKind`] and a cause, which is given as to `format!`.
#[macro_export]
macro_rules! fault {
    ($kind:ident, $($cause:tt)*) => {
        $crate::Fault { kind: $crate::FaultKind::$kind, cause: format!($($cause)*), cure: None }
    };
}

impl Fault {
    pub fn cure(self, cure: impl fmt::Display) -> Self {
        Self { cure: Some(cure.to_string()), ..self }
    }

    /// The same, with what was being done in front of its cause.
    pub fn within(self, doing: impl fmt::Display) -> Self {
        Self { cause: format!("{doing}: {}", self.cause), ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cure {
            Some(cure) => write!(f, "{}; {cure}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

impl std::error::Error for Fault {}

impl From<yescrypt_rom::Error> for Fault {
    fn from(error: yescrypt_rom::Error) -> Self {
        if let yescrypt_rom::Error::OutOfMemory { .. } = error {
            let cure = "free some, or raise the calling service's memory limit";
            return fault!(System, "{error}").cure(cure);
        }
        fault!(Invalid, "{error}")
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        fault!(System, "{error}")
    }
}

impl From<nix::Error> for Fault {
    fn from(errno: nix::Error) -> Self {
        io::Error::from(errno).into()
    }
}

impl From<Fault> for Reply {
    fn from(fault: Fault) -> Self {
        Self::Unavailable(fault.to_string())
    }
}

/// [`Fault::within`], for a result.
pub trait Context<T> {
    fn context(self, doing: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<Fault>> Context<T> for Result<T, E> {
    fn context(self, doing: impl fmt::Display) -> Result<T> {
        self.map_err(|error| error.into().within(doing))
    }
}
