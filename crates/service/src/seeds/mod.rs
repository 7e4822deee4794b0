//! Keeping the seeds from the service. A seed rebuilds a ROM, and no check needs one.
//!
//! Seeds lie in the same folders as keys and recipes. The [`fence`] shuts those folders, but for
//! the keys and recipes that exist at the start. The [`opener`] hands over those that come later.

pub mod fence;
#[allow(unsafe_code)]
pub mod opener;
