//! Switching between the modules, with no login left to write a hash that pam_unix cannot check.

use std::path::Path;

use yescrypt_core::Result;
use yescrypt_core::policy::config::{Config, DISABLED};

use super::stacks::{Module, Stacks};
use super::switch::{Undo, switch};
use crate::store::writer::SecretsWriter;
use crate::ui::{Steps, journal};

/// A prompt that is open now keeps our module, so its helper must hear of the switch before the
/// accounts are surveyed.
pub fn hand_over(writer: &SecretsWriter, to: Module, steps: Steps) -> Result<Undo> {
    let (config, disabling) = (Config::read(), to == Module::Unix);
    let was_disabled = Path::new(DISABLED).exists();
    let is_untouched = config.rom.is_none()
        && config.key.is_none()
        && Stacks::read()?.naming(Module::Yescrypt.file()).next().is_none();
    if was_disabled == disabling || disabling && is_untouched {
        return switch(writer, to, steps);
    }
    let mark = |disabled: bool| {
        let _lock = writer.lock_accounts()?;
        match disabled {
            _ if steps.dry_run => Ok(()),
            // Empty, so that a full disk cannot stop it.
            true => yescrypt_core::files::install(DISABLED.as_ref(), None, b"", 0o600),
            false => writer.destroy([DISABLED.into()]),
        }
    };
    mark(disabling)?;
    let undo = switch(writer, to, steps).inspect_err(|_| _ = mark(was_disabled))?;
    // The stacks had been switched by hand, so the mark is all that has changed.
    if !journal::has_changes() {
        let verb = if disabling { "stop storing" } else { "allow" };
        steps.run(format_args!("{verb} new hashes that need a ROM or key"), || Ok(()))?;
    }
    Ok(undo)
}
