//! Carrying out a plan: `--dry-run`, `--force`, `--json`, the log line and rolling back.

use std::any::Any;

use serde_json::{Value, json};
use yescrypt_core::{Fault, Result, fault, log};
use yescrypt_protocol::Escaped;

use super::steps::{Entry, Label, Plan, Stdout, Step, Undo, Work};
use crate::ui::{note, output, say};

/// The flags that say how a plan is carried out.
#[derive(Clone, Copy, Default)]
pub struct Mode {
    pub dry_run: bool,
    pub force: bool,
    pub json: bool,
}

/// Carries out a plan, or reports why there is none. Gives `false` for exit status 1.
pub fn execute(mode: Mode, plan: Result<Plan<'_>>) -> Result<bool> {
    let mut executor = Executor { mode, ..Executor::default() };
    let outcome = plan.and_then(|plan| executor.run(plan));
    executor.log(outcome.is_err());
    if mode.json {
        executor.print_json(outcome.as_ref().err())?;
    }
    outcome.map(|()| !executor.answers_no)
}

#[derive(Default)]
struct Executor<'a> {
    mode: Mode,
    stdout: Stdout,
    /// The changes that were made, or in a dry run, would be.
    changes: Vec<String>,
    /// The change that failed, and may have been made in part.
    unfinished: Option<String>,
    was_forced: bool,
    warnings: Vec<String>,
    fields: Vec<(&'static str, Value)>,
    undos: Vec<(String, Undo<'a>)>,
    guards: Vec<Box<dyn Any>>,
    failures: Vec<Fault>,
    answers_no: bool,
}

impl<'a> Executor<'a> {
    fn run(&mut self, plan: Plan<'a>) -> Result<()> {
        if !self.mode.dry_run {
            if plan.stdout == Stdout::Secrets && self.mode.json {
                return Err(fault!(Invalid, "--json needs standard output").cure("name a file"));
            }
            self.stdout = plan.stdout;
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
            self.was_forced = true;
            self.warn(why);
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
                if let Label::Change(what) = label {
                    self.unfinished = Some(what).filter(|_| !self.mode.dry_run);
                }
                self.guards.extend(outcome.guards);
                outcome.entries.into_iter().for_each(|entry| self.record(entry));
                return Err(why);
            }
        }
        self.carry_out(outcome)
    }

    fn report(&mut self, label: Label) {
        let (Label::Change(what) | Label::Check(what)) = &label else { return };
        if self.mode.dry_run {
            self.say(&format!("Would {what}."));
        } else if self.stdout == Stdout::Free {
            self.say(&format!("Done: {what}."));
        }
        if let Label::Change(what) = label {
            self.changes.push(what);
        }
    }

    /// Deals with an entry that has no work to do now, and drops any other.
    fn record(&mut self, entry: Entry<'a>) {
        let has_changed = !self.mode.dry_run && !self.changes.is_empty();
        match entry {
            Entry::Say(text) => self.say(&text),
            Entry::Warn(why) => self.warn(why),
            Entry::Advise(text) if has_changed => self.say(&text),
            Entry::Undo(what, work) if !self.mode.dry_run => self.undos.push((what, work)),
            Entry::Field(name, value) => self.fields.push((name, value)),
            Entry::AnswerNo => self.answers_no = true,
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

    /// Whether standard error is kept for the JSON, because data fills standard output.
    fn is_json_aside(&self) -> bool {
        self.mode.json && self.stdout != Stdout::Free
    }

    fn say(&self, text: &str) {
        if self.stdout == Stdout::Free && !self.mode.json {
            say!("{text}");
        } else if !self.is_json_aside() {
            note!("{text}");
        }
    }

    fn warn(&mut self, why: String) {
        if self.is_json_aside() {
            return self.warnings.push(why);
        }
        // Several lines are advice that gets copied as it is, so nothing may be added to the last.
        note!("Warning: {why}{}", if why.contains('\n') { "" } else { "." });
    }

    fn print_json(&self, failure: Option<&Fault>) -> Result<()> {
        let error = failure.map(|why| json!({ "cause": why.cause, "cure": why.cure }));
        let mut result =
            json!({ "changed": !self.changes.is_empty(), "steps": self.changes, "error": error });
        if let Some(what) = &self.unfinished {
            result["unfinished"] = json!(what);
        }
        self.fields.iter().for_each(|(name, value)| result[name] = value.clone());
        if !self.is_json_aside() {
            return output::json(&result);
        }
        result["warnings"] = json!(self.warnings);
        note!("{result:#}");
        Ok(())
    }

    /// Writes one line to the system log, if anything may have been changed.
    fn log(&self, has_failed: bool) {
        let unfinished = self.unfinished.iter().map(|what| format!("unfinished: {what}"));
        let changes: Vec<_> = self.changes.iter().cloned().chain(unfinished).collect();
        if !changes.is_empty() && !self.mode.dry_run {
            let forced = if self.was_forced { " forced" } else { "" };
            let failed = if has_failed { " failed" } else { "" };
            log::notice(format_args!("{}{forced}{failed}: {}", who(), changes.join("; ")));
        }
    }
}

/// Who runs this. The kernel's login id survives sudo and su, whereas SUDO_USER is only a claim.
fn who() -> String {
    let mut who = format!("uid={}", nix::unistd::getuid());
    let login = yescrypt_machine::number("/proc/self/loginuid".as_ref());
    if let Some(login) = login.filter(|uid| *uid != u64::from(u32::MAX)) {
        who += &format!(" loginuid={login}");
    }
    if let Some(user) = std::env::var_os("SUDO_USER") {
        who += &format!(" sudo_user={}", Escaped(user.as_encoded_bytes()));
    }
    who
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::Rc;

    use yescrypt_core::{Result, fault};

    use super::{Executor, Mode, Plan, execute};

    const REAL: Mode = Mode { dry_run: false, force: false, json: false };

    /// What has really happened, in order.
    #[derive(Default)]
    struct Trace(RefCell<Vec<&'static str>>);

    impl Trace {
        fn add(&self, event: &'static str) -> Result<()> {
            self.0.borrow_mut().push(event);
            if event.starts_with("bad") { Err(fault!(System, "{event}")) } else { Ok(()) }
        }

        fn step<'a>(&'a self, plan: &mut Plan<'a>, event: &'static str, undo: &'static str) {
            plan.step(event, move |outcome| {
                self.add(event)?;
                outcome.undo(undo, move || self.add(undo));
                Ok(())
            });
        }

        fn take(&self) -> String {
            self.0.take().join(", ")
        }
    }

    #[test]
    fn a_refusal_in_a_joined_plan_stops_every_step_unless_it_is_forced() {
        let trace = Trace::default();
        let plan = || {
            let (mut plan, mut other) = (Plan::new(), Plan::nothing("Hello."));
            trace.step(&mut plan, "first", "");
            other.refuse("one");
            other.refuse("two");
            plan.join(other);
            assert_eq!((plan.changes(), plan.refusals().len()), (vec!["first"], 2));
            Ok(plan)
        };
        let why = execute(REAL, plan()).unwrap_err().to_string();
        assert!(["one", "two", "--force"].iter().all(|word| why.contains(word)), "{why}");
        assert_eq!(trace.take(), "");
        assert_eq!(execute(Mode { force: true, ..REAL }, plan()), Ok(true));
        assert_eq!(trace.take(), "first");
    }

    #[test]
    fn a_dry_run_only_rehearses_and_reports_the_same_changes() {
        let trace = Trace::default();
        for (dry_run, expected) in
            [(true, "rehearsal, survey"), (false, "work, proof, books, survey")]
        {
            let mut plan = Plan::new();
            plan.step("change", |_| trace.add("work")).rehearsal(|_| trace.add("rehearsal"));
            plan.check("prove", |_| trace.add("proof"));
            plan.quietly(|_| trace.add("books"));
            plan.then(|more| {
                more.step("change more", |_| Ok(()));
                trace.add("survey")
            });
            let mut executor = Executor { mode: Mode { dry_run, ..REAL }, ..Executor::default() };
            executor.run(plan).unwrap();
            assert_eq!(executor.changes, ["change", "change more"]);
            assert_eq!(trace.take(), expected);
        }
    }

    #[test]
    fn a_failure_undoes_the_newest_change_first_and_stops_at_one_that_must_stay() {
        let trace = Trace::default();
        for (undo, expected, verdict) in [
            ("undo b", "a, b, bad c, undo b, undo a", "rolled back"),
            ("bad undo", "a, b, bad c, bad undo", "rollback stopped"),
        ] {
            let mut plan = Plan::new();
            for (event, undo) in
                [("a", "undo a"), ("b", undo), ("bad c", "undo c"), ("d", "undo d")]
            {
                trace.step(&mut plan, event, undo);
            }
            let why = execute(REAL, Ok(plan)).unwrap_err().cause;
            assert!(why.contains("bad c") && why.contains(verdict), "{why}");
            assert_eq!(trace.take(), expected);
        }
    }

    #[test]
    fn a_step_that_fails_half_way_is_undone_under_its_guard() {
        let (trace, guard) = (Trace::default(), Rc::new(()));
        let mut plan = Plan::new();
        plan.step("switch", |outcome| {
            outcome.hold(guard.clone());
            outcome.undo("go back", || trace.add(["free", "held"][Rc::strong_count(&guard) - 1]));
            trace.add("bad switch")
        });
        let mut executor = Executor::default();
        assert!(executor.run(plan).is_err());
        assert_eq!(executor.unfinished.take().as_deref(), Some("switch"));
        drop(executor);
        assert_eq!((trace.take().as_str(), Rc::strong_count(&guard)), ("bad switch, held", 1));
    }

    #[test]
    fn a_step_can_fail_alone_or_answer_no() {
        let trace = Trace::default();
        let mut plan = Plan::new();
        plan.step("one", |_| trace.add("bad one")).on_failure(|why, outcome| outcome.fail(why));
        plan.separately(|part| {
            trace.step(part, "bad part", "");
            trace.step(part, "rest of the part", "");
            Ok(())
        });
        trace.step(&mut plan, "two", "undo two");
        assert_eq!(execute(REAL, Ok(plan)).unwrap_err().cause, "bad one");
        assert_eq!(trace.take(), "bad one, bad part, two");

        let mut plan = Plan::new();
        plan.step("convert", |outcome| {
            outcome.answer_no();
            Ok(())
        });
        assert_eq!(execute(REAL, Ok(plan)), Ok(false));
    }
}
