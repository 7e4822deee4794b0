//! What we need of a distribution's tool for its shared stacks.

use std::path::Path;

use yescrypt_core::Result;

use super::stacks::{Module, Rule};
use crate::store::writer::SecretsWriter;
use crate::ui::Steps;

/// Takes back a change.
pub type Undo = Box<dyn FnOnce() -> Result<()>>;

/// A distribution's way of writing its shared stacks.
pub trait Manager {
    fn name(&self) -> &'static str;
    fn manages(&self, file: &Path) -> bool;
    /// Whether it would write pam_yescrypt into the stacks, whatever they have been edited to say.
    fn selects_ours(&self) -> bool;
    /// Whether it has work to do for `to` that the stacks' rules do not show.
    fn is_unfinished(&self, _to: Module) -> bool {
        false
    }
    /// Whether it would make the switch, as far as it can tell without making it.
    fn can_switch(&self, _to: Module) -> Result<bool> {
        Ok(true)
    }
    /// Whether it has left the shared stack with no module that checks local passwords.
    fn checks_nothing(&self) -> bool {
        false
    }
    /// Where the rules that name `module` come from, if it will not move them itself.
    fn sources(&self, _module: Module) -> Vec<Rule> {
        Vec::new()
    }
    /// Refuses if a switch would lose what the administrator wrote.
    fn protect_edits(&self, _steps: Steps) -> Result<()> {
        Ok(())
    }
    /// Remembers the stacks as they are.
    fn snapshot(&self) -> Result<Undo>;
    fn switch(&self, writer: &SecretsWriter, to: Module) -> Result<()>;
}
