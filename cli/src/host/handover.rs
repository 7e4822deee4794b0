//! Switching between the modules, with no login left to write a hash that pam_unix cannot check.

use std::path::Path;

use yescrypt_host::Result;
use yescrypt_host::policy::config::DISABLED;

use super::pam::stacks::Module;
use super::pam::switch::{Undo, switch};
use super::secrets::writer::SecretsWriter;
use crate::ui::Steps;

/// A prompt that is open now keeps our module, so its helper must hear of the switch before the
/// accounts are surveyed.
pub fn hand_over(writer: &SecretsWriter, to: Module, steps: Steps) -> Result<Undo> {
    let (was_disabled, disabling) = (Path::new(DISABLED).exists(), to == Module::Unix);
    if steps.dry_run || was_disabled == disabling {
        return switch(writer, to, steps);
    }
    let mark = |disabled: bool| {
        let _lock = writer.lock_accounts()?;
        match disabled {
            // Empty, so that a full disk cannot stop it.
            true => yescrypt_host::files::install(DISABLED.as_ref(), None, b"", 0o600),
            false => writer.destroy([DISABLED.into()]),
        }
    };
    mark(disabling)?;
    switch(writer, to, steps).inspect_err(|_| _ = mark(was_disabled))
}
