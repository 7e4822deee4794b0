//! `enable` and `disable`.

use yescrypt_core::Result;
use yescrypt_core::policy::config::Config;

use crate::accounts::rescue;
use crate::application;
use crate::pam::handover::hand_over;
use crate::pam::stacks::{Module, Stacks};
use crate::pam::switch::{by_hand, unix_beyond_reach};
use crate::store::writer::SecretsWriter;
use crate::system::boot;
use crate::ui::{Steps, note};

pub fn enable(steps: Steps) -> Result<()> {
    let writer = SecretsWriter::open(steps)?;
    let _undo = hand_over(&writer, Module::Yescrypt, steps)?;
    if let Some(lines) = unix_beyond_reach()? {
        note!("Warning: {lines}");
    }
    let config = Config::read();
    if config.rom.is_some() && !boot::is_enabled(boot::LOADER) {
        note!("Warning: nothing loads the ROM at boot; run `systemctl enable {}`.", boot::LOADER);
    }
    if config.rom.is_some() || config.key.is_some() {
        rescue::warn_if_no_rescuer(&writer.secrets(), &config)?;
    }
    Ok(())
}

pub fn disable(removing: bool, steps: Steps) -> Result<()> {
    let writer = SecretsWriter::open(steps)?;
    if removing && let Some(groups) = application::any_groups(&writer.secrets()) {
        steps.refuse(format_args!(
            "the applications of {groups} need this package to check passwords. Take it out of \
             their configuration, and set their keys aside with `yescryptctl key remove`"
        ))?;
    }
    let _undo = hand_over(&writer, Module::Unix, steps)?;
    // The module cannot be removed while these name it.
    let stacks = Stacks::read()?;
    let left = stacks.naming(Module::Yescrypt.file());
    if !steps.dry_run && left.clone().next().is_some() {
        return Err(by_hand(left, Module::Unix));
    }
    Ok(())
}
