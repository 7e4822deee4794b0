//! What is wrong or unwise in the stacks, as far as reading them shows.

use yescrypt_core::{Fault, fault};

use super::rule::{Module, Rule, Tally};
use super::stacks::{Stacks, files_of};
use super::{advice, nullok, profiles};

impl Stacks {
    /// What is wrong, if pam_pwhistory is in use.
    pub fn history_fault(&self) -> Option<Fault> {
        let files = files_of(self.naming("pam_pwhistory.so"))?;
        let fault = fault!(
            Invalid,
            "pam_pwhistory in {files} cannot match ROM or keyed hashes, so it allows old \
             passwords again"
        );
        if self.naming("pam_pwhistory.so").any(Rule::is_from_authselect) {
            return Some(fault.cure(
                "give pam_yescrypt `remember=N` in /etc/authselect/custom/yescrypt, and run \
                 `authselect disable-feature with-pwhistory`",
            ));
        }
        Some(fault.cure("remove it, and give pam_yescrypt `remember=N`"))
    }

    /// What defeats the module's purpose.
    pub fn faults(&self) -> Vec<Fault> {
        [self.second_writer(), self.no_new_password()].into_iter().flatten().collect()
    }

    /// What does harm only once something else has gone wrong.
    pub fn warnings(&self) -> Vec<Fault> {
        [
            self.counted_faults(),
            self.counted_after_others(),
            self.missed_hardening(),
            self.loose_nullok(),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    fn ours(&self) -> impl Iterator<Item = &Rule> + Clone {
        self.naming(Module::Yescrypt.file())
    }

    fn second_writer(&self) -> Option<Fault> {
        let beside_ours = |unix: &&Rule| {
            let shares = |ours: &Rule| ours.stack == "password" && ours.file == unix.file;
            unix.stack == "password" && self.ours().any(shares)
        };
        let files = files_of(self.naming(Module::Unix.file()).filter(beside_ours))?;
        let fault = fault!(
            Invalid,
            "pam_unix stands beside pam_yescrypt in {files}, so a change can store a plain hash"
        );
        Some(fault.cure("run `yescryptctl enable`"))
    }

    /// systemd-homed's package takes `use_authtok` off the rule below its own, if that is pam_unix.
    fn no_new_password(&self) -> Option<Fault> {
        let rules = self.of("common-password", "password");
        let [homed, ours, ..] = rules[..] else { return None };
        let waits = ours.is(Module::Yescrypt) && ours.has("use_authtok");
        if homed.module != "pam_systemd_home.so" || !waits {
            return None;
        }
        let file = ours.file.display();
        let fault = fault!(
            Invalid,
            "no local password can be changed: in {file}, pam_yescrypt has `use_authtok`, but \
             pam_systemd_home asks for none"
        );
        let edit = "/pam_yescrypt/s/ use_authtok//";
        Some(fault.cure(format_args!("run `sed -i '{edit}' {file}`")))
    }

    fn loose_nullok(&self) -> Option<Fault> {
        let is_loose = |rule: &&Rule| rule.file.ends_with("common-auth") && rule.has("nullok");
        let ours = self.ours().find(is_loose)?;
        let cure = match nullok::counts(ours) {
            true => "take it out",
            false => "take it out, or it counts again once an upgrade restores that profile",
        };
        let is_debian = profiles::path(profiles::STOCK).exists();
        let fault = fault!(
            Invalid,
            "pam_yescrypt has `nullok` in {}, but a profile denies it to pam_unix",
            ours.file.display()
        );
        (is_debian && !nullok::is_in_profiles()).then(|| fault.cure(cure))
    }

    fn counted_faults(&self) -> Option<Fault> {
        let rules: Vec<&Rule> = self.ours().filter(|rule| rule.tally == Tally::Counted).collect();
        let fault = fault!(
            Invalid,
            "while a ROM or key is away, pam_faillock in {} counts right passwords as failures",
            files_of(rules.iter().copied())?
        );
        if rules.iter().any(|rule| rule.is_from_authselect()) {
            return Some(fault.cure(
                "put `authinfo_unavail=die` in pam_yescrypt's control in the profile's templates, \
                 and run `authselect apply-changes`",
            ));
        }
        let edits = advice::edits(&rules, Module::Yescrypt);
        if rules.iter().any(|rule| rule.file.ends_with("common-auth")) {
            return Some(fault.cure(format_args!(
                "after such a time, run `faillock --reset`; or, if pam-auth-update need no longer \
                 update your stacks, change these lines as shown:{edits}"
            )));
        }
        Some(fault.cure(format_args!("change these lines as shown:{edits}")))
    }

    fn counted_after_others(&self) -> Option<Fault> {
        let files = files_of(self.ours().filter(|rule| rule.tally == Tally::CountedAfterOthers))?;
        let fault = fault!(
            Invalid,
            "while a ROM or key is away, pam_faillock in {files} counts right passwords as failures"
        );
        Some(fault.cure(
            "after such a time, run `faillock --reset`; or, if no account that lacks a shadow \
             entry needs the later modules, put `authinfo_unavail=die` in pam_yescrypt's control",
        ))
    }

    /// A hardening role edits pam_unix's profile, and does not know of ours.
    fn missed_hardening(&self) -> Option<Fault> {
        let ours = self.ours().find(|rule| rule.file.ends_with("common-password"))?;
        let rules = profiles::all().into_iter().flat_map(|profile| profile.rules);
        for theirs in rules.filter(|rule| rule.is(Module::Unix) && rule.stack == "password") {
            for name in ["remember=", "minlen="] {
                let number = |rule: &Rule| rule.argument(name)?.parse::<u32>().ok();
                let Some(wanted) = number(&theirs).filter(|&it| Some(it) > number(ours)) else {
                    continue;
                };
                let fault = fault!(
                    Invalid,
                    "{} gives pam_unix `{name}{wanted}`, which pam_yescrypt lacks",
                    theirs.file.display()
                );
                return Some(fault.cure(format_args!("add it in {}", ours.file.display())));
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COUNTER: &str = "auth [default=die] pam_faillock.so authfail";

    fn warnings(rules: &str) -> String {
        let stacks = Stacks::parse("site", &format!("{rules}\n{COUNTER}"));
        stacks.warnings().iter().map(ToString::to_string).collect()
    }

    #[test]
    fn the_advice_for_faillock_settles_the_warning() {
        for control in ["sufficient", "required", "[success=1 default=bad]"] {
            let warning = warnings(&format!("auth {control} pam_yescrypt.so"));
            let (_, advised) = warning.split_once("site:1: ").unwrap();
            assert_eq!(warnings(advised), "");
        }
    }

    #[test]
    fn no_advice_cuts_off_a_later_way_in() {
        let rules = "auth sufficient pam_yescrypt.so\nauth sufficient pam_ldap.so";
        assert!(warnings(rules).contains("faillock --reset"));
        let guarded = format!("auth [default=1 success=ok] pam_localuser.so\n{rules}");
        assert!(warnings(&guarded).contains("site:2: "));
    }

    #[test]
    fn a_second_writer_is_a_fault() {
        let ours = "password sufficient pam_yescrypt.so rounds=7\n";
        let stacks = Stacks::parse("site", ours);
        assert_eq!(stacks.faults(), []);
        assert_eq!(stacks.argument("password", "rounds=").unwrap(), "7");
        let both = Stacks::parse("site", &format!("{ours}password sufficient pam_unix.so"));
        assert!(both.faults()[0].cause.contains("plain hash"));
    }
}
