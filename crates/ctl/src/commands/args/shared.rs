//! The flags that many commands have.

use clap::Args;

use crate::ui::Steps;

/// The flag that every command which changes things has.
pub const STEPS_AS_JSON: &str = "steps_as_json";

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Clone, Copy)]
pub struct DryRun {
    /// Say what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print the steps, and whether anything changed, as JSON
    #[arg(long = "json", id = STEPS_AS_JSON)]
    _json: bool,
}

#[derive(Args, Clone, Copy)]
pub struct Caution {
    #[command(flatten)]
    pub dry_run: DryRun,
    /// Go on in spite of a refusal, even if that locks someone out
    #[arg(long)]
    pub force: bool,
}

impl DryRun {
    pub fn steps(self) -> Steps {
        Steps { dry_run: self.dry_run, force: false }
    }
}

impl Caution {
    pub fn steps(self) -> Steps {
        Steps { force: self.force, ..self.dry_run.steps() }
    }
}
