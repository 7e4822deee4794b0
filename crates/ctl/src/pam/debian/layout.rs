//! pam-auth-update's files, read as one and replaced so that a kill at any moment does no harm.

use std::path::{Path, PathBuf};

use yescrypt_core::{Result, files};

use super::blocks;
use crate::pam::rule::Module;

pub const STACKS: [&str; 5] = ["auth", "account", "password", "session", "session-noninteractive"];
/// The first three, which say who gets in.
pub const DECIDING: &[&str] = STACKS.split_at(3).0;

/// A stack, and pam-auth-update's record of what it last wrote there.
#[derive(Clone, PartialEq)]
pub struct Pair {
    pub stack: String,
    pub state: String,
}

/// The pairs, in the order of [`STACKS`].
#[derive(Clone, PartialEq)]
pub struct Layout(pub Vec<Pair>);

pub fn stack_file(root: &Path, name: &str) -> PathBuf {
    root.join(format!("etc/pam.d/common-{name}"))
}

pub fn state_file(root: &Path, name: &str) -> PathBuf {
    root.join("var/lib/pam").join(name)
}

/// A file with a character for each byte, so that any encoding survives [`bytes_of`].
pub fn text_of(path: &Path) -> Result<String> {
    Ok(files::read(path)?.unwrap_or_default().iter().copied().map(char::from).collect())
}

pub fn bytes_of(text: &str) -> Vec<u8> {
    text.chars().map(|c| c as u8).collect()
}

/// Writes only what differs, so that going back from a full disk needs no room.
pub fn update(path: &Path, text: &str) -> Result<()> {
    if text_of(path)? == text {
        return Ok(());
    }
    files::replace(path, &bytes_of(text), 0o644)
}

impl Layout {
    pub fn read(root: &Path) -> Result<Self> {
        let pair = |name: &&str| {
            let stack = text_of(&stack_file(root, name))?;
            Ok(Pair { stack, state: text_of(&state_file(root, name))? })
        };
        STACKS.iter().map(pair).collect::<Result<_>>().map(Self)
    }

    pub fn auth(&self) -> &Pair {
        &self.0[0]
    }

    /// The profiles on record.
    pub fn profiles(&self) -> Vec<&str> {
        let lines = self.0.iter().flat_map(|pair| pair.state.lines());
        let mut names: Vec<&str> = lines.filter_map(|line| line.strip_prefix("Module: ")).collect();
        names.retain(|name| *name != "null");
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Makes the machine's files these.
    pub fn install(&self) -> Result<()> {
        let root = Path::new("/");
        let now = Self::read(root)?;
        let mut changes: Vec<_> = STACKS.iter().zip(now.0.iter().zip(&self.0)).collect();
        // If pam-auth-update runs while both profiles are in use, ours wins, and the stacks that
        // it moves lose their edits. So the auth stack is the first to join and the last to leave.
        if !blocks::names(&self.auth().stack, Module::Yescrypt) {
            changes.reverse();
        }
        // It skips records that a stack lacks, so the two together fit the old stack and the new.
        for (name, (old, new)) in changes.iter().filter(|(_, (old, new))| old.stack != new.stack) {
            if !old.state.contains(&new.state) {
                update(&state_file(root, name), &[&*old.state, &new.state].concat())?;
            }
        }
        for (name, (_, new)) in &changes {
            update(&stack_file(root, name), &new.stack)?;
        }
        changes.iter().try_for_each(|(name, (_, new))| update(&state_file(root, name), &new.state))
    }
}
