//! Which stacks the services share, since those are the ones to try.

use crate::pam::stacks::{Module, Rule, Stacks};

/// The services that hold one set of shared stacks.
#[derive(Clone, Copy)]
pub struct Shared(pub [&'static str; 3]);

impl Shared {
    pub fn service(self, stack: &str) -> &'static str {
        let [auth, account, password] = self.0;
        match stack {
            "auth" => auth,
            "account" => account,
            _ => password,
        }
    }
}

/// Debian's and SUSE's, and Fedora's and Arch's; or else `login`.
pub fn shared() -> Vec<Shared> {
    let debian = ["common-auth", "common-account", "common-password"];
    let mut all = [debian, ["system-auth"; 3], ["password-auth"; 3]].map(Shared).to_vec();
    all.retain(|shared| Stacks::has_service(shared.service("auth")));
    if all.is_empty() { vec![Shared(["login", "login", "passwd"])] } else { all }
}

/// Whether a shared stack authenticates with `module`.
pub fn is_shared(stacks: &Stacks, module: Module) -> bool {
    shared_rules(stacks, "auth").iter().any(|rule| rule.is(module))
}

fn shared_rules<'a>(stacks: &'a Stacks, stack: &str) -> Vec<&'a Rule> {
    shared().iter().flat_map(|shared| stacks.of(shared.service(stack), stack)).collect()
}

/// A module that every login must satisfy, such as a second factor or a list of users.
pub fn gatekeeper(stacks: &Stacks) -> Option<String> {
    let decides = |rule: &&Rule| {
        let must_pass = ["requi", "default=bad", "default=die"].iter();
        let is_known = rule.is(Module::Unix) || rule.is(Module::Yescrypt) || rule.is_bystander();
        let is_a_list = rule.module == "pam_succeed_if.so";
        (!is_known || is_a_list) && must_pass.into_iter().any(|it| rule.control.contains(it))
    };
    let rules = [shared_rules(stacks, "auth"), shared_rules(stacks, "account")].concat();
    rules.into_iter().find(decides).map(|rule| rule.module.clone())
}
