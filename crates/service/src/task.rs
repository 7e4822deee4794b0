//! A request on its way through the queues.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Instant;

use nix::poll::{PollFd, PollFlags, poll};
use yescrypt_core::Bytes;
use yescrypt_core::policy::config::Config;
use yescrypt_core::policy::{Policy, Scheme};
use yescrypt_core::requests::caller::Role;
use yescrypt_core::requests::check::Check;
use yescrypt_core::requests::rehash;
use yescrypt_protocol::Request;

use crate::client::Client;
use crate::fairness::Party;
use crate::snapshot::Snapshot;
use crate::varlink::connection::Connection;
use crate::varlink::question::Question;

pub enum Task {
    New(Client),
    /// Its account has been looked up in a directory.
    Prepared(Box<Pending>),
    Call(Box<Call>),
}

impl Task {
    pub fn party(&self) -> Party {
        match self {
            Self::New(client) => Party::Login(client.caller.uid),
            Self::Prepared(pending) => Party::Login(pending.client.caller.uid),
            Self::Call(call) => Party::Application(call.connection.caller.uid),
        }
    }

    pub fn arrived(&self) -> Instant {
        match self {
            Self::New(client) => client.arrived,
            Self::Prepared(pending) => pending.client.arrived,
            Self::Call(call) => call.connection.active,
        }
    }

    pub fn has_hung_up(&self) -> bool {
        let socket = match self {
            Self::New(client) => client.as_fd(),
            Self::Prepared(pending) => pending.client.as_fd(),
            Self::Call(call) => call.connection.as_fd(),
        };
        poll(&mut [PollFd::new(socket, PollFlags::empty())], 0u16) == Ok(1)
    }
}

/// An application's call.
pub struct Call {
    pub connection: Connection,
    pub question: Question,
}

/// A call that now needs only its check.
pub struct Verification {
    pub call: Call,
    pub snapshot: Arc<Snapshot>,
    pub check: Check,
    /// What a match should be hashed anew under.
    pub upgrade: Option<Scheme>,
}

/// A check that a worker holds, for a login or for an application.
pub enum Ready {
    Login(Box<Pending>),
    Application(Box<Verification>),
}

impl Ready {
    pub fn check(&self) -> &Check {
        match self {
            Self::Login(pending) => &pending.check,
            Self::Application(verification) => &verification.check,
        }
    }

    pub fn password(&self) -> &[u8] {
        match self {
            Self::Login(pending) => pending.request().password(),
            Self::Application(verification) => &verification.call.question.password,
        }
    }

    pub fn config(&self) -> &Config {
        match self {
            Self::Login(pending) => &pending.policy.config,
            Self::Application(verification) => &verification.snapshot.policy.config,
        }
    }

    pub fn memory(&self) -> u64 {
        self.check().params().map_or(0, |params| params.memory()) + self.check().inner_memory()
    }

    pub fn pairs_with(&self, other: &Self) -> bool {
        other.check().interleaves()
            && other.check().params() == self.check().params()
            && other.memory() == self.memory()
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

    pub fn is_due_a_rehash(&self) -> bool {
        let (Role::Root, Some(field)) = (self.role, &self.field) else { return false };
        let (user, password) = (self.request().user, self.request().password());
        let Some(scheme) = rehash::wanted(&self.policy, user, field, password) else {
            return false;
        };
        rehash::is_worthwhile(&self.policy, user, field, &scheme) == Ok(true)
    }
}
