//! What we need of a distribution's tool for its shared stacks.

use std::path::Path;

use yescrypt_host::Result;

use super::stacks::Module;
use crate::host::secrets::writer::SecretsWriter;

/// Takes back a change.
pub type Undo = Box<dyn FnOnce() -> Result<()>>;

/// A distribution's way of writing its shared stacks.
pub trait Manager {
    fn name(&self) -> &'static str;
    fn manages(&self, file: &Path) -> bool;
    /// Whether it would write pam_yescrypt into the stacks, whatever they have been edited to say.
    fn selects_ours(&self) -> bool;
    /// Remembers the stacks as they are.
    fn snapshot(&self) -> Result<Undo>;
    fn switch(&self, writer: &SecretsWriter, to: Module) -> Result<()>;
}
