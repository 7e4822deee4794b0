//! What the checks share.

use std::io;

use yescrypt_core::policy::{Policy, Scheme};
use yescrypt_core::{Fault, Result};

use crate::accounts::survey::{self, Account};
use crate::pam::stacks::{Module, Stacks};
use crate::system::boot::{self, CHECKER};
use crate::system::service::{self, Counters};
use crate::{application, conf};

/// The cure for a host that has no ROM or key yet.
pub const SETUP: &str = "run `yescryptctl setup --rom-size SIZE`, with a size such as 4G";

pub struct Facts {
    pub policy: Policy,
    /// The local ones, and then those in directories.
    pub accounts: Vec<Account>,
    /// Why a directory's accounts are missing from those.
    pub unseen: Option<Fault>,
    pub stacks: Stacks,
    pub service: io::Result<Option<Counters>>,
}

impl Facts {
    pub fn gather() -> Result<Self> {
        let policy = Policy::read();
        let mut accounts = survey::survey(&policy.secrets)?;
        let others = survey::in_directories(&policy.secrets, &accounts);
        let unseen = others.map(|others| accounts.extend(others)).err();
        Ok(Self { policy, accounts, unseen, stacks: Stacks::read()?, service: service::counters() })
    }

    /// Whether any hash needs what pam_unix lacks.
    pub fn any_protected(&self) -> bool {
        self.accounts.iter().any(|account| !account.hash.is_portable())
    }

    /// Whether any account's hash needs a ROM or key, or its next one will. A ROM alone may be
    /// there only for applications.
    pub fn is_committed(&self) -> bool {
        let config = &self.policy.config;
        let was_switched =
            self.stacks.authenticates_with(Module::Yescrypt) || boot::is_enabled(CHECKER);
        (config.rom.is_some() && was_switched) || config.key.is_some() || self.any_protected()
    }

    /// Whether the administrator has gone back to pam_unix, and nothing needs the secrets.
    pub fn has_left(&self) -> bool {
        self.policy.config.disabled
            && self.policy.config.rom.is_none()
            && !self.is_committed()
            && !self.stacks.authenticates_with(Module::Yescrypt)
            && application::groups(&self.policy.secrets).is_empty()
    }

    /// The kind of hash that `passwd` would make.
    pub fn new_scheme(&self) -> Result<Scheme> {
        let scheme = self.policy.scheme_for(None, conf::rounds(&self.stacks))?;
        scheme.key.as_ref().map(|name| self.policy.secrets.key(name)).transpose()?;
        Ok(scheme)
    }
}
