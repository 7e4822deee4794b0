use std::cell::RefCell;
use std::rc::Rc;

use yescrypt_core::{Result, fault};

use super::Plan;
use super::executor::{Executor, Mode, execute};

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
    for (dry_run, expected) in [(true, "rehearsal, survey"), (false, "work, proof, books, survey")]
    {
        let mut plan = Plan::new();
        plan.step("change", |_| trace.add("work")).rehearsal(|_| trace.add("rehearsal"));
        plan.check("prove", |_| trace.add("proof"));
        plan.quietly(|_| trace.add("books"));
        plan.then(|more| {
            more.step("change more", |_| Ok(()));
            trace.add("survey")
        });
        let mut executor = Executor::new(Mode { dry_run, ..REAL });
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
        for (event, undo) in [("a", "undo a"), ("b", undo), ("bad c", "undo c"), ("d", "undo d")] {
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
    assert!(execute(REAL, Ok(plan)).is_err());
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
