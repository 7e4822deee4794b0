//! A plan: its steps, its refusals and its notes.

use std::any::Any;
use std::fmt::Display;

use serde_json::Value;
use yescrypt_core::{Fault, Result};

/// A step's work. It reports its outcome by adding to the empty plan that it is given, which is
/// carried out straight after the step. If the work fails, only its notes and undos count.
pub(super) type Work<'a> = Box<dyn FnOnce(&mut Plan<'a>) -> Result<()> + 'a>;
pub(super) type Undo<'a> = Box<dyn FnOnce() -> Result<()> + 'a>;
pub(super) type Recovery<'a> = Box<dyn FnOnce(Fault, &mut Plan<'a>) + 'a>;

/// Steps and notes in the order in which they happen, and the refusals that come before them all.
#[derive(Default)]
#[must_use = "a plan does nothing until the executor gets it"]
pub struct Plan<'a> {
    pub(super) entries: Vec<Entry<'a>>,
    pub(super) refusals: Vec<String>,
    pub(super) guards: Vec<Box<dyn Any>>,
    pub(super) stdout: Stdout,
}

pub(super) enum Entry<'a> {
    Step(Step<'a>),
    Survey(Work<'a>),
    Separate(Work<'a>),
    Undo(String, Undo<'a>),
    Say(String),
    Warn(String),
    Advise(String),
    Field(&'static str, Value),
    AnswerNo,
    Fail(Fault),
}

/// What a plan's steps write to standard output.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stdout {
    /// They write nothing, so messages or the JSON go there.
    #[default]
    Free,
    /// They write data, so messages and the JSON go to standard error.
    Data,
    /// They write secrets. `--json` is refused, because a script would take them for its JSON.
    Secrets,
}

/// Where a step is reported.
pub(super) enum Label {
    /// On the terminal, in the log and in the JSON.
    Change(String),
    /// On the terminal only.
    Check(String),
    Quiet,
}

pub struct Step<'a> {
    pub(super) label: Label,
    pub(super) work: Work<'a>,
    pub(super) rehearsal: Option<Work<'a>>,
    pub(super) recovery: Option<Recovery<'a>>,
}

impl<'a> Step<'a> {
    /// Gives a dry run something to do in place of the work. It must change nothing.
    pub fn rehearsal(&mut self, work: impl FnOnce(&mut Plan<'a>) -> Result<()> + 'a) -> &mut Self {
        self.rehearsal = Some(Box::new(work));
        self
    }

    /// Lets the plan go on if the work fails. `recover` may warn, refuse or [`Plan::fail`].
    pub fn on_failure(&mut self, recover: impl FnOnce(Fault, &mut Plan<'a>) + 'a) -> &mut Self {
        self.recovery = Some(Box::new(recover));
        self
    }
}

impl<'a> Plan<'a> {
    pub fn new() -> Self {
        Self::default()
    }

    /// A plan that has nothing to do, and says why.
    pub fn nothing(because: impl Display) -> Self {
        let mut plan = Self::new();
        plan.say(because);
        plan
    }

    /// Adds a change. `what` is an imperative, such as "create key main".
    pub fn step(
        &mut self,
        what: impl Display,
        work: impl FnOnce(&mut Self) -> Result<()> + 'a,
    ) -> &mut Step<'a> {
        self.push(Label::Change(what.to_string()), Box::new(work))
    }

    /// Adds a step that changes nothing on this machine, such as a proof.
    pub fn check(
        &mut self,
        what: impl Display,
        work: impl FnOnce(&mut Self) -> Result<()> + 'a,
    ) -> &mut Step<'a> {
        self.push(Label::Check(what.to_string()), Box::new(work))
    }

    /// Adds bookkeeping, which is not reported. A dry run skips it like any step.
    pub fn quietly(&mut self, work: impl FnOnce(&mut Self) -> Result<()> + 'a) -> &mut Step<'a> {
        self.push(Label::Quiet, Box::new(work))
    }

    fn push(&mut self, label: Label, work: Work<'a>) -> &mut Step<'a> {
        self.entries.push(Entry::Step(Step { label, work, rehearsal: None, recovery: None }));
        let Some(Entry::Step(step)) = self.entries.last_mut() else { unreachable!() };
        step
    }

    /// Plans more once the earlier steps are done. A dry run does so too.
    pub fn then(&mut self, survey: impl FnOnce(&mut Self) -> Result<()> + 'a) {
        self.entries.push(Entry::Survey(Box::new(survey)));
    }

    /// As [`Self::then`], but if this part fails, the later steps still run and none is undone.
    pub fn separately(&mut self, survey: impl FnOnce(&mut Self) -> Result<()> + 'a) {
        self.entries.push(Entry::Separate(Box::new(survey)));
    }

    /// Says how to take a change back if anything fails from here on. Undos run newest first, and
    /// stop at the first that fails, because each change stands on the earlier ones.
    pub fn undo(&mut self, what: impl Display, work: impl FnOnce() -> Result<()> + 'a) {
        self.entries.push(Entry::Undo(what.to_string(), Box::new(work)));
    }

    /// Stops the plan before its first step. With `--force` it is only a warning.
    pub fn refuse(&mut self, why: impl Display) {
        let why = why.to_string();
        if !self.refusals.contains(&why) {
            self.refusals.push(why);
        }
    }

    /// Adds a whole sentence for the administrator.
    pub fn say(&mut self, text: impl Display) {
        self.entries.push(Entry::Say(text.to_string()));
    }

    /// Adds a warning. The executor puts "Warning:" before it and a full stop after it.
    pub fn warn(&mut self, why: impl Display) {
        self.entries.push(Entry::Warn(why.to_string()));
    }

    /// Says what to do next, but only if something has really been changed by then.
    pub fn advise(&mut self, text: impl Display) {
        self.entries.push(Entry::Advise(text.to_string()));
    }

    /// Adds a field to what `--json` prints.
    pub fn field(&mut self, name: &'static str, value: impl Into<Value>) {
        self.entries.push(Entry::Field(name, value.into()));
    }

    /// Makes the exit status 1: the command ran, but left some of its work undone.
    pub fn answer_no(&mut self) {
        self.entries.push(Entry::AnswerNo);
    }

    /// Makes the command fail at its end. The other steps still run, and none is undone.
    pub fn fail(&mut self, why: Fault) {
        self.entries.push(Entry::Fail(why));
    }

    /// Keeps a lock or another guard until this plan has been carried out or rolled back.
    pub fn hold(&mut self, guard: impl Any) {
        self.guards.push(Box::new(guard));
    }

    pub fn writes(&mut self, stdout: Stdout) {
        self.stdout = self.stdout.max(stdout);
    }

    /// Appends another plan. Its refusals, too, come before any step of either.
    pub fn join(&mut self, other: Self) {
        self.entries.extend(other.entries);
        self.refusals.extend(other.refusals);
        self.guards.extend(other.guards);
        self.writes(other.stdout);
    }

    /// The changes that are planned so far.
    pub fn changes(&self) -> Vec<&str> {
        let changes = self.entries.iter().filter_map(|entry| match entry {
            Entry::Step(Step { label: Label::Change(what), .. }) => Some(what.as_str()),
            _ => None,
        });
        changes.collect()
    }

    #[cfg(test)]
    pub fn refusals(&self) -> &[String] {
        &self.refusals
    }
}
