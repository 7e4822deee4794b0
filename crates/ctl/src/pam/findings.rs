//! What is wrong or unwise in the stacks, as far as reading them shows.

use std::fs;

use yescrypt_core::{Fault, Result, fault};

use super::authselect::Selection;
use super::rule::{self, Module, Rule, Tally};
use super::stacks::{self, Stacks, files_of};
use super::{advice, authselect, debian, profiles, proof};

const ENABLE: &str = "run `yescryptctl enable`";

fn ours(stacks: &Stacks) -> impl Iterator<Item = &Rule> + Clone {
    stacks.naming(Module::Yescrypt.file())
}

/// The fault, if pam_unix checks or changes passwords anywhere.
pub fn unix_checks(stacks: &Stacks) -> Option<Fault> {
    let rules = stacks.unix_checks();
    let files = files_of(rules.iter().copied())?;
    let fault = fault!(Invalid, "pam_unix, which refuses ROM and keyed hashes, is in {files}");
    if beyond_reach(rules.iter().copied()).len() < rules.len() {
        return Some(fault.cure(ENABLE));
    }
    let edits = advice::edits(&rules, Module::Yescrypt);
    Some(fault.cure(format_args!("change these lines as shown, and {ENABLE}:{edits}")))
}

/// The fault, if no service authenticates with either module.
pub fn no_check(stacks: &Stacks) -> Option<Fault> {
    let is_used = |module| stacks.authenticates_with(module);
    (!is_used(Module::Unix) && !is_used(Module::Yescrypt)).then(nothing_checks)
}

/// The fault, if another module reads shadow with plain `crypt()`.
pub fn other_reader(stacks: &Stacks) -> Option<Fault> {
    let is_shadow = |it: &String| it.ends_with("=/etc/shadow") || it.ends_with("extrausers/shadow");
    let reads = |rule: &&Rule| {
        rule.checks_passwords() && rule.module == "pam_extrausers.so"
            || rule.arguments.iter().any(is_shadow)
    };
    let Rule { file, line, module, .. } = stacks.rules().find(reads)?;
    let fault = fault!(Invalid, "{module} reads shadow, and refuses ROM and keyed hashes");
    Some(fault.cure(format_args!("put pam_yescrypt.so in its place at {}:{line}", file.display())))
}

/// What pam_pwhistory is set to enforce, and cannot with ROM or keyed hashes.
pub fn history(stacks: &Stacks) -> Vec<Fault> {
    const SETTINGS: &str = "/etc/security/pwhistory.conf";
    let theirs = stacks.naming("pam_pwhistory.so");
    let Some(files) = files_of(theirs.clone()) else { return Vec::new() };
    let text = fs::read_to_string(SETTINGS).unwrap_or_default();
    let setting = |name| text.lines().rev().find_map(|it| rule::uncommented(it).strip_prefix(name));
    let default = setting("remember").and_then(|it| it.trim_matches([' ', '\t', '=']).parse().ok());
    let counts = theirs.clone().map(|rule| rule.number("remember=").or(default).unwrap_or(10));

    let cause = format!("pam_pwhistory in {files} cannot match ROM or keyed hashes");
    let mut faults =
        Vec::from_iter(remembering(stacks, counts.max().unwrap_or(0)).map(|command| {
            fault!(Invalid, "{cause}, so it allows old passwords again")
                .cure(format_args!("run `{command}`, so that pam_yescrypt keeps the history"))
        }));
    let for_root = files_of(theirs.filter(|rule| rule.has("enforce_for_root")));
    if let Some(files) = for_root.or(setting("enforce_for_root").map(|_| SETTINGS.into())) {
        let fault = fault!(Invalid, "{cause}, and pam_yescrypt lets root set an old password");
        faults
            .push(fault.cure(format_args!("to accept that, take enforce_for_root out of {files}")));
    }
    faults
}

/// The command that makes our module remember `count` passwords, unless it does so already.
fn remembering(stacks: &Stacks, count: u32) -> Option<String> {
    let writers = stacks.rules().filter(|it| it.is(Module::Unix) || it.is(Module::Yescrypt));
    let mut forgetful =
        writers.filter(|it| it.stack == "password" && it.number("remember=").unwrap_or(0) < count);
    let files = match forgetful.clone().any(authselect::manages) {
        true => format!("{}/*-auth && authselect apply-changes", authselect::COPY),
        false => files_of(forgetful.clone())?.replace(", ", " "),
    };
    let first = if forgetful.any(|it| it.is(Module::Unix)) { "yescryptctl enable && " } else { "" };
    Some(format!(
        "{first}sed -i --follow-symlinks -E '/^password.*pam_yescrypt/{{s/ remember=[0-9]+//; \
         s/pam_yescrypt.so/& remember={count}/}}' {files}"
    ))
}

/// The fault, if a hardening tool has raised a limit only on a profile's lines for pam_unix.
pub fn unapplied_hardening() -> Option<Fault> {
    let is_behind = |text: String| profiles::with_replaced_limits(&text) != text;
    let path =
        profiles::paths().into_iter().find(|it| fs::read_to_string(it).is_ok_and(is_behind))?;
    let fault = fault!(Invalid, "{} has stricter rules for pam_unix than for us", path.display());
    Some(fault.cure("run `yescryptctl enable && pam-auth-update --package`"))
}

/// The fault, if our module waits for a new password that no earlier module asks for.
pub fn no_new_password() -> Option<Fault> {
    debian::line_behind_homed(&fs::read_to_string("/etc/pam.d/common-password").ok()?)?;
    let cause = "pam_yescrypt has `use_authtok`, but pam_systemd_home before it asks for none";
    Some(fault!(Invalid, "no local password can be changed: {cause}").cure(ENABLE))
}

/// A module that every login must satisfy, such as a second factor or a list of users.
pub fn gatekeeper(stacks: &Stacks) -> Option<&str> {
    let decides = |rule: &&Rule| {
        let is_known = rule.is(Module::Unix) || rule.is(Module::Yescrypt) || rule.is_bystander();
        let is_a_list = rule.module == "pam_succeed_if.so";
        let must_pass = ["requi", "default=bad", "default=die"].map(|it| rule.control.contains(it));
        (!is_known || is_a_list) && must_pass.contains(&true)
    };
    let both = |it: stacks::Shared| [stacks.of(it.auth, "auth"), stacks.of(it.account, "account")];
    stacks::shared().into_iter().flat_map(both).flatten().find(decides).map(|it| &it.module[..])
}

/// What does harm only once something else has happened.
pub fn warnings(stacks: &Stacks) -> Vec<Fault> {
    let checks = [counted_faults, counted_after_others, missed_hardening, loose_nullok];
    checks.into_iter().filter_map(|check| check(stacks)).collect()
}

/// The warning, if pam-auth-update could still take our module out of the stacks.
pub fn unfinished_switch(stacks: &Stacks) -> Result<Option<Fault>> {
    let is_switched = stacks.share(Module::Yescrypt) && !stacks.share(Module::Unix);
    let is_at_risk =
        is_switched && debian::is_in_charge() && debian::is_unfinished(Module::Yescrypt)?;
    let why = fault!(Invalid, "pam-auth-update could take pam_yescrypt out of the stacks");
    Ok(is_at_risk.then(|| why.cure(ENABLE)))
}

fn loose_nullok(stacks: &Stacks) -> Option<Fault> {
    let is_loose = |rule: &&Rule| rule.file.ends_with("common-auth") && rule.has("nullok");
    let ours = ours(stacks).find(is_loose)?;
    let is_denied = profiles::unix_rules("auth").iter().any(|rule| !rule.has("nullok"));
    let file = ours.file.display();
    let fault = fault!(Invalid, "pam_yescrypt has `nullok`, but a profile denies it to pam_unix");
    let cure = format!("run `sed -i '/pam_yescrypt/s/ nullok//' {file}`");
    (is_denied && profiles::nullok_counts(ours)).then(|| fault.cure(cure))
}

fn faillock_counts<'a>(rules: impl Iterator<Item = &'a Rule>) -> Option<Fault> {
    let files = files_of(rules)?;
    let harm = "counts right passwords as failures";
    Some(fault!(Invalid, "while a ROM or key is away, pam_faillock in {files} {harm}"))
}

fn counted_faults(stacks: &Stacks) -> Option<Fault> {
    let rules: Vec<&Rule> = ours(stacks).filter(|rule| rule.tally == Tally::Counted).collect();
    let fault = faillock_counts(rules.iter().copied())?;
    if rules.iter().copied().any(authselect::manages) {
        return Some(fault.cure(
            "put `authinfo_unavail=die` in pam_yescrypt's control in the profile's templates, and \
             run `authselect apply-changes`",
        ));
    }
    let edits = advice::edits(&rules, Module::Yescrypt);
    if rules.iter().copied().any(debian::manages) {
        return Some(fault.cure(format_args!(
            "after an outage, run `faillock --reset`. Or change these lines as shown, which stops \
             pam-auth-update from updating your stacks:{edits}"
        )));
    }
    Some(fault.cure(format_args!("change these lines as shown:{edits}")))
}

fn counted_after_others(stacks: &Stacks) -> Option<Fault> {
    let rules = ours(stacks).filter(|rule| rule.tally == Tally::CountedAfterOthers);
    Some(faillock_counts(rules)?.cure(
        "after an outage, run `faillock --reset`. If all accounts are local, put \
         `authinfo_unavail=die` in pam_yescrypt's control",
    ))
}

/// A profile's limit does not reach a stack that has been edited by hand.
fn missed_hardening(stacks: &Stacks) -> Option<Fault> {
    let ours = ours(stacks).find(|rule| rule.file.ends_with("common-password"))?;
    for theirs in profiles::unix_rules("password") {
        for name in profiles::LIMITS {
            if let Some(wanted) = theirs.number(name).filter(|&it| Some(it) > ours.number(name)) {
                let file = theirs.file.display();
                let fault = fault!(
                    Invalid,
                    "{file} gives pam_unix `{name}{wanted}`, which pam_yescrypt lacks"
                );
                return Some(fault.cure(format_args!("add it in {}", ours.file.display())));
            }
        }
    }
    None
}

/// Those of the rules that neither authselect nor pam-auth-update wrote.
pub(super) fn beyond_reach<'a>(rules: impl Iterator<Item = &'a Rule>) -> Vec<&'a Rule> {
    let manages: fn(&Rule) -> bool = match Selection::current() {
        Some(_) => authselect::manages,
        None if debian::is_in_charge() => debian::manages,
        None => |_| false,
    };
    rules.filter(|rule| !manages(rule)).collect()
}

pub(super) fn nothing_checks() -> Fault {
    fault!(Absent, "no service checks local passwords").cure(proof::restoring_cure())
}

#[cfg(test)]
mod tests {
    use super::*;

    const COUNTER: &str = "auth [default=die] pam_faillock.so authfail";

    fn warned(rules: &str) -> String {
        let stacks = Stacks::parse("site", &format!("{rules}\n{COUNTER}"));
        warnings(&stacks).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn the_advice_for_faillock_settles_the_warning() {
        for control in ["sufficient", "required", "[success=1 default=bad]"] {
            let warning = warned(&format!("auth {control} pam_yescrypt.so"));
            let (_, advised) = warning.split_once("site:1: ").unwrap();
            assert_eq!(warned(advised), "");
        }
    }

    #[test]
    fn no_advice_cuts_off_a_later_way_in() {
        let rules = "auth sufficient pam_yescrypt.so\nauth sufficient pam_ldap.so";
        assert!(warned(rules).contains("faillock --reset"));
        let guarded = format!("auth [default=1 success=ok] pam_localuser.so\n{rules}");
        assert!(warned(&guarded).contains("site:2: "));
    }

    #[test]
    fn a_second_writer_is_a_fault() {
        let ours = "password sufficient pam_yescrypt.so rounds=7\n";
        let stacks = Stacks::parse("site", ours);
        assert_eq!(unix_checks(&stacks), None);
        assert_eq!(stacks.argument("password", "rounds=").unwrap(), "7");
        let both = Stacks::parse("site", &format!("{ours}password sufficient pam_unix.so"));
        assert!(unix_checks(&both).is_some());
    }

    #[test]
    fn our_module_must_remember_as_much_as_pam_pwhistory() {
        let theirs =
            "password requisite pam_pwhistory.so remember=5\npassword required pam_yescrypt.so";
        for (ours, is_fault) in [("", true), ("remember=4", true), ("remember=5", false)] {
            let faults = history(&Stacks::parse("site", &format!("{theirs} {ours}")));
            assert_eq!(!faults.is_empty(), is_fault, "{ours}");
        }
    }
}
