//! Carrying out a plan: `--dry-run`, `--force`, `--json`, the log line and rolling back.

use std::any::Any;

use yescrypt_core::{Fault, Result, fault};

use super::{Entry, Label, Plan, Stdout, Step, Undo, Work};
use crate::ui::{journal, note, output, say};

/// The flags that say how a plan is carried out.
#[derive(Clone, Copy, Default)]
pub struct Mode {
    pub dry_run: bool,
    pub force: bool,
    pub json: bool,
}

/// Carries out a plan, or reports why there is none. Gives `false` for exit status 1.
pub fn execute(mode: Mode, plan: Result<Plan<'_>>) -> Result<bool> {
    let mut executor = Executor::new(mode);
    executor.run(plan?)?;
    Ok(executor.answer)
}

pub(super) struct Executor<'a> {
    mode: Mode,
    /// The changes that were made, or in a dry run, would be.
    pub(super) changes: Vec<String>,
    undos: Vec<(String, Undo<'a>)>,
    guards: Vec<Box<dyn Any>>,
    failures: Vec<Fault>,
    answer: bool,
}

impl<'a> Executor<'a> {
    pub(super) fn new(mode: Mode) -> Self {
        let (changes, undos, guards, failures) = Default::default();
        Self { mode, changes, undos, guards, failures, answer: true }
    }

    pub(super) fn run(&mut self, plan: Plan<'a>) -> Result<()> {
        if plan.stdout != Stdout::Free && !self.mode.dry_run {
            if plan.stdout == Stdout::Secrets && self.mode.json {
                return Err(fault!(Invalid, "--json needs standard output").cure("name a file"));
            }
            output::say_aside();
            journal::json_aside();
        }
        if let Err(why) = self.carry_out(plan) {
            let why = self.roll_back(why);
            self.failures.push(why);
        }
        // The first failure is often the cause of the others, so the command ends with it.
        self.failures.iter().skip(1).for_each(|why| note!("yescryptctl: {why}"));
        self.failures.first().cloned().map_or(Ok(()), Err)
    }

    fn carry_out(&mut self, plan: Plan<'a>) -> Result<()> {
        let Plan { entries, mut refusals, guards, .. } = plan;
        let outer_guards = self.guards.len();
        self.guards.extend(guards);
        for entry in entries {
            match entry {
                Entry::Step(step) => {
                    self.settle(&mut refusals)?;
                    self.take(step)?;
                }
                Entry::Survey(survey) => {
                    self.settle(&mut refusals)?;
                    self.follow(survey)?;
                }
                Entry::Separate(survey) => {
                    self.settle(&mut refusals)?;
                    let failure = self.follow(survey).err();
                    self.failures.extend(failure);
                }
                note => self.record(note),
            }
        }
        self.settle(&mut refusals)?;
        // After a failure the guards stay, so that they also cover the rollback.
        self.guards.truncate(outer_guards);
        Ok(())
    }

    fn follow(&mut self, survey: Work<'a>) -> Result<()> {
        let mut more = Plan::new();
        survey(&mut more)?;
        self.carry_out(more)
    }

    /// Fails with all the refusals at once, since `--force` would override them all.
    fn settle(&mut self, refusals: &mut Vec<String>) -> Result<()> {
        if !refusals.is_empty() && !self.mode.force {
            let all = refusals.join("\nAlso refused: ");
            let gap = if all.contains('\n') { "\n" } else { " " };
            return Err(fault!(Refused, "refused: {all}{gap}(--force overrides this)"));
        }
        for why in refusals.drain(..) {
            journal::add_force();
            warn(&why);
        }
        Ok(())
    }

    fn take(&mut self, Step { label, work, rehearsal, recovery }: Step<'a>) -> Result<()> {
        let mut outcome = Plan::new();
        let work = if self.mode.dry_run { rehearsal } else { Some(work) };
        match (work.map_or(Ok(()), |work| work(&mut outcome)), recovery) {
            (Ok(()), _) => self.report(label),
            (Err(why), Some(recover)) => recover(why, &mut outcome),
            (Err(why), None) => {
                self.guards.extend(outcome.guards);
                outcome.entries.into_iter().for_each(|entry| self.record(entry));
                return Err(why);
            }
        }
        self.carry_out(outcome)
    }

    fn report(&mut self, label: Label) {
        let (Label::Change(what) | Label::Check(what)) = &label else { return };
        say!("{} {what}.", if self.mode.dry_run { "Would" } else { "Done:" });
        if let Label::Change(what) = label {
            journal::add(what.clone(), self.mode.dry_run);
            self.changes.push(what);
        }
    }

    /// Deals with an entry that has no work to do now, and drops any other.
    fn record(&mut self, entry: Entry<'a>) {
        let has_changed = !self.mode.dry_run && !self.changes.is_empty();
        match entry {
            Entry::Say(text) => say!("{text}"),
            Entry::Warn(why) => warn(&why),
            Entry::Advise(text) if has_changed => say!("{text}"),
            Entry::Undo(what, work) if !self.mode.dry_run => self.undos.push((what, work)),
            Entry::Field(name, value) => journal::add_field(name, value),
            Entry::AnswerNo => self.answer = false,
            Entry::Fail(why) => self.failures.push(why),
            _ => (),
        }
    }

    /// Runs the undos, and gives the fault that the command ends with.
    fn roll_back(&mut self, why: Fault) -> Fault {
        if self.undos.is_empty() {
            return why;
        }
        while let Some((what, work)) = self.undos.pop() {
            if let Err(worse) = work() {
                return fault!(System, "{why}; the rollback stopped, unable to {what}: {worse}")
                    .cure("keep this shell open, and see `yescryptctl status`");
            }
            self.report(Label::Change(what));
        }
        why.within("the changes were rolled back")
    }
}

fn warn(why: &str) {
    // Several lines are advice that gets copied as it is, so nothing may be added to the last.
    note!("Warning: {why}{}", if why.contains('\n') { "" } else { "." });
}
