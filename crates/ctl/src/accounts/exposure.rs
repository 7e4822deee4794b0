//! What a thief of this disk's account files could still guess.

use std::path::{Path, PathBuf};

use yescrypt_core::Result;
use yescrypt_core::policy::Policy;

use super::copies;
use super::description::{Description, Holds};
use super::survey::Account;
use crate::system::lines;
use crate::system::names::Names;
use crate::ui::output;

/// A file that no login reads, with hashes that can be guessed.
pub struct Leftover {
    pub path: PathBuf,
    /// `None` if it is not text, so that we cannot see into it.
    pub users: Option<Names>,
    pub cure: String,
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
            let list = match hash.holds {
                Holds::Empty => &mut exposure.empty,
                _ if !hash.is_guessable() => continue,
                _ if policy.config.is_portable(name) => &mut exposure.portable,
                _ => &mut exposure.unprotected,
            };
            list.push(name);
        }
        let paths = copies::usual().into_iter().chain(copies::strays());
        for mut leftover in Self::in_files(policy, paths)? {
            // What is left in a live file is on lines that no account uses.
            if let (true, Some(users)) = (copies::is_live(&leftover.path), &mut leftover.users) {
                *users = users.without(&exposure.unprotected);
            }
            if leftover.users.as_ref().is_none_or(|users| !users.is_empty()) {
                exposure.leftovers.push(leftover);
            }
        }
        for path in ["/etc/gshadow", "/etc/group"] {
            exposure.groups.append(Contents::of(path.as_ref(), |_| true)?.guessable);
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
            let contents = Contents::of(&path, |user| !policy.config.is_portable(user))?;
            if contents.is_binary {
                leftovers.push(Leftover { path, users: None, cure: "delete it".into() });
            } else if !contents.guessable.is_empty() {
                let cure = format!("run `yescryptctl protect {}`", output::path(&path));
                leftovers.push(Leftover { path, users: Some(contents.guessable), cure });
            }
        }
        Ok(leftovers)
    }

    pub fn is_none(&self) -> bool {
        self.unprotected.is_empty() && self.empty.is_empty() && self.leftovers.is_empty()
    }
}

#[derive(Default)]
struct Contents {
    guessable: Names,
    is_binary: bool,
}

impl Contents {
    fn of(path: &Path, counts: impl Fn(&[u8]) -> bool + Sync) -> Result<Self> {
        let mut contents = Self::default();
        let guessable = |text: &[u8]| -> Names {
            let hashes = copies::hashes_in(path, text)
                .filter(|(user, hash)| counts(user) && Description::is_guessable_field(hash));
            hashes.map(|(user, _)| user).collect()
        };
        lines::in_parts(path, |text| {
            contents.is_binary |= text.contains(&0);
            for names in lines::on_all_cores(text, guessable) {
                contents.guessable.append(names);
            }
        })?;
        Ok(contents)
    }
}
