//! What only `yescryptd` and `yescryptctl` need. The setuid program builds without this feature,
//! and links none of it.

mod checks;
mod methods;
mod site;

pub use methods::parse_digest;
pub use site::release_unloaded;
