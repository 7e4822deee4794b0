//! What `--dry-run` and `--force` mean.

use std::fmt::Display;

use yescrypt_host::{Result, fault};

use super::output::{note, say};

/// How a command takes its steps.
#[derive(Clone, Copy)]
pub struct Steps {
    pub dry_run: bool,
    pub force: bool,
}

impl Steps {
    /// Does one thing and says so, or in a dry run only says so. `what` is an imperative.
    pub fn run(self, what: impl Display, work: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.dry_run {
            say!("Would {what}.");
        } else {
            work()?;
            say!("Done: {what}.");
        }
        Ok(())
    }

    /// Stops the command, or with `--force` only warns.
    pub fn refuse(self, why: impl Display) -> Result<()> {
        if !self.force {
            return Err(fault!(Refused, "refused: {why} (--force overrides this)"));
        }
        note!("Warning: {why}.");
        Ok(())
    }
}
