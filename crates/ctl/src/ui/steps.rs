//! What `--dry-run` and `--force` mean.

use std::fmt::Display;

use yescrypt_core::{Result, fault};

use super::journal;
use super::output::{note, say};

/// How a command takes its steps.
#[derive(Clone, Copy)]
pub struct Steps {
    pub dry_run: bool,
    pub force: bool,
}

impl Steps {
    /// Carries out a plan from a command that is not one itself.
    #[allow(dead_code)]
    pub fn carry_out(self, plan: crate::plan::Plan<'_>) -> Result<bool> {
        use crate::plan::executor::{Mode, execute};
        execute(Mode { dry_run: self.dry_run, force: self.force, json: false }, Ok(plan))
    }

    /// Does one thing and says so, or in a dry run only says so. `what` is an imperative.
    pub fn run(self, what: impl Display, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.check(&what, work)?;
        journal::add(what.to_string(), self.dry_run);
        Ok(())
    }

    /// As [`Self::run`], where the work itself needs standard output.
    pub fn run_aside(self, what: impl Display, work: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.dry_run {
            return self.run(what, work);
        }
        if journal::wants_json() {
            return Err(fault!(Invalid, "--json needs standard output").cure("name a file"));
        }
        work()?;
        journal::add(what.to_string(), false);
        Ok(())
    }

    /// As [`Self::run`], for a step that changes nothing.
    pub fn check(self, what: impl Display, work: impl FnOnce() -> Result<()>) -> Result<()> {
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
        // Lines of advice are copied as they are, so nothing may be added to the last.
        let why = why.to_string();
        let (gap, stop) = if why.contains('\n') { ("\n", "") } else { (" ", ".") };
        if !self.force {
            return Err(fault!(Refused, "refused: {why}{gap}(--force overrides this)"));
        }
        journal::add_force();
        note!("Warning: {why}{stop}");
        Ok(())
    }
}
