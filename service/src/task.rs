//! A request on its way through the queues.

use yescrypt_host::Bytes;
use yescrypt_host::policy::Policy;
use yescrypt_host::requests::caller::Role;
use yescrypt_host::requests::check::Check;
use yescrypt_host::requests::rehash;
use yescrypt_protocol::Request;

use crate::client::Client;

pub enum Task {
    New(Client),
    /// Its account has been looked up in a directory.
    Prepared(Box<Pending>),
}

impl Task {
    pub fn client(&self) -> &Client {
        match self {
            Self::New(client) => client,
            Self::Prepared(pending) => &pending.client,
        }
    }
}

/// A request that now needs only its hash.
pub struct Pending {
    pub client: Client,
    pub policy: Policy,
    pub role: Role,
    pub check: Check,
    pub field: Option<Bytes>,
}

impl Pending {
    pub fn request(&self) -> Request<'_> {
        self.client.request().expect("only a well-formed request is pending")
    }

    pub fn memory(&self) -> u64 {
        self.check.params().map_or(0, |params| params.memory()) + self.check.inner_memory()
    }

    pub fn pairs_with(&self, other: &Self) -> bool {
        other.check.interleaves()
            && other.check.params() == self.check.params()
            && other.memory() == self.memory()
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
