//! The module's request on its way through the queues.

use yescrypt_core::Bytes;
use yescrypt_core::policy::Policy;
use yescrypt_core::policy::config::Config;
use yescrypt_core::requests::caller::Role;
use yescrypt_core::requests::check::Check;
use yescrypt_core::requests::rehash;
use yescrypt_core::secrets::Secrets;
use yescrypt_protocol::{Action, Malformed, Request};

use crate::connections::connection::Connection;
use crate::scheduling::fairness::Party;
use crate::scheduling::queue::Waiting;

/// A request as it came.
pub struct Login {
    pub connection: Connection,
    pub message: Bytes,
}

impl Login {
    pub fn request(&self) -> Result<Request<'_>, Malformed> {
        Request::decode(&self.message)
    }

    /// Reads the policy, if the answer can depend on it. With `nullok`, each login first asks about
    /// its account's state, and no setting has a say in what root learns of that.
    pub fn policy(&self) -> Policy {
        let is_about_state = self.request().is_ok_and(|request| request.action == Action::State);
        if is_about_state && self.connection.caller.uid == 0 {
            return Policy { config: Config::default(), secrets: Secrets::default() };
        }
        Policy::read()
    }
}

/// A request that now needs only its hash.
pub struct Pending {
    pub login: Login,
    pub policy: Policy,
    pub role: Role,
    pub check: Check,
    pub field: Option<Bytes>,
}

impl Pending {
    pub fn request(&self) -> Request<'_> {
        self.login.request().expect("only a well-formed request is pending")
    }

    pub fn is_due_a_rehash(&self) -> bool {
        let (Role::Root, Some(field)) = (self.role, &self.field) else { return false };
        let (user, password) = (self.request().user, self.request().password());
        let Some(scheme) = rehash::wanted(&self.policy, user, field, password) else {
            return false;
        };
        rehash::is_worthwhile(&self.policy, user, field, &scheme) == Ok(true)
    }
}

pub enum Task {
    New(Login),
    /// Its account has been looked up in a directory.
    LookedUp(Box<Pending>),
}

impl Task {
    pub fn into_login(self) -> Login {
        match self {
            Self::New(login) => login,
            Self::LookedUp(pending) => pending.login,
        }
    }
}

impl Waiting for Task {
    fn party(&self) -> Party {
        match self.connection().user {
            0 => Party::Root,
            uid => Party::User(uid),
        }
    }

    fn connection(&self) -> &Connection {
        match self {
            Self::New(login) => &login.connection,
            Self::LookedUp(pending) => &pending.login.connection,
        }
    }
}
