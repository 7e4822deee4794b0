//! The flags that many commands have.

use clap::Args;

use crate::plan::executor::Mode;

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
    #[arg(long)]
    json: bool,
}

#[derive(Args, Clone, Copy)]
pub struct Caution {
    #[command(flatten)]
    pub dry_run: DryRun,
    /// Go on in spite of a refusal, even if that locks someone out
    #[arg(long)]
    pub force: bool,
}

impl From<DryRun> for Mode {
    fn from(DryRun { dry_run, json }: DryRun) -> Self {
        Self { dry_run, json, force: false }
    }
}

impl From<Caution> for Mode {
    fn from(Caution { dry_run, force }: Caution) -> Self {
        Self { force, ..dry_run.into() }
    }
}
