//! What a thief of this disk's account files could still guess.

use std::collections::BTreeSet;
use std::path::PathBuf;

use yescrypt_host::policy::Policy;
use yescrypt_host::{Result, files};

use super::accounts::Account;
use super::copies;
use super::description::Description;

pub type Names = BTreeSet<Vec<u8>>;

/// A file that no login reads, with hashes that can be guessed.
pub struct Leftover {
    pub path: PathBuf,
    /// `None` if it is not text, so that we cannot see into it.
    pub users: Option<Names>,
}

#[derive(Default)]
pub struct Exposure {
    pub unprotected: Names,
    pub empty: Names,
    pub leftovers: Vec<Leftover>,
    /// These two stay guessable by design.
    pub portable: Names,
    pub groups: Names,
}

impl Exposure {
    pub fn find(policy: &Policy, accounts: &[Account]) -> Result<Self> {
        let mut exposure = Self::default();
        for Account { name, hash, .. } in accounts {
            let list = match hash.method {
                "empty" => &mut exposure.empty,
                _ if !hash.is_guessable() => continue,
                _ if policy.config.is_portable(name) => &mut exposure.portable,
                _ => &mut exposure.unprotected,
            };
            list.insert(name.clone());
        }
        let paths = copies::USUAL.iter().map(PathBuf::from).chain(copies::strays());
        for mut leftover in Self::in_files(policy, paths)? {
            // What is left in a live file is on lines that no account uses.
            if let (true, Some(users)) = (copies::is_live(&leftover.path), &mut leftover.users) {
                users.retain(|user| !exposure.unprotected.contains(user));
            }
            if leftover.users.as_ref().is_none_or(|users| !users.is_empty()) {
                exposure.leftovers.push(leftover);
            }
        }
        for path in ["/etc/gshadow", "/etc/group"] {
            exposure
                .groups
                .extend(guessable(policy, &files::read(path.as_ref())?.unwrap_or_default()));
        }
        Ok(exposure)
    }

    /// Those of the files in which anything but a portable account's hash can be guessed.
    pub fn in_files(
        policy: &Policy,
        paths: impl Iterator<Item = PathBuf>,
    ) -> Result<Vec<Leftover>> {
        let mut leftovers = Vec::new();
        for path in paths {
            let text = files::read(&path)?.unwrap_or_default();
            let mut users = guessable(policy, &text);
            users.retain(|user| !policy.config.is_portable(user));
            if !users.is_empty() {
                leftovers.push(Leftover { path, users: Some(users) });
            } else if text.contains(&0) {
                leftovers.push(Leftover { path, users: None });
            }
        }
        Ok(leftovers)
    }

    pub fn is_none(&self) -> bool {
        self.unprotected.is_empty() && self.empty.is_empty() && self.leftovers.is_empty()
    }
}

fn guessable(policy: &Policy, text: &[u8]) -> Names {
    let hashes = copies::hashes(text)
        .filter(|(_, hash)| Description::of(&policy.secrets, hash).is_guessable());
    hashes.map(|(user, _)| user.to_vec()).collect()
}
