//! `enable`, `disable`, and the child process that proves them.

use yescrypt_core::Result;
use yescrypt_core::policy::Policy;
use yescrypt_core::policy::config::Config;

use crate::accounts::rescue;
use crate::application;
use crate::pam::proof::{self, Purpose};
use crate::pam::stacks::Module;
use crate::pam::switch;
use crate::plan::Plan;
use crate::store::Store;
use crate::system::boot;
use crate::ui::output;

pub fn enable<'a>(_: &'a Store, (): &()) -> Result<Plan<'a>> {
    let (mut plan, config) = (switch::enable()?, Config::read());
    switch::unix_beyond_reach()?.inspect(|lines| plan.warn(lines));
    if config.rom.is_some() && !boot::is_enabled(boot::LOADER) {
        plan.warn(format!(
            "nothing loads the ROM at boot; run `systemctl enable {}`",
            boot::LOADER
        ));
    }
    if config.rom.is_some() || config.key.is_some() {
        rescue::warn_if_no_rescuer(&Policy::read(), &mut plan)?;
    }
    Ok(plan)
}

pub fn disable<'a>(store: &'a Store, removing: &bool) -> Result<Plan<'a>> {
    let mut plan = switch::disable(store)?;
    if *removing && let Some(groups) = application::any_groups(&store.secrets()) {
        plan.refuse(format_args!(
            "the applications of {groups} need this package to check passwords. Take it out of \
             their configuration, and set their keys aside with `yescryptctl key remove`"
        ));
    }
    Ok(plan)
}

pub fn prove(portable: bool, as_is: bool) -> Result<bool> {
    let module = if portable { Module::Unix } else { Module::Yescrypt };
    let purpose = if as_is { Purpose::Status } else { Purpose::Switch(module) };
    let (line, is_sound) = proof::prove_here(purpose);
    // A PAM module may have printed something without a line feed.
    output::deliver(format!("\n{line}\n"))?;
    Ok(is_sound)
}
