//! The rules that pam-auth-update keeps in a stack, between its comments.

use crate::pam::rule::Module;
use crate::pam::{control, nullok};

/// Each line of a stack, and whether it is pam-auth-update's. The others are the administrator's.
fn lines(stack: &str) -> impl Iterator<Item = (&str, bool)> {
    let opening = ["# here are the per-package", "# and here are more per-package"];
    let closing = ["# here's the fallback", "# end of pam-auth-update"];
    stack.lines().scan(false, move |managed, line| {
        let is = |comments: [&str; 2]| comments.iter().any(|comment| line.starts_with(comment));
        *managed = is(opening) || *managed && !is(closing);
        Some((line, *managed))
    })
}

/// A rule, cut after the name of `module`.
fn split_at_module(line: &str, module: Module) -> Option<(&str, &str)> {
    let rule = line.split('#').next()?;
    Some(line.split_at(rule.find(module.file())? + module.file().len()))
}

/// The arguments of the managed rule that names `module`.
pub fn arguments(stack: &str, module: Module) -> Option<&str> {
    let found = |(line, managed)| split_at_module(line, module).filter(|_| managed);
    lines(stack).find_map(found).map(|(_, arguments)| arguments)
}

/// The managed rules for `module` after the first.
pub fn later_rules(stack: &str, module: Module) -> impl Iterator<Item = &str> {
    let is_one = move |&(line, managed): &_| managed && split_at_module(line, module).is_some();
    lines(stack).filter(is_one).skip(1).map(|(line, _)| line)
}

/// Whether the stack has a rule for `module`, managed or not.
pub fn names(stack: &str, module: Module) -> bool {
    stack.lines().any(|line| split_at_module(line, module).is_some())
}

/// pam_systemd_home does not count, since it asks a local user nothing.
fn is_first(stack: &str, module: Module) -> bool {
    let counts = |line: &str| !line.starts_with('#') && !line.contains("pam_systemd_home.so");
    let first = lines(stack).find(|(line, managed)| *managed && counts(line));
    first.is_some_and(|(line, _)| split_at_module(line, module).is_some())
}

/// `stack` with each managed rule for `module` put through `change`, which gets its two halves.
fn rewrite(stack: &str, module: Module, mut change: impl FnMut(&str, &str) -> String) -> String {
    let line = |(line, managed)| match split_at_module(line, module).filter(|_| managed) {
        Some((start, arguments)) => change(start, arguments) + "\n",
        None => format!("{line}\n"),
    };
    lines(stack).map(line).collect()
}

/// `stack` without what our advice leaves in a rule and pam-auth-update would stop at: a changed
/// control, and other white space before the module than `state` has.
pub fn as_recorded(stack: &str, state: &str) -> String {
    [Module::Unix, Module::Yescrypt].into_iter().fold(stack.into(), |stack: String, module| {
        let before = |(at, _): (usize, &str)| &state[state[..at].trim_end().len()..at];
        let mut gaps = state.match_indices(module.file()).map(before).peekable();
        let Some(&first) = gaps.peek() else { return stack };
        rewrite(&stack, module, |start, arguments| {
            let gap = gaps.next().unwrap_or(first);
            let start = control::plain(start);
            let head = start.trim_end_matches(module.file());
            // A path before the module's name is the administrator's own.
            let gap = if head.ends_with('/') { "" } else { gap };
            format!("{}{gap}{}{arguments}", head.trim_end(), module.file())
        })
    })
}

/// `state`, told that one module was put in the other's place in `stack` by hand, as in a rescue.
/// Otherwise pam-auth-update takes that for a local edit, and changes nothing.
pub fn reconciled(stack: &str, state: &str) -> String {
    for module in [Module::Unix, Module::Yescrypt] {
        let is_new = arguments(stack, module).is_some() && !state.contains(module.file());
        if is_new && arguments(stack, module.other()).is_none() {
            return state.replace(module.other().file(), module.file());
        }
    }
    state.into()
}

/// `kept`, with each number that `other` sets higher, or alone.
fn with_larger_limits(kept: &str, other: &str) -> String {
    let mut kept = kept.to_owned();
    for name in ["remember=", "minlen=", "rounds="] {
        let number = |arguments: &str| {
            arguments.split_whitespace().find_map(|it| it.strip_prefix(name)?.parse::<u32>().ok())
        };
        if let Some(larger) = number(other).filter(|&it| Some(it) > number(&kept)) {
            kept = format!(" {name}{larger}{}", nullok::without(&kept, name));
        }
    }
    kept
}

/// `after`, in which the new module has the arguments that the old one had in `before`.
///
/// pam-auth-update would put back the profile's own, such as a `nullok` that was removed. A rule
/// that takes no other's place has the profile's arguments, but never that one.
pub fn with_old_arguments(before: &str, after: &str, to: Module) -> String {
    // Where both stand, pam_unix came later, from a hardening profile.
    let old = [Module::Unix, Module::Yescrypt].map(|it| Some((it, arguments(before, it)?)));
    let had_nullok = old.iter().flatten().all(|(_, arguments)| arguments.contains("nullok"));
    let mut replaced = old.into_iter().flatten().next();
    rewrite(after, to, |start, profiles| {
        let Some((module, old)) = replaced.take() else {
            let strict = nullok::without(&nullok::without(profiles, "nullok"), nullok::FOLLOW);
            return format!("{start}{strict}");
        };
        let mut kept = if had_nullok { old.into() } else { nullok::without(old, "nullok") };
        if let (Module::Unix, Some(ours)) = (module, arguments(before, Module::Yescrypt)) {
            kept = with_larger_limits(&kept, ours);
        }
        if start.starts_with("auth") {
            kept = nullok::carried(&kept, to);
        }
        // Only a rule that follows another can be handed a password.
        match (is_first(before, module), is_first(after, to)) {
            (false, true) => kept = nullok::without(&nullok::without(&kept, "use_"), "try_first"),
            (true, false) if profiles.contains("use_authtok") => kept.insert_str(0, " use_authtok"),
            _ => (),
        }
        format!("{start}{kept}")
    })
}
